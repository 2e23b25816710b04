"""The pass that records trials. An event gives each bucket one trial: its first trade there."""

import numpy as np
from numpy.typing import NDArray

from probbot.engine.settlement import schedule_settlement
from probbot.features.hierarchy import hash_code_prefix
from probbot.runtime.hashing import mix_keys
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.table import (
    allocate_slot,
    find_or_insert_row,
    find_slot,
    insert_row,
    mark_dirty,
    prefetch_rows,
)
from probbot.schema.output_buffers import OutputBuffers
from probbot.schema.shard_tables import ShardTables, initialize_observation

MAX_TRIALS = 10_000
"""Per event. It bounds the memory that a feature with unbounded cardinality can take."""


@compile_kernel
def record_trials(
    tables: ShardTables,
    trades: Rows,
    codes: NDArray[np.int64],
    price_index: int,
    output: OutputBuffers,
    first_index: int,
) -> None:
    """Store the trades that are trials, and each market's newest prices.

    `price_index` is the price's index in the feature hierarchy, and `first_index` is the index by
    which `output` refers to `trades[0]`.
    """
    counts = output.counts[0]
    for row in range(len(trades)):
        trade = trades[row]
        far, near = trades[min(row + 16, len(trades) - 1)], trades[min(row + 8, len(trades) - 1)]
        far_key, near_key = mix_keys(far.event, far.context), mix_keys(near.event, near.context)
        prefetch_rows(tables.visited_buckets, far_key, near_key)
        if trade.market == 0:
            continue
        market = tables.markets.rows[trade.market]
        is_same_bucket = market.context == trade.context and market.band == trade.band
        market.price, market.bid, market.ask = trade.price, trade.bid, trade.ask
        market.prob, market.low, market.high = trade.prob, trade.low, trade.high
        market.context, market.band, market.taker = trade.context, trade.band, trade.taker
        if is_same_bucket or (market.result and trade.ts >= market.resolved_at):
            continue
        event = tables.events.rows[market.event]
        levels = _visit_buckets(tables, event, trade, codes[row], price_index)
        if levels == 0:
            continue
        key = mix_keys(mix_keys(event.key, trade.context), trade.band)
        slot = allocate_slot(tables.trials, key)
        trial = tables.trials.rows[slot]
        trial.levels, trial.context, trial.band = levels, trade.context, trade.band
        trial.price, trial.prob = trade.price, trade.prob
        initialize_observation(trial, event, trade)
        trial.next, market.trials = market.trials, slot
        market.observation_count += 1
        event.trials += 1
        context = tables.contexts.rows[find_or_insert_row(tables.contexts, trade.context)]
        if context.trials == 0:
            for feature in range(codes.shape[1]):
                context.codes[feature] = codes[row, feature]
            output.new_contexts[counts.new_contexts] = first_index + row
            counts.new_contexts += 1
        context.trials += 1
        if market.result:
            schedule_settlement(tables, trade.market, 0)


@compile_inline
def _visit_buckets(
    tables: ShardTables, event: Row, trade: Row, codes: NDArray[np.int64], price_index: int
) -> int:
    """Mark the trade's buckets as visited. Return the bit set of levels that were new."""
    visited, levels = tables.visited_buckets, 0
    if event.trials >= MAX_TRIALS:
        return levels
    for level in range(len(codes), -1, -1):
        key = mix_keys(
            event.key, trade.context if level == len(codes) else hash_code_prefix(codes, level)
        )
        band_bit = 1 << (trade.band if level > price_index else 0)
        slot = find_slot(visited, key)
        if visited.rows[slot].bands & band_bit:
            break
        if level == len(codes):
            for coarser_level in range(level):
                prefetch_rows(
                    visited, mix_keys(event.key, hash_code_prefix(codes, coarser_level)), key
                )
        if slot == 0:
            slot = insert_row(visited, key)
            visited.rows[slot].next, event.visited_buckets = event.visited_buckets, slot
        visited.rows[slot].bands |= band_bit
        mark_dirty(visited, slot)
        levels |= 1 << level
    return levels
