import json
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow.json
import pyarrow.parquet as pq
import pytest

from probbot.backtesting.tables import run_backtest
from probbot.errors import InvalidInput
from probbot.events.schema import FILL_SCHEMA, SIGNAL_SCHEMA
from probbot.history.files import read_events
from probbot.history.simulate import preset, simulate
from probbot.settings.engine import Settings


@pytest.fixture(scope="module")
def small_data():
    return simulate(preset("fair", events=30, days=3))


def drop_timings(summary):
    assert set(summary["seconds"]) == {"engine", "report"}
    return summary | {"seconds": None}


def test_result_equals_the_files_that_the_command_writes(bare_cli, tmp_path):
    data = simulate(preset("demo", events=600))
    trades_path, resolutions_path = tmp_path / "trades.parquet", tmp_path / "resolutions.parquet"
    pq.write_table(data.trades.sort_by("market"), trades_path)
    pq.write_table(data.resolutions, resolutions_path)
    holdout = datetime(2020, 1, 20, tzinfo=UTC)
    options = "--out", "out", "--predictions", "--holdout", holdout.isoformat()
    assert bare_cli.invoke("backtest", trades_path, resolutions_path, *options).returncode == 0

    result = run_backtest(
        Settings(),
        read_events("trades", trades_path),
        read_events("resolutions", resolutions_path),
        holdout=holdout,
        include_predictions=True,
    )

    directory = tmp_path / "out"
    parse_options = pyarrow.json.ParseOptions(explicit_schema=SIGNAL_SCHEMA)
    signals = pyarrow.json.read_json(directory / "signals.jsonl", parse_options=parse_options)
    assert set(signals["status"].to_pylist()) == {"open", "withdrawn"}
    assert len(result.fills) > 0
    assert result.signals.equals(signals)
    assert result.fills.equals(pq.read_table(directory / "fills.parquet"))
    assert result.predictions.equals(pq.read_table(directory / "predictions.parquet"))
    summary = json.loads((directory / "summary.json").read_text())
    assert drop_timings(result.summary) == drop_timings(summary)


def test_empty_tables_keep_their_schemas_and_predictions_are_optional(small_data):
    result = run_backtest(Settings(), [small_data.trades], [])
    assert result.signals.equals(SIGNAL_SCHEMA.empty_table())
    assert result.fills.equals(FILL_SCHEMA.empty_table())
    assert result.predictions is None


def test_trades_without_a_row_column_are_numbered_across_tables(small_data):
    trades = [small_data.trades.slice(0, 7), small_data.trades.slice(7)]
    result = run_backtest(Settings(), trades, [small_data.resolutions], include_predictions=True)
    assert result.predictions["row"].to_pylist() == list(range(len(small_data.trades)))


def test_backtest_runs_outside_the_main_thread(small_data):
    arguments = Settings(), [small_data.trades], [small_data.resolutions]
    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(run_backtest, *arguments).result()
    assert drop_timings(result.summary) == drop_timings(run_backtest(*arguments).summary)


def test_backtest_changes_no_signal_handler_and_writes_no_file(small_data, tmp_path, monkeypatch):
    def get_handlers():
        return {number: signal.getsignal(number) for number in signal.valid_signals()}

    def iterate_trades():
        observed_handlers.append(get_handlers())
        yield small_data.trades

    monkeypatch.chdir(tmp_path)
    expected_handlers, observed_handlers = get_handlers(), []
    run_backtest(Settings(), iterate_trades(), [small_data.resolutions])
    assert observed_handlers == [expected_handlers]
    assert get_handlers() == expected_handlers
    assert list(tmp_path.iterdir()) == []


def test_empty_trades_are_rejected(small_data):
    with pytest.raises(InvalidInput, match="no valid trades"):
        run_backtest(Settings(), [], [small_data.resolutions])
