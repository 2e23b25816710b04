"""Beta-Binomial estimation from independent trials."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from probbot.stats import checks
from probbot.stats.beta import Beta
from probbot.stats.checks import Numbers, unwrap_scalar
from probbot.stats.priors import moments_prior

if TYPE_CHECKING:
    from probbot.stats.buckets import Buckets
    from probbot.stats.levels import Features

MAX_WIDTH = 0.20
MIN_TRIALS = 8


class ProbabilityBot:
    """Estimates a probability from wins and trials, and compares it with a price.

    Counts and prices may be scalars or arrays.

    >>> result = ProbabilityBot(alpha_prior=2, beta_prior=8).edge(8, 28, market_price=0.22)
    >>> round(result["prob"], 4), round(result["edge"], 3), result["tradeable"]
    (0.2632, 0.043, False)
    """

    def __init__(
        self, alpha_prior: float = 1, beta_prior: float = 1, min_trials: float = MIN_TRIALS
    ) -> None:
        self.alpha_prior = float(checks.require_positive("alpha_prior", alpha_prior))
        self.beta_prior = float(checks.require_positive("beta_prior", beta_prior))
        self.min_trials = float(checks.require_non_negative("min_trials", min_trials))

    @property
    def prior(self) -> Beta:
        """The current prior."""
        return Beta(self.alpha_prior, self.beta_prior)

    def fit_prior(self, bucket_frequencies: ArrayLike) -> Beta:
        """Fit the prior to buckets' win rates by the method of moments, and return it.

        The prior is unchanged unless the rates' variance is strictly between 0 and m(1−m), where
        m is their mean.
        """
        fitted = moments_prior(checks.require_probability("bucket_frequencies", bucket_frequencies))
        if fitted is not None:
            self.alpha_prior, self.beta_prior = fitted.alpha, fitted.beta
        return self.prior

    def estimate(self, k: ArrayLike, n: ArrayLike, level: float = 0.95) -> dict[str, Numbers]:
        """Return `prob`, `low`, `high`, `width` and `n`, after `k` wins in `n` trials."""
        posterior = self.prior.update(*checks.require_counts(k, n, ("k", "n")))
        return summarize_posterior(posterior, level) | {"n": unwrap_scalar(n)}

    def edge(
        self, k: ArrayLike, n: ArrayLike, market_price: ArrayLike, level: float = 0.95
    ) -> dict[str, Numbers]:
        """Return `estimate` with `edge` (prob − market_price) and `tradeable` (width < 0.20)."""
        price = checks.require_open_probability("market_price", market_price)
        result = self.estimate(k, n, level)
        edge = unwrap_scalar(result["prob"] - price)
        return result | {"edge": edge, "tradeable": result["width"] < MAX_WIDTH}

    def lookup(
        self, buckets: "Buckets", where: "Features", level: float = 0.95
    ) -> dict[str, Numbers]:
        """Return `estimate` for the finest bucket with `min_trials`, and its name as `bucket`."""
        evidence = buckets.fallback(where, self.min_trials)
        return self.estimate(evidence.wins, evidence.trials, level) | {"bucket": evidence.bucket}


def summarize_posterior(posterior: Beta, level: float) -> dict[str, Numbers]:
    """Return the mean as `prob`, and the credible interval's `low`, `high` and `width`."""
    interval = posterior.interval(level)
    return {"prob": posterior.mean, **interval._asdict(), "width": interval.width}
