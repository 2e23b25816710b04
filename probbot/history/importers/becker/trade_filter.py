"""Filters the time-ordered trades, and derives the resolutions from what was traded."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.schema import TIME
from probbot.history.arrays import Mask, to_mask
from probbot.history.importers.duplicates import mask_first_occurrences

MARKET_COLUMNS = ("venue", "market", "event", "cluster", "title", "closes_at")
"""The columns that are copied from a market to each of its trades."""


class TradeFilter:
    """Drops duplicate, incomplete and selection-biased trades.

    The data set includes only markets whose final volume reached `min_volume`. Trades before a
    market reached it are in the data only because of later trading, which would bias a backtest.
    """

    def __init__(self, markets: pa.Table) -> None:
        """A trade's `market_index` is the index of its market's row in `markets`."""
        self._markets = markets.combine_chunks()
        self._volume_shortfall = np.array(markets["min_volume"], float)
        self._last_trade_time = np.zeros(len(markets), np.int64)
        self.dropped_counts: Counter[str] = Counter()
        """The number of dropped trades, by reason."""

    def filter_trades(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield the retained trades of the time-ordered `batches`, joined to their markets."""
        for rows in _align_batches_to_timestamps(map(self._drop_incomplete, batches)):
            rows = self._filter_rows(rows, mask_first_occurrences(rows["id"]), "were duplicates")
            market_indices = rows["market_index"].to_numpy()
            np.maximum.at(self._last_trade_time, market_indices, _get_times(rows))
            reason = "came before their market had traded 100 contracts"
            rows = self._filter_rows(rows, self._accumulate_volume(rows), reason)
            is_probability = pc.and_(pc.greater(rows["price"], 0), pc.less(rows["price"], 1))
            rows = self._filter_rows(rows, to_mask(is_probability), "had no price between 0 and 1")
            markets = self._markets.select(MARKET_COLUMNS).take(rows["market_index"])
            for name in MARKET_COLUMNS:
                rows = rows.append_column(name, markets[name])
            yield rows.append_column("taker", pc.if_else(rows["bought_yes"], "yes", "no"))

    def build_resolutions(self, delay: int) -> pa.Table:
        """Return the resolutions of the markets that traded, once `filter_trades` has finished.

        With `delay` in microseconds, ts = max(last trade + delay, min(ended_at + delay, known_by)).
        """
        markets = self._markets
        ended_at, known_by = (markets[name].cast(pa.int64()) for name in ("ended_at", "known_by"))
        resolved_at = pc.max_element_wise(
            pa.array(self._last_trade_time + delay),
            pc.min_element_wise(pc.add(ended_at, delay), known_by),
        ).cast(TIME)
        has_traded = (self._last_trade_time > 0) & (self._volume_shortfall <= 0)
        has_result = to_mask(pc.is_valid(markets["result"]))
        return (
            markets.append_column("ts", resolved_at).filter(has_traded & has_result).sort_by("ts")
        )

    def _drop_incomplete(self, rows: pa.Table) -> pa.Table:
        has_market = to_mask(pc.is_valid(rows["market_index"]))
        rows = self._filter_rows(rows, has_market, "were in no listed market")
        return self._filter_rows(rows, to_mask(pc.is_valid(rows["ts"])), "had no time")

    def _accumulate_volume(self, rows: pa.Table) -> Mask:
        """Add `rows` to their markets' volumes.

        Return True for each trade at which the cumulative volume, including that trade, is at
        least `min_volume`.
        """
        market_indices = rows["market_index"].to_numpy()
        pending_rows = np.flatnonzero(self._volume_shortfall[market_indices] > 0)
        pending_rows = pending_rows[np.argsort(market_indices[pending_rows], kind="stable")]
        pending_markets = market_indices[pending_rows]
        sizes = np.nan_to_num(rows["size"].to_numpy()[pending_rows]).clip(0, 1e6)
        # A cumulative sum that restarts at each market's first row.
        totals = np.cumsum(sizes)
        volumes = totals - (totals - sizes)[np.searchsorted(pending_markets, pending_markets)]
        has_min_volume = np.ones(len(rows), bool)
        has_min_volume[pending_rows] = volumes >= self._volume_shortfall[pending_markets]
        np.subtract.at(self._volume_shortfall, pending_markets, sizes)
        return has_min_volume

    def _filter_rows(self, rows: pa.Table, keep: Mask, drop_reason: str) -> pa.Table:
        if keep.all():
            return rows
        self.dropped_counts[drop_reason] += int((~keep).sum())
        return rows.filter(keep)


def _align_batches_to_timestamps(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Rebatch so that rows with equal `ts`, and therefore duplicates, are in the same batch."""
    buffer: list[pa.Table] = []
    for batch in filter(len, batches):
        times = _get_times(batch)
        if split_index := int(np.searchsorted(times, times[-1])):
            yield pa.concat_tables([*buffer, batch[:split_index]]).combine_chunks()
            buffer = []
        buffer.append(batch[split_index:])
    if buffer:
        yield pa.concat_tables(buffer).combine_chunks()


def _get_times(rows: pa.Table) -> np.ndarray:
    microseconds: np.ndarray = rows["ts"].to_numpy().view(np.int64)
    return microseconds
