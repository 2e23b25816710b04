"""`probbot import`, and the file options that other commands share."""

import json
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

from probbot.errors import InvalidInput
from streams.cli.files import InputFileReader
from streams.config import Config
from tests.history.becker_layout import generate_data_set
from tests.history.sample_files import NOON, read_columns, write_file

SEASON_CSV = """Div,Date,Time,HomeTeam,AwayTeam,FTR,B365H,B365D,B365A
E0,01/08/24,20:00,Red Town,Blue,A,2,4,2.5,,
E0,02/08/24,,Green,Gold,,2,4,2.5
E0,03/08/24,15:00,Grey,Pink,H,,,
E0,04/08/24,15:00,Black,White,H,0,4,2.5
"""


def run_import(bare_cli, tmp_path, *arguments):
    """Run `probbot import`, and return its trades, its resolutions and its stderr."""
    process = bare_cli.invoke("import", *arguments, "--out", "out", "--json")
    assert process.returncode == 0, process.stderr
    trades, resolutions = (
        read_columns(tmp_path / "out"),
        read_columns(tmp_path / "out", "resolutions"),
    )
    assert json.loads(process.stdout)["trades"] == len(trades["ts"])
    return trades, resolutions, process.stderr


def to_row_set(columns, *names):
    return set(zip(*(columns[name] for name in names), strict=True))


def test_football_match_becomes_three_markets_with_no_bid(bare_cli, tmp_path):
    trades, resolutions, notes = run_import(
        bare_cli, tmp_path, "football-data", write_file(tmp_path, SEASON_CSV)
    )
    assert trades["market"][:3] == [f"E0-20240801-Red_Town-Blue-{side}" for side in "ADH"]
    assert trades["ask"] == trades["price"] == [0.4, 0.25, 0.5] * 2
    assert set(trades["bid"]) == {0}
    assert trades["closes_at"][0] == datetime(2024, 8, 1, 19, tzinfo=UTC)
    assert resolutions["result"] == ["yes", "no", "no"]
    assert trades["ts"][0] < trades["closes_at"][0] < resolutions["ts"][0]
    assert "line 5: 'B365H' has '0'" in notes
    assert "1 matches that lack B365 odds" in notes


def test_kalshi_trades_in_cents_and_dollars_are_joined_to_markets(bare_cli, tmp_path):
    cents_trade = {
        "trade_id": "1",
        "ticker": "S-E-A",
        "created_time": NOON,
        "yes_price": 1,
        "count": 2,
    }
    dollars_trade = {
        "trade_id": "2",
        "ticker": "S-E-A",
        "created_time": NOON,
        "yes_price_dollars": "0.0150",
    }
    dropped_trades = [
        dollars_trade | {"trade_id": "3", "is_block_trade": True},
        cents_trade | {"yes_price": None},
    ]
    market = {
        "ticker": "S-E-A",
        "event_ticker": "S-E",
        "status": "finalized",
        "result": "scalar",
        "close_time": "2024-01-16T09:01:04Z",
        "expected_expiration_time": "2024-02-01T00:00:00Z",
        "settlement_ts": "2024-01-16T10:00:00Z",
    }
    pages = [{"trades": [dollars_trade, cents_trade]}, {"trades": [cents_trade, *dropped_trades]}]
    write_file(tmp_path, "\n".join(map(json.dumps, pages)), "a.jsonl")
    listing = [{"markets": [market]}, {"series": {"ticker": "S", "category": "Sports"}}]
    write_file(tmp_path, json.dumps(listing), "b.json")
    trades, resolutions, notes = run_import(bare_cli, tmp_path, "kalshi", "a.jsonl", "b.json")
    assert trades["price"] == [0.01, 0.015]
    assert to_row_set(trades, "event", "cluster", "category", "closes_at") == {
        ("S-E", "S", "Sports", datetime(2024, 2, 1, tzinfo=UTC))
    }
    assert to_row_set(resolutions, "result", "ts") == {
        ("void", datetime(2024, 1, 16, 10, tzinfo=UTC))
    }
    assert "a.jsonl, trade 5: price is missing" in notes


@pytest.mark.parametrize(
    ("command", "data_set", "trade_count"),
    [("kalshi", "kalshi-weather", 310), ("football-data", "football", 2274)],
)
def test_import_of_real_files_matches_prepared_data(
    bare_cli, tmp_path, real_data_directory, command, data_set, trade_count
):
    trades, resolutions, _ = run_import(
        bare_cli, tmp_path, command, real_data_directory / "data" / "as-saved"
    )
    assert len(trades["ts"]) == trade_count
    for kind, imported, names in (
        ("trades", trades, ["market", "ts", "price"]),
        ("resolutions", resolutions, ["market", "result"]),
    ):
        filters = [("market", "in", set(imported["market"]))]
        expected = pq.read_table(
            real_data_directory / "data" / data_set / f"{kind}.parquet", filters=filters
        )
        assert to_row_set(imported, *names) == to_row_set(expected.to_pydict(), *names)


def test_import_overwrites_only_with_force(bare_cli, tmp_path):
    generate_data_set(tmp_path / "data", file_count=1, rows_per_file=1000)
    run_import(bare_cli, tmp_path, "becker", "data")
    repeated = bare_cli.invoke("import", "becker", "data", "--out", "out")
    assert repeated.returncode == 1
    assert "--force" in repeated.stderr
    run_import(bare_cli, tmp_path, "becker", "data", "--force")


def test_feature_option_extends_model_and_file_features():
    config = Config.model_validate({"model": {"features": ["price", "league"]}})
    updated = InputFileReader({"features": ["wind"]}).apply_to_config(config)
    assert updated.model.features == ("price", "league", "wind")
    assert updated.files.features == ("league", "wind")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"price_unit": "pence"}, "--price-unit"),
        ({"time_zone": "Mars"}, "--time-zone"),
        ({"encoding": "hex"}, "--encoding"),
        ({"columns": ["price"]}, "--column"),
    ],
)
def test_invalid_option_error_names_its_flag(options, message):
    with pytest.raises(InvalidInput, match=message):
        InputFileReader(options).apply_to_config(Config())


def test_command_accepts_file_options_and_limits_printed_bad_rows(bare_cli, tmp_path):
    write_file(tmp_path, "paid\n" + "yes\nno\n\x1b[2Jwhat\n" * 30)
    process = bare_cli.invoke("estimate", "--from", "t.csv", "--column", "won=paid", "--json")
    assert json.loads(process.stdout)["n"] == 60
    assert "skipped: t.csv, line 4: " in process.stderr
    assert "30 bad rows in all" in process.stderr
    assert process.stderr.count("\n") < 25
    assert "\x1b" not in process.stderr


def test_future_event_is_a_bad_row(tmp_path):
    path = write_file(tmp_path, f"market,ts,price\na,{NOON},0.5\nb,2099-01-01T00:00:00Z,0.5\n")
    files = InputFileReader({})
    [table] = files.read_events("trades", path, Config().files)
    assert (table["market"].to_pylist(), files.skipped_row_count) == (["a"], 1)
