"""`explain` and `backtest` accept a backtest directory that a release wrote."""

import json

import pyarrow.parquet as pq
import pytest

from tests.format.comparison import assert_json_close
from tests.format.fixture_files import read_fixture, restore_directory


@pytest.fixture
def fixture(tmp_path):
    """The fixture, with its directories `input` and `results` restored in `tmp_path`."""
    fixture = read_fixture(1, "backtest")
    files = fixture["files"]
    files["results/run.json"] = files["results/run.json"].replace(b"$ROOT", bytes(tmp_path))
    restore_directory(tmp_path, files)
    return fixture


def read_results(directory):
    summary = json.loads((directory / "summary.json").read_bytes())
    del summary["seconds"]
    return {
        "signals": [*map(json.loads, (directory / "signals.jsonl").read_bytes().splitlines())],
        "fills": pq.read_table(directory / "fills.parquet").to_pylist(),
        "summary": summary,
    }


def test_explain_reproduces_a_stored_signal(fixture, bare_cli):
    result = bare_cli.invoke(*fixture["explain_arguments"], "--backtest", "results")
    assert result.returncode == 0, result.stderr
    assert fixture["explanation"]["signal"]["stake"] > 0
    assert_json_close(json.loads(result.stdout), fixture["explanation"])


def test_backtest_replaces_the_directory_with_equal_results(fixture, bare_cli, tmp_path):
    expected = read_results(tmp_path / "results")
    assert expected["fills"]
    assert any(signal["tradeable"] for signal in expected["signals"])
    (tmp_path / "results/signals.jsonl").write_bytes(b"")

    inputs = "input/trades.parquet", "input/resolutions.parquet"
    result = bare_cli.invoke("backtest", *inputs, "--out", "results", env=fixture["variables"])
    assert result.returncode == 0, result.stderr
    assert_json_close(read_results(tmp_path / "results"), expected)
