"""Imports saved API responses, joining each trade to its market's metadata."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.validation import check_events
from probbot.history.cells.numbers import parse_numbers
from probbot.history.files.bad_rows import BadRowReporter
from probbot.history.files.sorting import rebatch_tables
from probbot.history.formats.chunk import Chunk
from probbot.history.importers.duplicates import mask_first_occurrences
from probbot.history.importers.kalshi.catalogue import METADATA_FIELDS, MarketCatalog
from probbot.history.importers.kalshi.responses import (
    JsonObject,
    extract_strings,
    read_responses,
    walk_objects,
)
from probbot.history.importers.output import EventWriter
from probbot.history.notices import Notice, NoticeHandler

_TRADE_KEYS = {
    "market": ("ticker", "market_ticker"),
    "id": ("trade_id",),
    "ts": ("created_time", "ts_ms", "ts"),
    "size": ("count_fp", "count"),
    "taker": ("taker_outcome_side", "taker_side"),
    "dollars": ("yes_price_dollars",),
    "cents": ("yes_price",),
}
"""The JSON keys for each column, by priority."""


def import_kalshi(
    paths: list[Path],
    writer: EventWriter,
    report: NoticeHandler,
    *,
    settle_after: float,
    encoding: str = "utf-8",
) -> None:
    """Import the trades, markets, events and series in `paths`, at any nesting depth.

    `settle_after` is the delay in seconds that is assumed for a market with no `settlement_ts`.
    """
    catalog = MarketCatalog()
    tables = []
    for path in paths:
        responses = read_responses(path, encoding)
        objects = [item for response in responses for item in walk_objects(response)]
        trade_objects = [item for item in objects if "trade_id" in item]
        added_count = sum(map(catalog.add, objects))
        if not (added_count or trade_objects):
            report(Notice(f"{path}: contains no Kalshi trades, markets, events or series"))
        tables.append(_parse_trades(trade_objects, path, report))
    trades = pa.concat_tables(tables)
    # The API lists trades newest first, so among equal times a later row is an earlier trade.
    trades = trades.filter(mask_first_occurrences(trades["id"]))[::-1].sort_by("ts")
    trades = _join_metadata(trades, catalog, report)
    writer.write("trades", rebatch_tables([trades]), trades.column_names)
    writer.write("resolutions", [catalog.build_resolutions(trades, settle_after)])


def _parse_trades(objects: list[JsonObject], path: Path, report: NoticeHandler) -> pa.Table:
    """Return the valid trades, excluding block trades and combos. Invalid ones are reported."""
    columns = {name: extract_strings(objects, *keys) for name, keys in _TRADE_KEYS.items()}
    source_names = {name: "/".join(keys) for name, keys in _TRADE_KEYS.items()}
    chunk = Chunk(path, columns, source_names, np.arange(1, len(objects) + 1), "trade")
    dollars, cents = (parse_numbers(chunk, unit, ".")[0] for unit in ("dollars", "cents"))
    price = pc.coalesce(dollars, pc.divide(cents, 100.0))
    # A combo (KXMVE) combines several markets, and a block trade is negotiated off the order book.
    keep = pc.and_(
        pc.invert(pc.starts_with(columns["market"], "KXMVE")),
        pa.array([item.get("is_block_trade") is not True for item in objects], pa.bool_()),
    )
    table = pa.table(columns | {"price": price, "keep": keep}).drop_columns(["dollars", "cents"])
    validated = check_events("trades", table)
    chunk.errors = dict(validated.rejected)
    BadRowReporter(report).report_errors(chunk)
    return validated.events.filter(validated.events["keep"]).drop_columns("keep")


def _join_metadata(trades: pa.Table, catalog: MarketCatalog, report: NoticeHandler) -> pa.Table:
    encoded_markets = trades["market"].combine_chunks().dictionary_encode()
    tickers = encoded_markets.dictionary.to_pylist()
    if unknown_tickers := [ticker for ticker in tickers if ticker not in catalog.markets]:
        report(
            Notice(
                f"{len(unknown_tickers):,} markets, such as {unknown_tickers[0]!r}, have trades but"
                " no market object, so they have no result; add responses of /events or /markets"
            )
        )
    metadata = [catalog.get_metadata(ticker) for ticker in tickers]
    for name in METADATA_FIELDS:
        column = extract_strings(metadata, name).take(encoded_markets.indices)
        trades = trades.append_column(name, column)
    return trades.append_column("venue", pa.repeat("kalshi", len(trades)))
