"""Resolutions: applying one to a market, and the table of all recent ones."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.runtime.hashing import Key, hash_column
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, find_next_slot, find_slot, insert_row, mark_dirty
from probbot.schema.rows import RESULT
from probbot.schema.shard_tables import OUTCOME_COLUMNS

RECENT_RESULT = define_row_type(("key", "i8"), ("venue", "i8"), *OUTCOME_COLUMNS)
"""A result within the horizon, kept for markets whose first trade arrives after it."""


def pack_resolutions(table: pa.Table) -> Rows:
    """Convert validated resolutions to RESULT rows."""
    rows = np.zeros(len(table), RESULT)
    rows["name"] = hash_column(table["market"].combine_chunks())
    if "venue" in table.column_names:
        rows["venue"] = hash_column(table["venue"].combine_chunks())
    rows["ts"] = table["ts"].cast(pa.int64()).to_numpy()
    rows["result"] = pc.index_in(table["result"], pa.array(["yes", "no", "void"])).to_numpy() + 1
    return rows


@compile_inline
def venues_match(first: Key, second: Key) -> bool:
    """A result or a market with no venue matches every venue."""
    return first == second or first == 0 or second == 0


@compile_inline
def apply_result(outcome: Row, ts: int, result: int, horizon: int) -> bool:
    """Apply an announcement to a row with `OUTCOME_COLUMNS`. Return whether the outcome changed.

    The newest announcement within `horizon` of the first one wins, and a duplicate has no effect.
    """
    if outcome.result and ts > outcome.resolved_at + horizon:
        return False
    changed = outcome.result == 0 or ts < outcome.resolved_at
    if changed:
        outcome.resolved_at = ts
    if ts > outcome.result_ts:
        outcome.result_ts, outcome.results_seen = ts, 0
    if ts == outcome.result_ts and not outcome.results_seen & (1 << result):
        outcome.results_seen |= 1 << result
        changed = changed or outcome.result != result
        outcome.result = result
    return bool(changed)


@compile_kernel
def record_results(
    recent_results: Slots, results: Rows, previous_boundary: int, horizon: int
) -> tuple[int, int]:
    """Add a round's `results`. Return how many changed an outcome, and how many were late.

    A result from beyond the horizon can no longer be told from a duplicate, and counts as late.
    """
    changed_count = late_count = 0
    for result in results:
        if result.ts < previous_boundary - horizon:
            late_count += 1
            continue
        slot = find_slot(recent_results, result.name)
        while slot and recent_results.rows[slot].venue != result.venue:
            slot = find_next_slot(recent_results, result.name, slot)
        slot = slot or insert_row(recent_results, result.name)
        recent_results.rows[slot].venue = result.venue
        mark_dirty(recent_results, slot)
        if apply_result(recent_results.rows[slot], result.ts, result.result, horizon):
            changed_count += 1
            late_count += result.ts <= previous_boundary
    return changed_count, late_count
