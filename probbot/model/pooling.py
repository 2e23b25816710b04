"""Hierarchical Beta shrinkage of the buckets' win rates.

A bucket's prior mean is the trend's rate for its trials, times its parent's posterior odds ratio
to the trend. The prior's variance is estimated for each level by empirical Bayes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.model.buckets import ROOT_SLOT, has_min_trials
from probbot.model.cells import compute_mean_probability
from probbot.model.curves import Floats, apply_odds_ratio
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type

BUCKET_POSTERIOR = define_row_type(
    ("odds_ratio", "f8"),  # the bucket's posterior odds over the trend's odds
    ("trend_share", "f8"),  # the share of the trend's variance that remains
    ("variance", "f8"),  # in log-odds, excluding the trend's
    ("dispersion", "f8"),
    ("trend", "f8"),  # the win rate that the trend predicts for the bucket's trials
    ("prior", "f8"),  # that rate, adjusted by the parent's odds ratio
    ("strength", "f8"),  # the prior's alpha + beta; infinite under complete pooling
    ("effective_n", "f8"),  # the effective sample size
)

_SIZE_CLASS_COUNT = 32
"""The marginal likelihood groups buckets by the binary exponent of their information."""
_BUCKET_COUNT, _INFORMATION_SUM, _CHI_SQUARE_SUM = range(3)


class PoolingParameters(NamedTuple):
    """The inputs of a posterior other than the buckets."""

    decay_scale: float
    min_trials: float
    level_variance: Floats
    """By level, the variance of buckets' log-odds about their priors."""
    outlier_deviance: Floats
    """By level, the deviance above which a bucket is an outlier."""
    dispersion: Floats
    """By group."""


@compile_inline
def initialize_posterior(posterior: Row, pooling: PoolingParameters) -> None:
    """Set `posterior` to the trend alone, which is the root's prior."""
    posterior.odds_ratio = posterior.trend_share = 1
    posterior.variance, posterior.dispersion = 0, pooling.dispersion[0]


@compile_inline
def update_dispersion(posterior: Row, bucket: Row, pooling: PoolingParameters) -> None:
    """Raise the dispersion to that of the bucket's group.

    Under complete pooling, this is the only part of `update_posterior` that affects a price.
    """
    if bucket.group < len(pooling.dispersion):
        posterior.dispersion = max(posterior.dispersion, pooling.dispersion[bucket.group])


@compile_kernel
def update_posterior(posterior: Row, bucket: Row, pooling: PoolingParameters) -> float:
    """Replace the parent's `posterior` by that of `bucket`.

    Return the chi-square statistic of the bucket's win rate against its prior mean.
    """
    update_dispersion(posterior, bucket, pooling)
    n = bucket.n * pooling.decay_scale
    posterior.strength, posterior.effective_n = math.inf, 0
    if not has_min_trials(n, 0):
        posterior.trend = posterior.prior = math.nan
        return 0.0
    trend = compute_mean_probability(bucket.price_sum + bucket.trend_shift_sum, bucket.n)
    prior = compute_mean_probability(apply_odds_ratio(trend, posterior.odds_ratio), 1)
    effective_n = n / (posterior.dispersion * max(bucket.design_effect_sum / bucket.n, 1))
    posterior.trend, posterior.prior, posterior.effective_n = trend, prior, effective_n
    if bucket.level == 0 or not has_min_trials(n, pooling.min_trials):
        return 0.0
    rate, trial_variance = compute_mean_probability(bucket.wins, bucket.n), prior * (1 - prior)
    chi_square = effective_n * (rate - prior) ** 2 / trial_variance
    # The weight of the observed rate in the posterior mean: effective_n / (effective_n + strength).
    data_weight = effective_n * trial_variance * pooling.level_variance[bucket.level]
    data_weight /= 1 + data_weight
    if chi_square > 3:
        deviance = rate * math.log(rate / prior) + (1 - rate) * math.log((1 - rate) / (1 - prior))
        deviance *= 2 * effective_n
        if bucket.is_outlier:
            data_weight = max(data_weight, 1 - pooling.outlier_deviance[bucket.level] / deviance)
        # One win by a longshot gives a huge chi-square, so the deviance caps it.
        chi_square = min(chi_square, max(deviance, 3))
    if data_weight > 0:
        posterior.strength = effective_n * (1 - data_weight) / data_weight
        mean = prior + data_weight * (rate - prior)
        posterior.odds_ratio = mean * (1 - trend) / (trend * (1 - mean))
        posterior.trend_share *= (1 - data_weight) ** 2
        posterior.variance *= (1 - data_weight) ** 2
        posterior.variance += data_weight / (effective_n * mean * (1 - mean))
    return chi_square  # type: ignore[no-any-return]


def fit_levels(buckets: Rows, pooling: PoolingParameters) -> None:
    """Set `level_variance`, `outlier_deviance` and each bucket's `is_outlier`, top down."""
    posteriors = np.empty(len(buckets) + 1, BUCKET_POSTERIOR)
    size_classes = np.zeros((len(pooling.level_variance), _SIZE_CLASS_COUNT, 3))
    _fit_levels(buckets, pooling, posteriors, size_classes)


@compile_kernel
def _fit_levels(
    buckets: Rows, pooling: PoolingParameters, posteriors: Rows, size_classes: Floats
) -> None:
    initialize_posterior(posteriors[ROOT_SLOT], pooling)
    for level in range(1, len(pooling.level_variance)):
        # 1. Sum the buckets' statistics under complete pooling, by size class.
        pooling.level_variance[level], pooling.outlier_deviance[level] = 0, math.inf
        bucket_count, trial_count = 0.0, 0.0
        for slot in range(ROOT_SLOT, len(buckets)):
            bucket = buckets[slot]
            n = bucket.n * pooling.decay_scale
            if bucket.level == level and has_min_trials(n, pooling.min_trials):
                posteriors[slot] = posteriors[bucket.parent]
                posterior = posteriors[slot]
                chi_square = update_posterior(posterior, bucket, pooling)
                information = posterior.effective_n * posterior.prior * (1 - posterior.prior)
                size_class = min(max(math.frexp(information)[1] + 4, 0), _SIZE_CLASS_COUNT - 1)
                sums = size_classes[level, size_class]
                sums[_BUCKET_COUNT] += 1
                sums[_INFORMATION_SUM] += information
                sums[_CHI_SQUARE_SUM] += chi_square
                bucket_count += 1
                trial_count += bucket.n
        # 2. Fit the level. An event can be in several of its buckets, which overstates the
        # likelihood, so the required gain grows with the number of trials per event.
        min_gain = 2 * max(trial_count / buckets[ROOT_SLOT].n, 2.0)
        pooling.level_variance[level] = _maximize_marginal_likelihood(size_classes[level], min_gain)
        pooling.outlier_deviance[level] = 6 + 2 * math.log(max(bucket_count, 1))
        # 3. Compute its posteriors. The flag stays set only where the data had any weight.
        for slot in range(ROOT_SLOT, len(buckets)):
            bucket = buckets[slot]
            if bucket.level == level:
                posteriors[slot], bucket.is_outlier = posteriors[bucket.parent], True
                update_posterior(posteriors[slot], bucket, pooling)
                bucket.is_outlier = posteriors[slot].strength < math.inf


@compile_kernel
def _maximize_marginal_likelihood(size_classes: Floats, min_gain: float) -> float:
    """Return the variance in 2⁻¹⁴, 2⁻¹³, ..., 2 with the highest normal marginal likelihood.

    Return 0 unless its log-likelihood exceeds that of a variance of 0 by more than `min_gain`.
    """
    best_variance, best_gain = 0.0, min_gain
    for step in range(16):
        variance, gain = 2.0 ** (step - 14), 0.0
        for size_class in range(_SIZE_CLASS_COUNT):
            sums = size_classes[size_class]
            count, chi_square = sums[_BUCKET_COUNT], sums[_CHI_SQUARE_SUM]
            if count:
                inflation = 1 + variance * sums[_INFORMATION_SUM] / count
                gain += (chi_square * (1 - 1 / inflation) - count * math.log(inflation)) / 2
        if gain > best_gain:
            best_variance, best_gain = variance, gain
    return best_variance


@compile_kernel
def compute_posteriors(
    buckets: Rows, pooling: PoolingParameters, slots: NDArray[np.int64], posteriors: Rows
) -> None:
    """Write to `posteriors` the posterior of each bucket in `slots`."""
    for row in range(len(slots)):
        initialize_posterior(posteriors[row], pooling)
        for level in range(buckets[slots[row]].level + 1):
            ancestor = slots[row]
            while buckets[ancestor].level > level:
                ancestor = buckets[ancestor].parent
            update_posterior(posteriors[row], buckets[ancestor], pooling)
