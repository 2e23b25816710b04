"""The Becker importer: decoding, deduplication and the removal of look-ahead bias."""

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probbot.errors import ProbbotError
from probbot.history.importers.becker import convert
from probbot.history.importers.output import open_event_writer
from tests.history.becker_layout import EXCHANGE_ADDRESS, generate_data_set, write_parquet

START = datetime(2024, 3, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
FIRST_TOKEN, SECOND_TOKEN = "1" * 77 + "2", "1" * 77 + "3"


class ImportResult(NamedTuple):
    trades: dict[str, list]
    resolutions: dict[str, list]
    notes: str


def run_import(directory, **options):
    notices = []
    with open_event_writer(directory / "out", True, notices.append) as writer:
        convert.import_becker(directory, writer, notices.append, settle_after=7200, **options)
    tables = [pq.read_table(directory / "out" / f"{kind}.parquet") for kind in writer.row_counts]
    notes = " ".join(notice.text for notice in notices)
    return ImportResult(*(table.to_pydict() for table in tables), notes)


def make_market(ticker, result="yes", close_hour=10, **overrides):
    return {
        "ticker": ticker,
        "event_ticker": "KXRAIN-24JUN30",
        "title": "Rain by June?",
        "yes_sub_title": "",
        "status": "finalized" if result else "active",
        "result": result,
        "close_time": START + close_hour * HOUR,
    } | overrides


def make_trade(ticker, hour, count=100, yes=40, no=None, trade_id=None):
    return {
        "trade_id": trade_id or f"{ticker}{hour}",
        "ticker": ticker,
        "count": count,
        "yes_price": yes,
        "no_price": 100 - yes if no is None else no,
        "taker_side": "no",
        "created_time": START + hour * HOUR,
    }


def import_kalshi_rows(directory, markets, *trade_files, **options):
    write_parquet(directory / "kalshi", "markets", markets)
    for file_index, trades in enumerate(trade_files):
        write_parquet(directory / "kalshi", "trades", trades, file_index)
    return run_import(directory, **options)


def test_kalshi_trades_are_deduplicated_and_sorted_oldest_first(tmp_path):
    newest_first = [
        make_trade("A", 2),
        make_trade("A", 1, trade_id="second"),
        make_trade("A", 1, trade_id="first"),
    ]
    second_file = [
        make_trade("A", 2, count=100.0),
        make_trade("KXMVE-1", 1),
        make_trade("UNLISTED", 1),
    ]
    trades, _, notes = import_kalshi_rows(
        tmp_path, [make_market("A"), make_market("KXMVE-1")], newest_first, second_file
    )
    assert trades["id"] == ["first", "second", "A2"]
    assert (trades["price"][0], trades["taker"][0], trades["cluster"][0]) == (0.4, "no", "KXRAIN")
    assert "1 trades that were duplicates" in notes
    assert "1 trades that were in no listed market" in notes


def test_truncated_prices_are_restored(tmp_path):
    stored_cents = [(28, 71), (71, 28), (56, 43), (57, 42), (28, 72), (3, 96)]
    rows = [make_trade("A", hour, yes=yes, no=no) for hour, (yes, no) in enumerate(stored_cents)]
    trades = import_kalshi_rows(tmp_path, [make_market("A")], rows).trades
    assert trades["price"] == [0.29, 0.71, 0.57, 0.58, 0.28, 0.035]


@pytest.mark.parametrize("ticker_dates", [False, True])
def test_trades_do_not_depend_on_actual_close_time(tmp_path, ticker_dates):
    early, late = (
        import_kalshi_rows(tmp_path, [market], [make_trade("A", 1)], ticker_dates=ticker_dates)
        for market in (
            make_market("A", "yes", close_hour=2),
            make_market("A", "no", close_hour=2000),
        )
    )
    assert early.trades == late.trades
    scheduled = datetime(2024, 7, 1, 4, tzinfo=UTC) if ticker_dates else None
    assert early.trades["closes_at"] == [scheduled]
    assert ("biased towards YES" in early.notes) != ticker_dates


def test_only_final_results_are_released_after_close_and_last_trade(tmp_path):
    markets = [
        make_market("A", ""),
        make_market("A", "no"),
        make_market("B", "scalar", close_hour=0),
        make_market("C", ""),
        make_market("D", status="disputed"),
    ]
    _, resolutions, _ = import_kalshi_rows(
        tmp_path, markets, [make_trade(ticker, 1) for ticker in "ABCD"]
    )
    assert list(
        zip(resolutions["market"], resolutions["result"], resolutions["ts"], strict=True)
    ) == [
        ("B", "void", START + 3 * HOUR),
        ("A", "no", START + 12 * HOUR),
    ]


def test_trades_before_cumulative_volume_of_100_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(convert, "BATCH_ROWS", 2)
    rows = [make_trade("A", hour, 25) for hour in range(6)] + [
        make_trade("B", hour, 49) for hour in (1, 2)
    ]
    trades, resolutions, _ = import_kalshi_rows(
        tmp_path, [make_market("A"), make_market("B")], rows + rows[:3]
    )
    assert (trades["id"], resolutions["market"]) == (["A3", "A4", "A5"], ["A"])


def test_volume_filter_causes_no_selection_bias(tmp_path):
    """Longshots that rally are likelier to reach the volume filter, so the raw data is biased."""
    rng = np.random.default_rng(0)
    markets, rows, won = [], [], {}
    for name in map(str, range(4000)):
        first_size, rallies = int(rng.choice([10, 100])), rng.random() < 0.2
        won[name] = bool(rallies and rng.random() < 0.5)
        if first_size >= 100 or rallies:
            markets.append(make_market(name, "yes" if won[name] else "no"))
            rows += [make_trade(name, 1, first_size, yes=10)] + [
                make_trade(name, 2, 100, yes=50)
            ] * rallies
    trades, _, _ = import_kalshi_rows(tmp_path, markets, rows)
    prices = zip(trades["market"], trades["price"], strict=True)
    longshots = [name for name, price in prices if price == 0.1]
    assert np.mean([won[row["ticker"]] for row in rows if row["yes_price"] == 10]) > 0.14
    assert np.mean([won[name] for name in longshots]) == pytest.approx(0.1, abs=0.02)


def make_log(block, maker_asset, taker_asset, amounts, taker=EXCHANGE_ADDRESS):
    return {
        "block_number": block,
        "log_index": 1,
        "transaction_hash": f"ab{block}",
        "taker": taker,
        "maker_asset_id": maker_asset,
        "taker_asset_id": taker_asset,
        "maker_amount": amounts[0] * 10**6,
        "taker_amount": amounts[1] * 10**6,
        "timestamp": None,
    }


def import_polymarket_logs(directory, logs, payouts=("1", "0"), end_date=START + 20 * HOUR):
    market = {
        "condition_id": "0xC0",
        "question": "Who?",
        "outcome_prices": json.dumps(payouts),
        "clob_token_ids": json.dumps([FIRST_TOKEN, SECOND_TOKEN]),
        "closed": True,
        "end_date": end_date,
        "_fetched_at": datetime(2024, 4, 1),
    }
    blocks = [{"block_number": n, "timestamp": f"2024-03-01T0{n}:00:00Z"} for n in range(5)]
    write_parquet(
        directory / "polymarket",
        "markets",
        [market, market | {"condition_id": "", "clob_token_ids": ""}],
    )
    write_parquet(directory / "polymarket", "blocks", blocks)
    write_parquet(directory / "polymarket", "trades", logs)
    return run_import(directory)


def test_polymarket_fill_is_imported_once_in_terms_of_first_token(tmp_path):
    logs = [
        make_log(1, FIRST_TOKEN, "0", (10, 3), taker="0xSomeone"),
        make_log(1, "0", FIRST_TOKEN, (3, 10)),
        make_log(2, FIRST_TOKEN, "0", (10, 3)),
        make_log(3, "0", SECOND_TOKEN, (7, 10)),
        make_log(4, SECOND_TOKEN, "0", (10, 7)),
        make_log(4, SECOND_TOKEN, "0", (10, 7)),
        make_log(9, "0", FIRST_TOKEN, (3, 10)),
    ]
    trades, resolutions, notes = import_polymarket_logs(tmp_path, logs)
    assert (trades["price"], trades["size"]) == ([0.3] * 4, [10] * 4)
    assert trades["taker"] == ["yes", "no", "no", "yes"]
    assert trades["ts"] == [START + n * HOUR for n in range(1, 5)]
    assert trades["id"][0] == "0xab1:111111111112:b"
    assert (resolutions["market"], resolutions["ts"]) == (["0xc0"], [START + 22 * HOUR])
    assert "1 trades that had no time" in notes


@pytest.mark.parametrize(
    ("payouts", "expected"),
    [(("0", "1"), ["no"]), (("0.5", "0.5"), ["void"]), (("0.995", "0.005"), []), (("0", "0"), [])],
)
def test_result_is_inferred_only_from_exact_payouts(tmp_path, payouts, expected):
    assert (
        import_polymarket_logs(
            tmp_path, [make_log(1, "0", FIRST_TOKEN, (3, 10))], payouts
        ).resolutions["result"]
        == expected
    )


def test_result_before_end_date_is_released_at_fetch_time(tmp_path):
    end_date = datetime(2030, 1, 1, tzinfo=UTC)
    trades, resolutions, _ = import_polymarket_logs(
        tmp_path, [make_log(1, "0", FIRST_TOKEN, (3, 10))], end_date=end_date
    )
    assert (trades["closes_at"], resolutions["ts"]) == (
        [end_date],
        [datetime(2024, 4, 1, tzinfo=UTC)],
    )


def test_both_venues_merge_in_time_order_with_fair_prices(tmp_path):
    generate_data_set(tmp_path / "data", file_count=10, rows_per_file=5000)
    trades, resolutions, _ = run_import(tmp_path)
    assert 49_500 < len(trades["id"]) <= 50_000
    assert trades["venue"].count("polymarket") == 10_000
    assert (trades["ts"], resolutions["ts"]) == (sorted(trades["ts"]), sorted(resolutions["ts"]))
    prices = dict(zip(trades["market"], trades["price"], strict=True))
    won = np.array(resolutions["result"]) == "yes"
    assert np.mean((won - [prices[name] for name in resolutions["market"]]) ** 2) < 0.2


def test_unexpected_layout_raises_and_writes_nothing(tmp_path):
    with pytest.raises(ProbbotError, match="contains no kalshi/"):
        run_import(tmp_path)
    rows = pa.Table.from_pylist([make_trade("A", 1)]).drop_columns("yes_price").to_pylist()
    with pytest.raises(ProbbotError, match="yes_price"):
        import_kalshi_rows(tmp_path, [make_market("A")], rows)
    assert not list((tmp_path / "out").iterdir())
