"""The lifecycle of a signal: opening it, filling its paper order, and withdrawing it."""

from typing import NamedTuple

import numpy as np

from probbot.runtime.hashing import Key, mix_keys
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.table import (
    Slots,
    allocate_slot,
    find_or_insert_row,
    find_slot,
    mark_dirty,
    release_slot,
)
from probbot.schema.output_buffers import OutputBuffers
from probbot.schema.rows import MAKE, NO, TAKE, YES
from probbot.schema.shard_tables import (
    FILLS,
    SIGNALS,
    STAKE_UNIT,
    WITHDRAWALS,
    ShardTables,
    get_market_key,
    initialize_observation,
)
from probbot.trading.order_context import OrderContext
from probbot.trading.orders import prepare_order, try_fill


class SignalRules(NamedTuple):
    """The settings of signal generation. The caps are in units of `STAKE_UNIT`."""

    seed: Key
    """Seeds the signal ids."""
    cooldown: int
    """The minimum time between two signals on one side of a market, in microseconds."""
    make: bool
    """Whether maker signals are enabled."""
    event_cap: int
    cluster_cap: int


@compile_kernel
def generate_signals(
    tables: ShardTables,
    trades: Rows,
    rules: SignalRules,
    order_context: OrderContext,
    clusters: Slots,
    output: OutputBuffers,
    first_index: int,
) -> None:
    """Append to `output` the fills, withdrawals and signals that the priced `trades` cause.

    `first_index` is the index of `trades[0]` in its batch, and `clusters` holds each cluster's
    stake at the last snapshot.
    """
    counts = output.counts[0]
    signal_count, fill_count = counts.signals, counts.fills
    for row in range(len(trades)):
        trade = trades[row]
        market = tables.markets.rows[trade.market]
        if trade.market == 0 or market.result:
            continue
        if market.signal:
            open_signal = tables.signals.rows[market.signal]
            if not open_signal.filled and try_fill(
                order_context, open_signal, trade, output.fills[fill_count]
            ):
                _record_fill(tables, market, trade, output.fills, fill_count)
                fill_count += 1
            if _remains_open(open_signal, trade):
                continue
            withdraw_signal(tables, market, trade.ts, output.signals, signal_count)
            _copy_prediction(output.signals[signal_count], trade)
            output.causes[signal_count] = first_index + row
            signal_count += 1
        side, role = _choose_side_and_role(trade, rules.make)
        if side and trade.ts - market.signalled_at[side - YES] >= rules.cooldown:
            _open_signal(tables, market, trade, side, role, rules, order_context, clusters)
            output.signals[signal_count] = tables.signals.rows[market.signal]
            output.causes[signal_count] = first_index + row
            signal_count += 1
    counts.signals, counts.fills = signal_count, fill_count


@compile_kernel
def withdraw_signal(
    tables: ShardTables, market: Row, ts: int, withdrawals: Rows, index: int
) -> None:
    """Close the open signal of `market`, and write its withdrawal to `withdrawals[index]`."""
    withdrawals[index] = tables.signals.rows[market.signal]
    release_slot(tables.signals, market.signal)
    market.signal = 0
    signal = withdrawals[index]
    if not signal.filled:
        add_stake(tables, market, -round(signal.stake / STAKE_UNIT))
    signal.key, signal.withdraws = mix_keys(signal.key, 0), signal.key
    signal.ts, signal.stake = ts, 0
    tables.counts[WITHDRAWALS] += 1


@compile_kernel
def add_stake(tables: ShardTables, market: Row, stake: int) -> None:
    """Add `stake`, in units of `STAKE_UNIT`, to `market` and to its event and cluster."""
    if stake:
        event = tables.events.rows[market.event]
        market.staked += stake
        event.staked += stake
        mark_dirty(tables.events, market.event)
        if event.cluster:
            tables.exposure.rows[find_or_insert_row(tables.exposure, event.cluster)].staked += stake


@compile_inline
def _get_cost(trade: Row, side: int, role: int) -> float:
    """Return the price of `side` for `role`: 1 if that side of the book is empty, NaN if unknown.

    A taker of YES pays the ask, and a maker joins the bid. Without that quote, the print is used
    for the side of the book that its taker hit, or for both sides if it has no taker.
    """
    uses_ask = (side == YES) == (role == TAKE)
    price: float = trade.ask if uses_ask else trade.bid
    if price == 0 or price == 1:
        return 1.0
    if np.isnan(price) and trade.taker != (NO if uses_ask else YES):
        price = trade.price
    return price if side == YES else 1 - price


@compile_inline
def _is_underpriced(trade: Row, side: int, cost: float) -> bool:
    """Return whether `cost` is below the interval of `side` by more than half a tick."""
    lower_bound = trade.low if side == YES else 1 - trade.high
    return bool(trade.bucket != 0 and cost < lower_bound - trade.tick / 2)


@compile_inline
def _choose_side_and_role(trade: Row, make: bool) -> tuple[int, int]:
    """Return the first underpriced side and role, takers first. The side is 0 if there is none."""
    for role in range(TAKE, MAKE + 1 if make else MAKE):
        for side in (YES, NO):
            if _is_underpriced(trade, side, _get_cost(trade, side, role)):
                return side, role
    return 0, TAKE


@compile_inline
def _remains_open(signal: Row, trade: Row) -> bool:
    cost = _get_cost(trade, signal.side, signal.role)
    if np.isnan(cost):  # the print was on the other side of the book; use it as an estimate
        cost = trade.price if signal.side == YES else 1 - trade.price
    return _is_underpriced(trade, signal.side, cost)


@compile_inline
def _copy_prediction(signal: Row, trade: Row) -> None:
    """Copy the prediction for `trade` to `signal`, with the quote as its price if there is one."""
    quote = trade.ask if (signal.side == YES) == (signal.role == TAKE) else trade.bid
    signal.ts, signal.price = trade.ts, quote if 0 < quote < 1 else trade.price
    signal.prob, signal.low, signal.high = trade.prob, trade.low, trade.high
    signal.edge = (signal.prob - signal.price) * (1 if signal.side == YES else -1)
    if trade.bucket:
        signal.n, signal.bucket = trade.n, trade.bucket


@compile_kernel
def _open_signal(
    tables: ShardTables,
    market: Row,
    trade: Row,
    side: int,
    role: int,
    rules: SignalRules,
    order_context: OrderContext,
    clusters: Slots,
) -> None:
    market.signals += 1
    market.signalled_at[side - YES] = trade.ts
    key = mix_keys(
        mix_keys(mix_keys(rules.seed, get_market_key(market)), trade.ts), market.signals * 4 + side
    )
    market.signal = allocate_slot(tables.signals, key)
    signal = tables.signals.rows[market.signal]
    signal.market, signal.side, signal.role = get_market_key(market), side, role
    signal.venue, signal.category = trade.venue, trade.category
    _copy_prediction(signal, trade)
    event = tables.events.rows[market.event]
    available = rules.event_cap - event.staked
    if event.cluster:
        available = min(
            available, rules.cluster_cap - clusters.rows[find_slot(clusters, event.cluster)].staked
        )
    prepare_order(
        order_context, signal, trade, _get_cost(trade, side, role), max(available, 0) * STAKE_UNIT
    )
    add_stake(tables, market, round(signal.stake / STAKE_UNIT))
    tables.counts[SIGNALS] += 1


@compile_kernel
def _record_fill(tables: ShardTables, market: Row, trade: Row, fills: Rows, index: int) -> None:
    """Complete `fills[index]`, and add it to the unsettled fills of `market`."""
    signal, fill = tables.signals.rows[market.signal], fills[index]
    signal.filled = True
    mark_dirty(tables.signals, market.signal)
    initialize_observation(fill, tables.events.rows[market.event], trade)
    fill.key, fill.side, fill.role = signal.key, signal.side, signal.role
    fill.venue, fill.category, fill.limit = signal.venue, signal.category, signal.limit
    fill.claimed, fill.expected, fill.stake = signal.claimed, signal.expected, signal.stake
    fill.next, market.fills = market.fills, allocate_slot(tables.fills, signal.key)
    tables.fills.rows[market.fills] = fills[index]
    market.observation_count += 1
    tables.counts[FILLS] += 1
