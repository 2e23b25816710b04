"""The grouped data that the trend is fitted to.

A cell sums the trials that share a finest bucket, a profile (a combination of groups) and a price
band. The regression treats it as one binomial observation at its mean price.
"""

import math

import numpy as np
from numpy.typing import NDArray

from probbot.features.hierarchy import find_bin
from probbot.model.buckets import MAX_BUCKETS, ROOT_SLOT, TrialBatch
from probbot.model.curves import (
    BASIS_SIZE,
    MAX_OFFSET,
    Floats,
    apply_odds_ratio,
    evaluate_basis,
    evaluate_curve,
    get_coefficient_start,
)
from probbot.runtime.hashing import mix_keys
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, find_or_insert_row, find_slot, get_slot_count
from probbot.schema.rows import MAX_FEATURES, YES

PROFILE = define_row_type(("key", "i8"), ("groups", "i2", (MAX_FEATURES,)))
"""A group for each feature. The profile in slot 0 has no groups."""

CELL_SUMS = ("n", "wins", "price_sum", "n_by_level")

CELL = define_row_type(
    ("key", "i8"),
    ("profile", "i4"),
    ("bucket", "i4"),
    ("n", "f8"),
    ("wins", "f8"),
    ("price_sum", "f8"),
    ("n_by_level", "f8", (MAX_FEATURES + 1,)),  # the part of `n` that each level's bucket counts
)

# A profile's scratch matrix holds its information matrix, followed by these two rows.
_SCORE_ROW, _CURVE_ROW = BASIS_SIZE, BASIS_SIZE + 1


@compile_kernel
def add_to_cells(
    cells: Slots,
    profiles: Slots,
    batch: TrialBatch,
    price_cuts: Floats,
    profile_slots: NDArray[np.int64],
) -> None:
    """Add each trial to its cell, and write the slot of its profile to `profile_slots`."""
    for row in range(len(batch.trials)):
        trial, weight, bucket_slot = batch.trials[row], batch.weight[row], batch.bucket_slot[row]
        groups = batch.context_groups[batch.context_index[row]].groups
        profile_key = 0
        for i in range(MAX_FEATURES):
            profile_key = mix_keys(profile_key, groups[i]) if groups[i] else profile_key
        band = find_bin(price_cuts, trial.price)
        key = mix_keys(mix_keys(profile_key, bucket_slot), band)
        if get_slot_count(cells) > MAX_BUCKETS and not find_slot(cells, key):
            # The table is full, so use the root's cell for this band.
            key, profile_key, bucket_slot = mix_keys(mix_keys(0, ROOT_SLOT), band), 0, ROOT_SLOT
        cell = cells.rows[find_or_insert_row(cells, key)]
        if cell.bucket == 0:
            cell.bucket = bucket_slot
            if profile_key:
                cell.profile = find_or_insert_row(profiles, profile_key)
                for i in range(MAX_FEATURES):
                    profiles.rows[cell.profile].groups[i] = groups[i]
        cell.n += weight
        cell.wins += weight * (trial.result == YES)
        cell.price_sum += weight * trial.price
        for level in range(MAX_FEATURES + 1):
            cell.n_by_level[level] += weight * (trial.levels >> level & 1)
        profile_slots[row] = cell.profile


@compile_inline
def compute_mean_probability(total: float, n: float) -> float:
    """Return `total / n`, clipped inside (0, 1): retractions can leave only rounding errors."""
    return min(max(total / n, 1e-9), 1 - 1e-9)


def compute_information_and_score(
    cells: Rows, profiles: Rows, coefficients: Floats, decay_scale: float
) -> tuple[Floats, Floats]:
    """Return the Fisher information and the log-likelihood's gradient at `coefficients`."""
    output = np.zeros((len(coefficients) + 1, len(coefficients)))
    scratch = np.zeros((len(profiles), BASIS_SIZE + 2, BASIS_SIZE))
    _accumulate_derivatives(cells, profiles, coefficients, decay_scale, scratch, output)
    return output[:-1], output[-1]


@compile_kernel
def _accumulate_derivatives(
    cells: Rows,
    profiles: Rows,
    coefficients: Floats,
    decay_scale: float,
    scratch: Floats,
    output: Floats,
) -> None:
    """Add the information matrix to `output[:-1]` and the score to `output[-1]`."""
    coefficient_count = len(coefficients)
    # 1. Sum each profile's coefficients into its curve.
    for profile in range(len(profiles)):
        groups = profiles[profile].groups
        for feature_index in range(-1, MAX_FEATURES):
            start = get_coefficient_start(groups, feature_index, coefficient_count)
            for i in range(BASIS_SIZE if start >= 0 else 0):
                scratch[profile, _CURVE_ROW, i] += coefficients[start + i]
    # 2. Sum the cells' derivatives by profile.
    for cell in cells:
        if cell.n * decay_scale < 1e-9:
            continue
        price, sums = compute_mean_probability(cell.price_sum, cell.n), scratch[cell.profile]
        basis, offset = evaluate_basis(price), 0.0
        for i in range(BASIS_SIZE):
            offset += sums[_CURVE_ROW, i] * basis[i]
        prob = apply_odds_ratio(price, math.exp(min(max(offset, -MAX_OFFSET), MAX_OFFSET)))
        for i in range(BASIS_SIZE):
            sums[_SCORE_ROW, i] += (cell.wins - cell.n * prob) * decay_scale * basis[i]
            for j in range(BASIS_SIZE):
                sums[i, j] += cell.n * decay_scale * prob * (1 - prob) * basis[i] * basis[j]
    # 3. Add each profile's derivatives to the coefficients of its groups.
    for profile in range(len(profiles)):
        groups = profiles[profile].groups
        for feature_index in range(-1, MAX_FEATURES):
            start = get_coefficient_start(groups, feature_index, coefficient_count)
            if start < 0:
                continue
            for i in range(BASIS_SIZE):
                output[coefficient_count, start + i] += scratch[profile, _SCORE_ROW, i]
            for other_index in range(-1, MAX_FEATURES):
                other_start = get_coefficient_start(groups, other_index, coefficient_count)
                for i in range(BASIS_SIZE if other_start >= 0 else 0):
                    for j in range(BASIS_SIZE):
                        output[start + i, other_start + j] += scratch[profile, i, j]


@compile_inline
def _predict_shift(curves: Rows, index: int, price: float) -> tuple[float, float]:
    """Return the probability from `curves[index]` minus `price`, and its log-odds variance."""
    offset, variance = evaluate_curve(curves[index], evaluate_basis(price))
    return apply_odds_ratio(price, math.exp(offset)) - price, variance


@compile_kernel
def add_trend_predictions(buckets: Rows, batch: TrialBatch, context_curves: Rows) -> None:
    """Add the trend's predictions for `batch` to the trend sums of its buckets."""
    for row in range(len(batch.trials)):
        trial, slot = batch.trials[row], batch.bucket_slot[row]
        shift, variance = _predict_shift(context_curves, batch.context_index[row], trial.price)
        while slot:
            bucket = buckets[slot]
            weight = batch.weight[row] * (trial.levels >> bucket.level & 1)
            bucket.trend_shift_sum += weight * shift
            bucket.trend_var_sum += weight * variance
            slot = bucket.parent


@compile_kernel
def recompute_trend_predictions(buckets: Rows, cells: Rows, profile_curves: Rows) -> None:
    """Recompute the trend sums of every bucket from `cells`, after a refit."""
    for bucket in buckets:
        bucket.trend_shift_sum = bucket.trend_var_sum = 0
    for cell in cells:
        if cell.n <= 0:
            continue
        price = compute_mean_probability(cell.price_sum, cell.n)
        shift, variance = _predict_shift(profile_curves, cell.profile, price)
        slot = cell.bucket
        while slot:
            bucket = buckets[slot]
            bucket.trend_shift_sum += cell.n_by_level[bucket.level] * shift
            bucket.trend_var_sum += cell.n_by_level[bucket.level] * variance
            slot = bucket.parent
