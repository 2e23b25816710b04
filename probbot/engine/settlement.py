"""Joining results to a shard's markets, emitting their observations, and evicting old markets."""

import numpy as np
from numpy.typing import NDArray

from probbot.engine.results import apply_result, venues_match
from probbot.runtime.jit import Row, compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.table import (
    Slots,
    delete_row,
    find_next_slot,
    find_or_insert_row,
    find_slot,
    mark_dirty,
    release_slot,
)
from probbot.schema.rows import NEVER, VOID
from probbot.schema.shard_tables import ShardTables, delete_linked_list, get_market_key
from probbot.trading.signals import add_stake, withdraw_signal


@compile_kernel
def schedule_settlement(tables: ShardTables, market_slot: int, due: int) -> None:
    """Have the market settled by the first round at or after `due`."""
    key = get_market_key(tables.markets.rows[market_slot])
    pending = tables.settlement_queue.rows[find_or_insert_row(tables.settlement_queue, key)]
    pending.market, pending.due = market_slot, due


@compile_kernel
def join_results(tables: ShardTables, results: Rows, horizon: int) -> None:
    """Apply `results` to their markets, and schedule each changed market for settlement now."""
    for result in results:
        slot = find_slot(tables.markets, result.name)
        while slot:
            market = tables.markets.rows[slot]
            if venues_match(market.venue, result.venue):
                mark_dirty(tables.markets, slot)
                if apply_result(market, result.ts, result.result, horizon):
                    schedule_settlement(tables, slot, 0)
            slot = find_next_slot(tables.markets, result.name, slot)


@compile_kernel
def settle_markets(
    tables: ShardTables,
    slots: NDArray[np.int32],
    boundary: int,
    withdrawal_ts: int,
    trials: Rows,
    fills: Rows,
    withdrawals: Rows,
) -> tuple[int, int, int]:
    """Fill `trials`, `fills` and `withdrawals` for the markets in `slots`. Return their lengths."""
    trial_count = fill_count = withdrawal_count = 0
    for slot in slots:
        market = tables.markets.rows[slot]
        withdrawal_count = _close_market(tables, slot, withdrawal_ts, withdrawals, withdrawal_count)
        trial_count, trial_due = _emit_observations(
            tables.trials, market.trials, market, boundary, trials, trial_count
        )
        fill_count, fill_due = _emit_observations(
            tables.fills, market.fills, market, boundary, fills, fill_count
        )
        if min(trial_due, fill_due) < NEVER:
            schedule_settlement(tables, slot, min(trial_due, fill_due))
        else:
            queue = tables.settlement_queue
            delete_row(queue, find_slot(queue, get_market_key(market)))
    return trial_count, fill_count, withdrawal_count


@compile_kernel
def evict_markets(
    tables: ShardTables,
    slots: NDArray[np.int32],
    withdrawal_ts: int,
    withdrawals: Rows,
    market_keys: NDArray[np.int64],
    event_keys: NDArray[np.int64],
) -> int:
    """Delete the markets in `slots` that await no settlement. Return the number of withdrawals.

    At each slot's index, `market_keys` and `event_keys` receive the keys of what was deleted.
    """
    withdrawal_count = 0
    for index, slot in enumerate(slots):
        market = tables.markets.rows[slot]
        if find_slot(tables.settlement_queue, get_market_key(market)):
            continue
        withdrawal_count = _close_market(tables, slot, withdrawal_ts, withdrawals, withdrawal_count)
        delete_linked_list(tables.trade_ids, market.more_ids)
        while market.trials:
            trial_slot = market.trials
            trial = tables.trials.rows[trial_slot]
            context_slot = find_or_insert_row(tables.contexts, trial.context)
            tables.contexts.rows[context_slot].trials -= 1
            if tables.contexts.rows[context_slot].trials == 0:
                delete_row(tables.contexts, context_slot)
            market.trials = trial.next
            release_slot(tables.trials, trial_slot)
        while market.fills:
            fill_slot, market.fills = market.fills, tables.fills.rows[market.fills].next
            release_slot(tables.fills, fill_slot)
        event = tables.events.rows[market.event]
        event.markets -= 1
        mark_dirty(tables.events, market.event)
        if event.markets == 0:
            event_keys[index] = event.key
            delete_linked_list(tables.visited_buckets, event.visited_buckets)
            delete_row(tables.events, market.event)
        market_keys[index] = get_market_key(market)
        delete_row(tables.markets, slot)
    return withdrawal_count


@compile_kernel
def _close_market(tables: ShardTables, slot: int, ts: int, withdrawals: Rows, count: int) -> int:
    """Withdraw any open signal into `withdrawals[count]`, free the stake, and return the count."""
    market = tables.markets.rows[slot]
    mark_dirty(tables.markets, slot)
    if market.signal:
        withdraw_signal(tables, market, ts, withdrawals, count)
        count += 1
    add_stake(tables, market, -market.staked)
    return count


@compile_kernel
def _emit_observations(
    table: Slots, slot: int, market: Row, boundary: int, output: Rows, count: int
) -> tuple[int, int]:
    """Append to `output` what reconciles a linked list of observations with the market's result.

    An observation that was emitted with another result is retracted first. Returns the new `count`
    and the earliest due time of the observations that are deferred.

    An observation is deferred until the close that was scheduled when it traded. Otherwise, where
    YES settles early and NO at the deadline, the settled markets would be biased towards YES.
    """
    next_due = NEVER
    while slot:
        observation = table.rows[slot]
        effective_at = max(market.resolved_at, observation.closes_at)
        is_valid = market.result != VOID and observation.ts < market.resolved_at
        result = market.result if is_valid else 0
        if result and effective_at > boundary:
            result, next_due = 0, min(next_due, effective_at)
        if observation.result != result or (result and observation.effective_at != effective_at):
            if observation.result:
                output[count] = table.rows[slot]
                output[count].sign = -1
                count += 1
            observation.result, observation.effective_at, observation.sign = result, effective_at, 1
            mark_dirty(table, slot)
            if result:
                output[count] = table.rows[slot]
                count += 1
        slot = observation.next
    return count, next_due
