"""Empirical win rates of trades by price, independent of the model."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.report.resolution_index import ResolutionIndex, find_resolved_market
from probbot.report.summary import WinRate
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, Table, find_slot, get_slot_count, insert_row
from probbot.schema.rows import NO, YES

TIMES_TO_CLOSE = ("under 1h", "1-6h", "6-24h", "1-7d", "7-30d", "over 30d", "unknown")
_TIME_TO_CLOSE_CUTS = tuple(hours * 3_600_000_000 for hours in (1, 6, 24, 7 * 24, 30 * 24))

TRADE_COUNT, WIN_COUNT, PRICE_SUM = range(3)
"""Indices into the last axis of `PriceCounts.histogram`."""

_MAX_CATEGORIES = 100
_EVENT_GROUP_COUNT = 32
_CATEGORY = define_row_type(("key", "i8"), ("first_trade_index", "i8"))
_TOTALS = define_row_type(("trades", "i8"), ("without_close", "i8"), ("price_only", "i8"))


class PriceCounts:
    """Counts of trades and YES results by price in cents, in constant memory."""

    def __init__(self, resolution_index: ResolutionIndex) -> None:
        self._resolution_index = resolution_index
        self._categories = Table(_CATEGORY)
        self._categories.reserve_capacity(_MAX_CATEGORIES)
        self._counts_by_taker = np.zeros((3, 101, 2), np.int64)
        """Axes: taker side (0 if unknown), cents, and `TRADE_COUNT` or `WIN_COUNT`."""
        self._totals = np.zeros(1, _TOTALS)
        self.category_names: list[str] = []
        """The first `_MAX_CATEGORIES` categories, in order of appearance."""
        self.histogram = np.zeros(
            (_MAX_CATEGORIES + 1, len(TIMES_TO_CLOSE), _EVENT_GROUP_COUNT, 101, 3)
        )
        """Axes: category (0 for the overflow, then `category_names`), time to close, hash group of
        the event, cents, and `TRADE_COUNT`, `WIN_COUNT` or `PRICE_SUM`."""

    @property
    def trade_count(self) -> int:
        return int(self._totals["trades"][0])

    @property
    def without_close_count(self) -> int:
        """The number of trades whose `closes_at` is missing or not after their `ts`."""
        return int(self._totals["without_close"][0])

    @property
    def price_only_count(self) -> int:
        """The number of trades with no bid, no ask and no taker side."""
        return int(self._totals["price_only"][0])

    def add(self, table: pa.Table, trades: Rows) -> None:
        """Count one batch, given both as an Arrow `table` and as TRADE rows."""
        _count_trades(
            trades,
            self._resolution_index.markets.slots,
            self._resolution_index.latest_ts,
            self._categories.slots,
            self._totals,
            self._counts_by_taker,
            self.histogram,
        )
        for index in self._categories.rows["first_trade_index"][1 + len(self.category_names) :]:
            name = table["category"][index].as_py() if "category" in table.column_names else None
            self.category_names.append(name or "")

    def compute_win_rates(self) -> list[WinRate]:
        """Return win rates by price paid, counting each trade for its YES and its NO buyer."""
        yes_buyers = self._counts_by_taker
        # The NO buyer pays the complement of the price, and wins when the YES buyer loses.
        no_buyers = yes_buyers[:, ::-1].copy()
        no_buyers[..., WIN_COUNT] = no_buyers[..., TRADE_COUNT] - no_buyers[..., WIN_COUNT]
        takers, makers = yes_buyers[YES] + no_buyers[NO], yes_buyers[NO] + no_buyers[YES]
        both = (yes_buyers + no_buyers).sum(axis=0)
        rows = enumerate(np.hstack([takers, makers, both]).tolist())
        return [
            WinRate(
                cents=cents,
                taker_trades=taker_trades,
                taker_wins=taker_wins,
                taker_rate=taker_wins / taker_trades if taker_trades else None,
                maker_trades=maker_trades,
                maker_wins=maker_wins,
                maker_rate=maker_wins / maker_trades if maker_trades else None,
                both_trades=trades,
                both_wins=wins,
                both_rate=wins / trades,
            )
            for cents, (taker_trades, taker_wins, maker_trades, maker_wins, trades, wins) in rows
            if trades
        ]


@compile_kernel
def _count_trades(
    trades: Rows,
    resolved_markets: Slots,
    latest_resolution_ts: int,
    categories: Slots,
    totals: Rows,
    counts_by_taker: NDArray[np.int64],
    histogram: NDArray[np.float64],
) -> None:
    totals[0].trades += len(trades)
    for index in range(len(trades)):
        trade = trades[index]
        totals[0].without_close += trade.closes_at <= trade.ts
        totals[0].price_only += trade.taker == 0 and np.isnan(trade.ask) and np.isnan(trade.bid)
        slot = find_resolved_market(resolved_markets, trade.name, trade.venue)
        resolution = resolved_markets.rows[slot]
        if resolution.result != YES and resolution.result != NO:
            continue
        is_yes, cents = resolution.result == YES, int(trade.print_price * 100 + 0.5)
        counts_by_taker[trade.taker, cents, TRADE_COUNT] += 1
        counts_by_taker[trade.taker, cents, WIN_COUNT] += is_yes
        # Of the markets that close after the data ends, only those that resolved early have a
        # result, and that sample is biased towards YES.
        if trade.ts >= resolution.ts or trade.closes_at > latest_resolution_ts:
            continue
        category_key = trade.category or 1  # A table cannot store the key 0.
        category_slot = find_slot(categories, category_key)
        if category_slot == 0 and get_slot_count(categories) <= _MAX_CATEGORIES:
            category_slot = insert_row(categories, category_key)
            categories.rows[category_slot].first_trade_index = index
        time_bin = 0 if trade.closes_at else len(_TIME_TO_CLOSE_CUTS) + 1
        for cut in _TIME_TO_CLOSE_CUTS:
            time_bin += trade.closes_at - trade.ts >= cut
        event_group = trade.event & (_EVENT_GROUP_COUNT - 1)
        histogram[category_slot, time_bin, event_group, cents, TRADE_COUNT] += 1
        histogram[category_slot, time_bin, event_group, cents, WIN_COUNT] += is_yes
        histogram[category_slot, time_bin, event_group, cents, PRICE_SUM] += trade.print_price
