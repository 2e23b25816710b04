"""Frequentist confidence intervals for a win rate."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from probbot.stats import checks
from probbot.stats.checks import Numbers, unwrap_scalar


class Interval(NamedTuple):
    """The lower and upper bounds of an interval."""

    low: Numbers
    high: Numbers

    @property
    def width(self) -> Numbers:
        return self.high - self.low


def wilson(wins: ArrayLike, trials: ArrayLike, level: float = 0.95) -> Interval:
    """Return the Wilson score interval, which is [0, 1] for zero trials.

    >>> [round(bound, 4) for bound in wilson(3, 3)]
    [0.4385, 1.0]
    """
    k, n = checks.require_counts(wins, trials)
    z = _compute_critical_z(level)
    variance = np.divide(k * (n - k), n, out=np.zeros(n.shape), where=n > 0)
    centre = (k + z**2 / 2) / (n + z**2)
    return _build_clipped_interval(centre, z * np.sqrt(variance + z**2 / 4) / (n + z**2))


def wald(wins: ArrayLike, trials: ArrayLike, level: float = 0.95) -> Interval:
    """Return the normal-approximation interval, which has zero width at a rate of 0 or 1.

    >>> wald(3, 3)
    Interval(low=1.0, high=1.0)
    """
    k, n = checks.require_counts(wins, checks.require_positive("trials", trials))
    rate = k / n
    return _build_clipped_interval(
        rate, _compute_critical_z(level) * np.sqrt(rate * (1 - rate) / n)
    )


def compute_tail_probability(level: float) -> float:
    """Return the probability in each tail outside an equal-tailed interval at `level`."""
    return (1 - float(checks.require_open_probability("level", level))) / 2


def _compute_critical_z(level: float) -> float:
    return -float(ndtri(compute_tail_probability(level)))


def _build_clipped_interval(centre: Numbers, margin: Numbers) -> Interval:
    return Interval(
        unwrap_scalar(np.clip(centre - margin, 0, 1)), unwrap_scalar(np.clip(centre + margin, 0, 1))
    )
