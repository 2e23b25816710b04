"""Beta priors: fixed, from a backtest, or fitted by empirical Bayes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, digamma, expit, logit

from probbot.stats import checks
from probbot.stats.beta import Beta
from probbot.stats.checks import Floats, Numbers

LAPLACE = Beta(1, 1)
JEFFREYS = Beta(0.5, 0.5)
BACKTEST_STRENGTH = 20.0


def mean_prior(mean: ArrayLike, strength: ArrayLike) -> Beta:
    """Return the Beta with this `mean` and an effective sample size of `strength`.

    >>> round(mean_prior(0.55, 20).update(14, 30).mean, 4)
    0.5
    """
    m, s = (
        checks.require_open_probability("mean", mean),
        checks.require_positive("strength", strength),
    )
    return Beta(m * s, (1 - m) * s)


def backtest_prior(
    wins: ArrayLike, trials: ArrayLike, strength: ArrayLike = BACKTEST_STRENGTH
) -> Beta:
    """Return a prior at a backtest's win rate, with effective sample size min(strength, trials).

    A backtest is subject to selection bias and has no real fills, so `trials` overstates its
    evidence. If it has no wins or no losses, the mean is that of the Jeffreys posterior.

    >>> round(backtest_prior(550, 1000).strength, 9)
    20.0
    """
    k, n = checks.require_counts(wins, trials, ("backtest wins", "backtest trials"))
    checks.require_positive("backtest trials", n)
    mean = np.where((k == 0) | (k == n), JEFFREYS.update(k, n).mean, k / n)
    return mean_prior(mean, np.minimum(checks.require_positive("strength", strength), n))


def moments_prior(frequencies: ArrayLike) -> Beta | None:
    """Fit a Beta to the win rates in `frequencies` by the method of moments.

    Return None unless their population variance is strictly between 0 and m(1−m), for mean m.

    >>> prior = moments_prior([0.1, 0.3])
    >>> round(prior.alpha, 6), round(prior.beta, 6)
    (3.0, 12.0)
    >>> moments_prior([0.1, 0.1, 0.1]) is None
    True
    """
    rates = checks.require_probability("frequencies", frequencies).ravel()
    # Rounding gives equal rates a variance near 1e-34, which would make the prior degenerate.
    if rates.size < 2 or rates.var() < 1e-15:
        return None
    # This is m(1−m) minus the variance, but exactly 0 when every rate is 0 or 1.
    within_variance = np.mean(rates * (1 - rates))
    return mean_prior(rates.mean(), within_variance / rates.var()) if within_variance else None


def likelihood_prior(wins: ArrayLike, trials: ArrayLike) -> Beta | None:
    """Fit a Beta to the buckets' counts by maximizing the Beta-Binomial likelihood.

    Unlike `moments_prior`, this accounts for the sampling noise of small buckets. The strength is
    at most the sum of `trials`. Return None for fewer than two buckets, or if no bucket has both a
    win and a loss.

    >>> round(likelihood_prior([2, 9, 30, 4], [20, 25, 60, 30]).mean, 2)
    0.28
    """
    from scipy.optimize import minimize

    k, n = checks.require_counts(wins, trials)
    k, n = k[n > 0], n[n > 0]
    if n.size < 2 or not ((k > 0) & (k < n)).any():
        return None

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        """`parameters` are the logit of the mean and the log of the strength."""
        m, s = expit(parameters[0]), np.exp(parameters[1])
        a, b = m * s, (1 - m) * s
        common_term = digamma(s) - digamma(s + n)
        gradient_a = np.mean(digamma(a + k) - digamma(a) + common_term)
        gradient_b = np.mean(digamma(b + n - k) - digamma(b) + common_term)
        gradient = np.array(
            [(gradient_a - gradient_b) * a * (1 - m), gradient_a * a + gradient_b * b]
        )
        return -float(np.mean(compute_log_marginal_likelihood(a, b, k, n))), -gradient

    max_log_strength = np.log(n.sum())
    optimum = minimize(
        compute_loss_and_gradient,
        np.array([logit(k.sum() / n.sum()), min(2, max_log_strength)]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-30, 30), (min(-7, max_log_strength), max_log_strength)],
        options={"ftol": 1e-13, "gtol": 1e-8},
    )
    return mean_prior(expit(optimum.x[0]), np.exp(optimum.x[1]))


def compute_log_marginal_likelihood(
    alpha: Numbers, beta: Numbers, wins: Floats, trials: Floats
) -> Floats:
    """Return the Beta-Binomial log-likelihood, without the binomial coefficient."""
    return np.asarray(betaln(alpha + wins, beta + (trials - wins)) - betaln(alpha, beta))
