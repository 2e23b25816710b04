"""Overdispersion: the variance of the trend's score between days, relative to independent events.

This is a batch-means estimate, over blocks of 1, 4, 16 and 64 days.
"""

import math

import numpy as np
from numpy.typing import NDArray

from probbot.model.curves import BASIS_SIZE, Floats
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type

RETENTION_DAYS = 512

_BLOCK_LENGTH_COUNT = 4
_PRIOR_EXCESS, _PRIOR_DAYS = 0.1, 30

# The columns of a block of days.
_RESIDUAL, _VARIANCE, _INFORMATION_SHARE = range(3)

GROUP_DAY = define_row_type(
    ("key", "i8"),
    ("day", "i4"),
    ("group", "i4"),
    ("events", "f8"),
    # Sums over the events of one group on one day, for each of the group's coefficients:
    ("score", "f8", (BASIS_SIZE,)),
    ("information", "f8", (BASIS_SIZE,)),
    ("square", "f8", (BASIS_SIZE,)),  # the event's score, squared
    ("cross", "f8", (BASIS_SIZE,)),  # the event's score times that of the base coefficient
)


@compile_inline
def get_base_index(index: int) -> int:
    """Return the index of the more general coefficient that coefficient `index` refines.

    A group's coefficient refines that of group 0 for the same basis function. In group 0,
    curvature refines level, boundary refines slope, and level and slope are their own bases.
    """
    return index % BASIS_SIZE if index >= BASIS_SIZE else index % 2


@compile_inline
def compute_prior_excess(events_per_day: float, day_count: float) -> float:
    """Return the excess dispersion to assume while `day_count` is too small to measure it.

    Common shocks are rare and large, so a month without one shows a bias and no dispersion. Busy
    days have more diverse events, so the excess grows only with the root of `events_per_day`.
    """
    return _PRIOR_EXCESS * math.sqrt(events_per_day) * _PRIOR_DAYS / (_PRIOR_DAYS + day_count)


def estimate_dispersions(
    days: Rows, base_slopes: Floats, half_life_days: float
) -> tuple[Floats, float]:
    """Return each coefficient's dispersion (at least 1), and the decayed count of `days`.

    The measured quantity is a coefficient's score minus `base_slopes` times its base's score, so
    a shock to all markets counts once. Scores are centred, so a constant bias is not dispersion.
    """
    age = days["day"].max() - days["day"]
    retained = np.flatnonzero((age < RETENTION_DAYS) & (days["events"] > 0))
    day_count = int(age[retained].max(initial=0)) + 1
    slots = np.zeros((len(base_slopes) // BASIS_SIZE, day_count), np.int64)
    slots[days["group"][retained], age[retained]] = retained
    dispersions, weights = (
        np.ones(len(base_slopes)),
        np.exp2(-np.arange(day_count) / half_life_days),
    )
    _estimate_dispersions(days, slots, weights, base_slopes, np.zeros((day_count, 3)), dispersions)
    return dispersions, float(weights[slots[0] > 0].sum())


@compile_kernel
def _estimate_dispersions(
    days: Rows,
    slots: NDArray[np.int64],
    weights: Floats,
    base_slopes: Floats,
    blocks: Floats,
    dispersions: Floats,
) -> None:
    """`slots[group, age]` indexes `days`, `weights` is by age, and `blocks` is scratch space."""
    for index in range(len(base_slopes)):
        group, i, j = index // BASIS_SIZE, index % BASIS_SIZE, get_base_index(index)
        slope = base_slopes[index]
        # 1. Estimate the constant bias of the coefficient and of its base.
        score = information = base_score = base_information = peak_events = 0.0
        for age in range(len(weights)):
            day, base_day, weight = days[slots[group, age]], days[slots[0, age]], weights[age]
            score += weight * day.score[i]
            information += weight * day.information[i]
            base_score += weight * base_day.score[j]
            base_information += weight * base_day.information[j]
            peak_events = max(peak_events, weight * day.events)
        if information < 1e-9 or base_information < 1e-9:
            continue
        bias, base_bias = score / information, base_score / base_information
        # 2. Make one block per day.
        for age in range(len(weights)):
            day, base_day, weight = days[slots[group, age]], days[slots[0, age]], weights[age]
            residual = day.score[i] - bias * day.information[i]
            base_residual = base_day.score[j] - base_bias * base_day.information[j]
            variance = day.square[i] - 2 * slope * day.cross[i] + slope**2 * base_day.square[j]
            blocks[age, _RESIDUAL] = weight * (residual - slope * base_residual)
            blocks[age, _VARIANCE] = weight**2 * max(variance, 0.0)
            blocks[age, _INFORMATION_SHARE] = weight * day.information[i] / information
        # 3. Take the largest excess over the block lengths, merging four blocks at each step.
        block_count, max_excess = len(weights), 0.0
        for step in range(_BLOCK_LENGTH_COUNT):
            excess, degrees_of_freedom = _estimate_excess(blocks, block_count)
            if step == 0:
                # A contrast is less exposed to common shocks than the overall level and slope,
                # so its prior excess declines faster.
                evidence_days = degrees_of_freedom * (1 if index < 2 else _PRIOR_DAYS)
                excess += compute_prior_excess(peak_events, evidence_days)
            max_excess = max(max_excess, excess)
            for block in range(block_count):
                for column in range(3):
                    partial_sum = blocks[block // 4, column] if block % 4 else 0.0
                    blocks[block // 4, column] = partial_sum + blocks[block, column]
            block_count = (block_count + 3) // 4
        dispersions[index] = 1 + max_excess


@compile_inline
def _estimate_excess(blocks: Floats, block_count: int) -> tuple[float, float]:
    """Return the blocks' dispersion minus 1, and its Satterthwaite degrees of freedom.

    The excess is shrunk by a non-negative garrote with a threshold of 2.5 standard errors.
    """
    residual_squares = total_variance = variance_squares = share_squares = fitted_variance = 0.0
    for block in range(block_count):
        variance, share = blocks[block, _VARIANCE], blocks[block, _INFORMATION_SHARE]
        residual_squares += blocks[block, _RESIDUAL] ** 2
        total_variance += variance
        variance_squares += variance**2
        share_squares += share**2
        fitted_variance += variance * share
    # The expectation of `residual_squares` for independent events, given that the bias was fitted.
    expected = total_variance * (1 + share_squares) - 2 * fitted_variance
    if variance_squares <= 0 or expected <= 1e-6 * total_variance:
        return 0.0, 0.0
    degrees_of_freedom = max(total_variance**2 / variance_squares - 1, 0.0)
    excess = residual_squares / expected - 1
    threshold = 2.5 * math.sqrt(2 / max(degrees_of_freedom, 1.0))
    return (excess - threshold**2 / excess if excess > threshold else 0.0), degrees_of_freedom
