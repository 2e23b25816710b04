"""The tree of buckets and their trial counts. A bucket at level k fixes the first k features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.features.hierarchy import ROOT_KEY, Codes
from probbot.runtime.hashing import mix_keys
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, find_slot, get_slot_count, insert_row, mark_dirty
from probbot.schema.rows import YES

MAX_BUCKETS = 500_000
"""At this limit, a trial counts only in those of its buckets that already exist."""

BUCKET_SUMS = ("n", "wins", "price_sum", "design_effect_sum", "trend_shift_sum", "trend_var_sum")

BUCKET = define_row_type(
    ("key", "i8"),
    ("code", "i8"),  # the value of its last feature
    ("parent", "i4"),
    ("level", "i1"),
    ("is_outlier", "?"),  # set at a refit if it is an outlier, or its level's variance is not 0
    ("group", "i2"),  # the trend group of its last feature's value
    # Sums over its trials, each multiplied by the trial's forward-decay weight:
    ("n", "f8"),
    ("wins", "f8"),
    ("price_sum", "f8"),
    ("design_effect_sum", "f8"),
    ("trend_shift_sum", "f8"),  # the trend's probability minus the price
    ("trend_var_sum", "f8"),  # the trend's posterior variance, in log-odds
)

ROOT_SLOT = 1


class TrialBatch(NamedTuple):
    """The trials of one round, grouped by event. The last four fields have one value per trial."""

    contexts: Rows
    context_groups: Rows
    """A CONTEXT_GROUPS row for each row of `contexts`."""
    trials: Rows
    context_index: NDArray[np.int64]
    weight: NDArray[np.float64]
    """The forward-decay weight; negative for a retracted trial."""
    design_effect: NDArray[np.float64]
    bucket_slot: NDArray[np.int64]
    """The trial's finest bucket. `count_trials` fills this in."""


@compile_inline
def get_feature_code(codes: Codes, band: int, feature_index: int, price_index: int) -> int:
    """Return `codes[feature_index]`, or `band + 1` for the price, which `codes` omits."""
    return np.int64(band) + 1 if feature_index == price_index else codes[feature_index]  # type: ignore[return-value]


@compile_inline
def find_child(buckets: Slots, slot: int, code: int) -> int:
    """Return the slot of the child of bucket `slot` for `code`, or 0 if there is none."""
    return find_slot(buckets, mix_keys(buckets.rows[slot].key, code))


@compile_inline
def has_min_trials(n: float, min_trials: float) -> bool:
    """Return whether `n` is positive and at least `min_trials`, allowing for rounding in decay."""
    return n > 1e-9 and n + 1e-9 >= min_trials


@compile_kernel
def count_trials(
    buckets: Slots, batch: TrialBatch, price_index: int, changed: NDArray[np.bool_]
) -> None:
    """Add each trial to the buckets in which it is its event's first trade.

    Missing buckets are created. `changed[slot]` is set for each updated bucket within its length.
    """
    if get_slot_count(buckets) == ROOT_SLOT:
        insert_row(buckets, ROOT_KEY)
    for row in range(len(batch.trials)):
        trial, weight = batch.trials[row], batch.weight[row]
        codes = batch.contexts[batch.context_index[row]].codes
        context_groups = batch.context_groups[batch.context_index[row]]
        slot, key = ROOT_SLOT, ROOT_KEY
        for level in range(context_groups.depth + 1):
            if level:
                code = get_feature_code(codes, trial.band, level - 1, price_index)
                key = mix_keys(key, code)
                child_slot = find_slot(buckets, key)
                if child_slot == 0:
                    if get_slot_count(buckets) > MAX_BUCKETS:
                        break
                    child_slot = insert_row(buckets, key)
                    child = buckets.rows[child_slot]
                    child.code, child.parent, child.level = code, slot, level
                    child.group = context_groups.groups[level - 1]
                slot = child_slot
            if trial.levels >> level & 1:
                bucket = buckets.rows[slot]
                bucket.n += weight
                bucket.wins += weight * (trial.result == YES)
                bucket.price_sum += weight * trial.price
                bucket.design_effect_sum += weight * batch.design_effect[row]
                if slot < len(changed):
                    changed[slot] = True
                mark_dirty(buckets, slot)
        batch.bucket_slot[row] = slot


@compile_kernel
def mark_all_dirty(table: Slots) -> None:
    """Include every row in the next checkpoint. `table` must have no deleted rows."""
    for slot in range(1, get_slot_count(table)):
        mark_dirty(table, slot)


@compile_kernel
def find_finest_buckets(
    buckets: Slots,
    trades: Rows,
    codes: Codes,
    price_index: int,
    decay_scale: float,
    min_trials: float,
    slots: NDArray[np.int64],
) -> None:
    """Write to `slots` each trade's finest bucket with at least `min_trials`, or the root."""
    for row in range(len(trades)):
        slot = ROOT_SLOT
        for feature_index in range(codes.shape[1]):
            code = get_feature_code(codes[row], trades[row].band, feature_index, price_index)
            child_slot = find_child(buckets, slot, code)
            if not has_min_trials(buckets.rows[child_slot].n * decay_scale, min_trials):
                break
            slot = child_slot
        slots[row] = slot
