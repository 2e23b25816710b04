"""Explanation of a trade in a stored backtest, by running the engine again up to that trade."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from probbot.backtesting.directory import MANIFEST_FILE, SIGNALS_FILE, Manifest
from probbot.engine.loop import run_engine
from probbot.errors import InvalidInput
from probbot.history.files import read_events
from probbot.history.settings import FileSettings
from probbot.settings.engine import Settings


def explain_backtest(
    directory: Path, market: str, venue: str | None, signal_id: str | None
) -> list[dict[str, Any]]:
    """Return `Engine.explain` as of one trade of `market` in the backtest in `directory`.

    That trade is the one that opened `signal_id`. Without a `signal_id`, it is the one that opened
    the market's last signal, or the market's last trade if it had no signal.
    """
    try:
        manifest: Manifest = orjson.loads((directory / MANIFEST_FILE).read_bytes())
        signal = _find_last_opened_signal(directory / SIGNALS_FILE, market, venue, signal_id)
    except (OSError, ValueError):
        raise InvalidInput(
            f"{directory} is not a backtest directory: cannot read its {MANIFEST_FILE} "
            f"or {SIGNALS_FILE}"
        ) from None
    if signal_id and not signal:
        raise InvalidInput(f"{directory} has no open signal {signal_id!r} for market {market!r}")
    file_settings = FileSettings.model_validate(manifest["files"])

    def read_trades() -> Iterator[pa.Table]:
        return read_events("trades", manifest["trades"], file_settings, report=_ignore_notice)

    trade_count = _count_trades_to_replay(read_trades(), market, venue, signal)
    if not trade_count:
        raise InvalidInput(f"{manifest['trades']} has no such trade of market {market!r}")
    settings = Settings.model_validate(manifest["settings"])
    trades = _limit_rows(read_trades(), trade_count)
    resolutions = read_events(
        "resolutions", manifest["resolutions"], file_settings, report=_ignore_notice
    )
    # Stop before the engine's final outputs, which learn from resolutions after the last trade.
    priced_count = 0
    for output in run_engine(settings, trades, resolutions):
        priced_count += len(output.priced)
        if priced_count == trade_count:
            break
    return output.engine.explain_market(market, venue)


def _ignore_notice(notice: object) -> None:
    """Skip invalid rows silently, since the backtest has already reported them."""


def _find_last_opened_signal(
    path: Path, market: str, venue: str | None, signal_id: str | None
) -> dict[str, Any] | None:
    """Search the JSON Lines file at `path`. A `venue` or `signal_id` of None matches any."""
    market_json = orjson.dumps(market)
    with path.open("rb") as signals_file:
        candidates = (orjson.loads(line) for line in signals_file if market_json in line)
        matches = (
            signal
            for signal in candidates
            if (signal["market"], signal["status"]) == (market, "open")
            and venue in (None, signal["venue"])
            and signal_id in (None, signal["id"])
        )
        last_match = deque(matches, maxlen=1)
    return last_match[0] if last_match else None


def _count_trades_to_replay(
    trades: Iterable[pa.Table], market: str, venue: str | None, signal: dict[str, Any] | None
) -> int:
    """Count `trades` through the one that opened `signal`, or without one, the market's last.

    Return 0 if there is no such trade.
    """
    table_offset = trade_count = 0
    for table in trades:
        is_match = pc.equal(table["market"], market)
        if venue and "venue" in table.column_names:
            is_match = pc.and_(is_match, pc.equal(table["venue"], venue))
        indices = np.flatnonzero(is_match.fill_null(False))
        if signal:
            signal_ts = datetime.fromisoformat(signal["ts"])
            for index, trade in zip(indices, table.take(indices).to_pylist(), strict=True):
                # A signal's price is the trade's price, clamped to its bid and ask.
                prices = trade["price"], trade.get("bid"), trade.get("ask")
                if trade["ts"] == signal_ts and signal["price"] in prices:
                    return table_offset + int(index) + 1
        elif len(indices):
            trade_count = table_offset + int(indices[-1]) + 1
        table_offset += len(table)
    return trade_count


def _limit_rows(tables: Iterable[pa.Table], row_count: int) -> Iterator[pa.Table]:
    for table in tables:
        yield table.slice(0, row_count)
        row_count = max(0, row_count - len(table))
