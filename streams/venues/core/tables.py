"""Conversion of trades and resolutions to Arrow tables with the event schemas."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC
from streams.venues.core.records import Resolution, Trade

_RAW_TRADE_FIELDS = ("id", "ts", "market", "price", "size", "taker")
_MARKET_FIELDS = ("event", "category", "cluster", "closes_at", "title", "url", "fee_rate")
_QUOTE_FIELDS = ("bid", "ask", "bid_size", "ask_size")


def build_trade_table(venue_name: str, trades: Sequence[Trade]) -> pa.Table:
    columns: dict[str, list[Any]] = {
        "venue": [venue_name] * len(trades),
        "tick": [trade.market.get_tick_size(trade.raw.price) for trade in trades],
    }
    for field in _RAW_TRADE_FIELDS:
        columns[field] = [getattr(trade.raw, field) for trade in trades]
    for field in _MARKET_FIELDS:
        columns[field] = [getattr(trade.market, field) for trade in trades]
    for field in _QUOTE_FIELDS:
        columns[field] = [trade.quote and getattr(trade.quote, field) for trade in trades]
    return pa.Table.from_pydict(columns, schema=TRADE_SPEC.schema)


def build_resolution_table(venue_name: str, resolutions: Sequence[Resolution]) -> pa.Table:
    rows = [{"venue": venue_name, **resolution._asdict()} for resolution in resolutions]
    return pa.Table.from_pylist(rows, schema=RESOLUTION_SPEC.schema)
