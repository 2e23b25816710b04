"""The mean of correlated observations, such as many trades of one event."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from probbot.errors import InvalidInput
from probbot.stats import checks
from probbot.stats.intervals import Interval, compute_tail_probability
from probbot.stats.levels import encode_levels, to_arrow_columns


class ClusteredMean(NamedTuple):
    """A mean and its standard error, which is infinite with a single cluster."""

    mean: float
    se: float
    clusters: int

    def interval(self, level: float = 0.95) -> Interval:
        """Return the Student's t confidence interval with `clusters - 1` degrees of freedom."""
        margin = (
            -float(stdtrit(max(self.clusters - 1, 1), compute_tail_probability(level))) * self.se
        )
        return Interval(self.mean - margin, self.mean + margin)


def clustered_mean(
    values: ArrayLike, clusters: ArrayLike, weights: ArrayLike | None = None
) -> ClusteredMean:
    """Return the weighted mean of `values` and its cluster-robust standard error.

    The variance is the sandwich estimator, times G / (G − 1) for G clusters.

    >>> clustered_mean([1, 1, 1, 0, 0, 0], ["a", "a", "a", "b", "b", "b"])
    ClusteredMean(mean=0.5, se=0.5, clusters=2)
    """
    x = checks.require_finite("values", values).ravel()
    w = checks.require_weights(weights, len(x))
    _, cluster_index = encode_levels("clusters", to_arrow_columns({"clusters": clusters})[0], {})
    if len(cluster_index) != len(x):
        raise InvalidInput(f"values has {len(x)} rows and clusters has {len(cluster_index)}")
    if not w.any():
        raise InvalidInput("values needs at least one row with a weight above 0")
    mean = float(np.average(x, weights=w))
    cluster_count = int(np.count_nonzero(np.bincount(cluster_index, w)))
    if cluster_count < 2:
        return ClusteredMean(mean, np.inf, cluster_count)
    residuals = np.bincount(cluster_index, w * (x - mean)) / w.sum()
    variance = residuals @ residuals * cluster_count / (cluster_count - 1)
    return ClusteredMean(mean, float(np.sqrt(variance)), cluster_count)
