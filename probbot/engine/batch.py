"""Validated trades, packed into rows for compiled code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.events.dictionary import take_strings
from probbot.features.hierarchy import Features
from probbot.runtime.hashing import Key, hash_column, hash_text, mix_keys
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows
from probbot.schema.rows import NO, TRADE, YES

DEFAULT_TICK = 0.01

DESCRIPTION_FIELDS = ("venue", "market", "event", "category", "cluster", "title", "url")
MarketDescription = Sequence[str | None]
"""The `DESCRIPTION_FIELDS` that a market's signals carry, taken at its first signal."""

_KEY_FIELDS = ("market", "venue", "event", "cluster", "category", "id", "taker")
_NUMBER_FIELDS = ("price", "size", "bid", "ask", "bid_size", "ask_size", "tick", "fee_rate")
_YES_KEY = hash_text("yes")


@dataclass
class Batch:
    """Trades in arrival order, of which the first `processed_count` have been priced."""

    table: pa.Table
    trades: Rows
    codes: NDArray[np.int64]
    """One row of feature codes for each trade."""
    max_ts: NDArray[np.int64]
    """The cumulative maximum of the trades' times."""
    _description_columns: list[pa.Array | None]
    table_offset: int = 0
    """The row of `table` that holds the first trade."""
    processed_count: int = 0

    @classmethod
    def from_table(cls, table: pa.Table, features: Features) -> "Batch":
        """Pack a non-empty table of validated trades."""
        table = table.combine_chunks()
        columns = dict(zip(table.column_names, table.to_batches()[0].columns, strict=True))
        trades, max_ts = np.empty(len(table), TRADE), np.empty(len(table), np.int64)
        keys = tuple(_read_keys(columns.get(name)) for name in _KEY_FIELDS)
        numbers = tuple(_read_numbers(columns.get(name)) for name in _NUMBER_FIELDS)
        times = _read_times(columns["ts"]), _read_times(columns.get("closes_at"))
        _pack_trades(trades, max_ts, keys, numbers, times)
        descriptions = [columns.get(name) for name in DESCRIPTION_FIELDS]
        return cls(
            table, trades, features.encode_custom_features(table, trades), max_ts, descriptions
        )

    def describe_markets(self, indices: NDArray[np.int64]) -> Iterator[MarketDescription]:
        """Yield the market description of each trade in `indices`. An empty string becomes None."""
        rows, nulls = indices + self.table_offset, [None] * len(indices)
        columns = (
            nulls if column is None else take_strings(column, rows)
            for column in self._description_columns
        )
        return zip(*([text or None for text in column] for column in columns), strict=True)

    def __getitem__(self, rows: slice) -> "Batch":
        trades, offset = self.trades[rows], self.table_offset + (rows.start or 0)
        if len(trades) == len(self):
            return self
        max_ts = np.maximum.accumulate(trades["ts"])
        descriptions = self._description_columns
        return Batch(self.table, trades, self.codes[rows], max_ts, descriptions, offset)

    def __len__(self) -> int:
        return len(self.trades)


# An absent column becomes an empty array of the same Numba type, so that one kernel serves both.


def _read_keys(column: pa.Array | None) -> NDArray[np.int64]:
    return np.zeros(0, np.int64) if column is None else hash_column(column)


def _read_numbers(column: pa.Array | None) -> NDArray[np.float64]:
    if column is None or column.null_count == len(column):
        return np.frombuffer(b"", np.float64)
    values: NDArray[np.float64] = column.to_numpy(zero_copy_only=False)
    values.flags.writeable = False
    return values


def _read_times(column: pa.Array | None) -> NDArray[np.int64]:
    if column is None:
        return np.frombuffer(b"", np.int64)
    numbers = column.view(pa.int64())
    values: NDArray[np.int64] = (numbers.fill_null(0) if column.null_count else numbers).to_numpy()
    return values


@compile_inline
def _get_key(keys: NDArray[np.int64], row: int) -> Key:
    return keys[row] if len(keys) else 0


@compile_inline
def _get_number(values: NDArray[np.float64], row: int) -> float:
    return values[row] if len(values) else np.nan


@compile_kernel
def _pack_trades(
    trades: Rows,
    max_ts: NDArray[np.int64],
    keys: tuple[NDArray[np.int64], ...],
    numbers: tuple[NDArray[np.float64], ...],
    times: tuple[NDArray[np.int64], ...],
) -> None:
    market, venue, event, cluster, category, trade_id, taker = keys
    price, size, bid, ask, bid_size, ask_size, tick, fee_rate = numbers
    ts, closes_at = times
    newest_ts = 0
    for row in range(len(trades)):
        trade = trades[row]
        trade.ts = ts[row]
        max_ts[row] = newest_ts = max(newest_ts, trade.ts)
        trade.closes_at = closes_at[row] if len(closes_at) else 0
        trade.name, trade.venue = _get_key(market, row), _get_key(venue, row)
        trade.event = mix_keys(trade.venue, _get_key(event, row) or trade.name)
        trade.cluster, trade.category = _get_key(cluster, row), _get_key(category, row)
        trade.print_price, trade.size = price[row], _get_number(size, row)
        trade.bid, trade.ask = _get_number(bid, row), _get_number(ask, row)
        # The interval is centred on the price and compared with the quote. Without the clamp, the
        # gap between a sweep's print and the book would look like an edge.
        trade.price = trade.bid if trade.print_price < trade.bid else trade.print_price
        trade.price = trade.ask if trade.price > trade.ask else trade.price
        trade.bid_size, trade.ask_size = _get_number(bid_size, row), _get_number(ask_size, row)
        trade.tick, trade.fee_rate = _get_number(tick, row), _get_number(fee_rate, row)
        if np.isnan(trade.tick):
            trade.tick = DEFAULT_TICK
        taker_key = _get_key(taker, row)
        trade.taker = YES if taker_key == _YES_KEY else NO if taker_key else 0
        trade.id = _get_key(trade_id, row)
        if trade.id == 0:  # without an id, trades are deduplicated by their contents
            trade.id = trade.taker
            for value in (trade.print_price, trade.size, trade.bid, trade.ask):
                bits = 0 if np.isnan(value) else int(np.float64(value).view(np.int64))
                trade.id = mix_keys(trade.id, bits)
        trade.market, trade.band, trade.context, trade.bucket = 0, 0, 0, 0
