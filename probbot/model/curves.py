"""The trend's basis functions of the price, and its curve for one combination of features.

A group is a feature value that has its own coefficients; group 0 contains every trade. A trade's
log-odds offset is the basis at its price times the summed coefficients of its groups.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type

BASIS_NAMES = ("level", "slope", "curvature", "boundary")

BASIS_SIZE = len(BASIS_NAMES)
"""The coefficient of a group and a basis function has the index `group * BASIS_SIZE + basis`."""

_BOUNDARY_WIDTH = 0.015
"""Prices stop at one cent while probabilities do not, so prices this near 0 or 1 get a step."""

MAX_OFFSET = 12.0
"""The largest absolute log-odds offset."""

CURVE = define_row_type(
    ("mean", "f8", (BASIS_SIZE,)), ("covariance", "f8", (BASIS_SIZE, BASIS_SIZE))
)
"""The posterior of the coefficients summed over one combination of groups."""

Basis = tuple[float, float, float, float]
Floats = NDArray[np.float64]


class TrendPosterior(NamedTuple):
    """The normal posterior of the groups' coefficients."""

    mean: Floats
    covariance: Floats
    unseen_variance: Floats
    """By feature and basis function, the prior variance for a value that has no group."""


@compile_inline
def evaluate_basis(price: float) -> Basis:
    """Return the basis functions at `price`, each scaled to a magnitude of about 1."""
    return evaluate_basis_with_logit(price, math.log(price / (1 - price)))


@compile_inline
def evaluate_basis_with_logit(price: float, log_odds: float) -> Basis:
    """Return `evaluate_basis(price)`, reusing the price's `log_odds`."""
    slope = min(max(log_odds, -7.0), 7.0) / 2
    curvature = min(slope * slope, 4.0) / 2 - 0.25
    boundary = 1.0 * (price > 1 - _BOUNDARY_WIDTH) - (price < _BOUNDARY_WIDTH)
    return 1.0, slope, curvature, boundary


@compile_inline
def apply_odds_ratio(prob: float, odds_ratio: float) -> float:
    """Return the probability whose odds are `odds_ratio` times those of `prob`."""
    return prob * odds_ratio / (prob * odds_ratio + (1 - prob))


@compile_inline
def evaluate_curve(curve: Row, basis: Basis) -> tuple[float, float]:
    """Return the mean and variance of the log-odds offset at the price that gave `basis`."""
    mean = variance = 0.0
    for i in range(BASIS_SIZE):
        mean += curve.mean[i] * basis[i]
        row_sum = curve.covariance[i, i] * basis[i]
        for j in range(i):
            row_sum += 2 * curve.covariance[i, j] * basis[j]
        variance += row_sum * basis[i]
    return min(max(mean, -MAX_OFFSET), MAX_OFFSET), max(variance, 0.0)


@compile_kernel
def build_curve(posterior: TrendPosterior, groups: NDArray[np.int16], curve: Row) -> None:
    """Write to `curve` the posterior of the coefficients summed over group 0 and `groups`."""
    feature_count, coefficient_count = len(posterior.unseen_variance), len(posterior.mean)
    for i in range(BASIS_SIZE):
        curve.mean[i] = 0
        for j in range(BASIS_SIZE):
            curve.covariance[i, j] = 0
    for feature_index in range(-1, feature_count):
        start = get_coefficient_start(groups, feature_index, coefficient_count)
        if start < 0:
            for i in range(BASIS_SIZE):
                curve.covariance[i, i] += posterior.unseen_variance[feature_index, i]
            continue
        for i in range(BASIS_SIZE):
            curve.mean[i] += posterior.mean[start + i]
        for other_index in range(-1, feature_count):
            other_start = get_coefficient_start(groups, other_index, coefficient_count)
            for i in range(BASIS_SIZE if other_start >= 0 else 0):
                for j in range(BASIS_SIZE):
                    curve.covariance[i, j] += posterior.covariance[start + i, other_start + j]


@compile_kernel
def build_curves(posterior: TrendPosterior, groups: NDArray[np.int16], curves: Rows) -> None:
    """Write to `curves` one curve for each row of `groups`."""
    for row in range(len(curves)):
        build_curve(posterior, groups[row], curves[row])


@compile_inline
def get_coefficient_start(
    groups: NDArray[np.int16], feature_index: int, coefficient_count: int
) -> int:
    """Return the index of the first coefficient of `groups[feature_index]`, or -1 if it has none.

    A `feature_index` of -1 selects group 0.
    """
    if feature_index < 0:
        return 0
    start = int(groups[feature_index]) * BASIS_SIZE
    return start if 0 < start < coefficient_count else -1
