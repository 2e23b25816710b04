"""Partial pooling: each bucket shrinks towards its parent, by the similarity of its siblings."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from probbot.stats import checks
from probbot.stats.beta import Beta
from probbot.stats.priors import compute_log_marginal_likelihood, mean_prior

_RELATIVE_SD_GRID = np.geomspace(0.001, 0.95, 40)
"""Standard deviations of bucket rates around their parent's mean m, in units of √(m(1−m))."""


def pool(wins: ArrayLike, trials: ArrayLike, parent: Beta, family: ArrayLike = 0) -> Beta:
    """Return each bucket's posterior, under a prior centred on its parent's posterior mean.

    `parent` must already include the buckets' trials. If it is an array, `family` is each bucket's
    index into it. The prior's strength is shared by all buckets. It is integrated out on a grid,
    under a uniform prior on the between-bucket standard deviation, because its maximum-likelihood
    value is often infinite with few buckets. The resulting mixture is moment-matched to a Beta.

    >>> parent = Beta(101, 101)
    >>> pool([45, 55], [100, 100], parent).mean.round(2)
    array([0.46, 0.54])
    >>> pool([10, 90], [100, 100], parent).mean.round(2)
    array([0.11, 0.89])
    """
    k, n = checks.require_counts(wins, trials)
    parent_means, parent_variances = np.atleast_1d(parent.mean, parent.variance)
    parent_index = np.broadcast_to(family, n.shape)
    trial_sums, squared_trial_sums = (
        np.bincount(parent_index.ravel(), x.ravel(), len(parent_means)) for x in (n, n**2)
    )
    # Between-bucket variation adds sampling_variance / (s + 1) to the variance of a parent's mean.
    # It is largest when a few buckets have most of the trials.
    sampling_variance = (
        parent_means * (1 - parent_means) * squared_trial_sums / np.maximum(trial_sums, 1) ** 2
    )
    m, strengths = parent_means[parent_index], _RELATIVE_SD_GRID**-2 - 1

    # The grid is geometric, so a uniform prior weights each point by its value.
    log_weights = np.log(_RELATIVE_SD_GRID)
    for index, s in enumerate(strengths):
        log_weights[index] += compute_log_marginal_likelihood(m * s, (1 - m) * s, k, n).sum()
        # Integrate out the parents' means, by Laplace's approximation.
        log_weights[index] += np.log(parent_variances + sampling_variance / (s + 1)).sum() / 2

    # The mixture's first two moments about m.
    first_moment, second_moment = 0.0, 0.0
    for s, weight in zip(strengths, softmax(log_weights), strict=True):
        posterior = Beta(m * s + k, (1 - m) * s + (n - k))
        # The law of total variance over the parent's mean, in which the posterior mean is linear.
        prior_mean_variance = (parent_variances + sampling_variance / (s + 1))[parent_index]
        inherited_variance = s**2 / ((s + n) * (s + n + 1)) * prior_mean_variance
        shift = posterior.mean - m
        first_moment += weight * shift
        second_moment += weight * (posterior.variance + inherited_variance + shift**2)
    mean, variance = m + first_moment, second_moment - first_moment**2
    return mean_prior(mean, np.maximum(mean * (1 - mean) / variance - 1, strengths[-1]))
