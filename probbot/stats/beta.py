"""The Beta distribution, as the prior or posterior of a win rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincc, betainccinv, betaincinv

from probbot.stats import checks
from probbot.stats.checks import Numbers, unwrap_scalar
from probbot.stats.intervals import Interval, compute_tail_probability


@dataclass(frozen=True)
class Beta:
    """One Beta distribution, or an array of them.

    >>> posterior = Beta(2, 8).update(wins=8, trials=28)
    >>> round(posterior.mean, 4), [round(bound, 4) for bound in posterior.interval()]
    (0.2632, [0.1379, 0.412])
    >>> Beta(1, 1).update([3, 0], [3, 8]).mean
    array([0.8, 0.1])
    """

    alpha: Numbers
    beta: Numbers

    def __post_init__(self) -> None:
        for name in ("alpha", "beta"):
            value = checks.require_exact_count(
                name, checks.require_positive(name, getattr(self, name))
            )
            object.__setattr__(self, name, unwrap_scalar(value))

    @property
    def strength(self) -> Numbers:
        """The effective sample size, `alpha + beta`."""
        return self.alpha + self.beta

    @property
    def mean(self) -> Numbers:
        """The expected win rate."""
        return self.alpha / self.strength

    @property
    def variance(self) -> Numbers:
        """The variance of the win rate."""
        return self.mean * (self.beta / self.strength) / (self.strength + 1)

    @property
    def sd(self) -> Numbers:
        """The standard deviation of the win rate."""
        return unwrap_scalar(np.sqrt(self.variance))

    def update(self, wins: ArrayLike, trials: ArrayLike) -> "Beta":
        """Return the posterior after observing `wins` in `trials`."""
        k, n = checks.require_counts(wins, trials)
        return Beta(self.alpha + k, self.beta + (n - k))

    def data_weight(self, trials: ArrayLike) -> Numbers:
        """Return the observed rate's weight in the posterior mean: trials / (trials + strength).

        >>> round(Beta(2, 8).data_weight(28), 3)
        0.737
        """
        n = checks.require_non_negative("trials", trials)
        return unwrap_scalar(n / (n + self.strength))

    def interval(self, level: float = 0.95) -> Interval:
        """Return the equal-tailed credible interval with probability `level`."""
        tail_probability = compute_tail_probability(level)
        return Interval(
            unwrap_scalar(betaincinv(self.alpha, self.beta, tail_probability)),
            unwrap_scalar(betainccinv(self.alpha, self.beta, tail_probability)),
        )

    def chance_above(self, rate: ArrayLike) -> Numbers:
        """Return the probability that the win rate exceeds `rate`.

        >>> Beta(2, 1).chance_above(0.5)
        0.75
        """
        return unwrap_scalar(
            betaincc(self.alpha, self.beta, checks.require_probability("rate", rate))
        )
