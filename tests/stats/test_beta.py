import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.stats.proportion import proportion_confint

from probbot import (
    JEFFREYS,
    LAPLACE,
    Beta,
    InvalidInput,
    backtest_prior,
    decay_factor,
    likelihood_prior,
    mean_prior,
    moments_prior,
    wald,
    wilson,
)

WINS, TRIALS = np.array([0, 1, 8, 3, 499_000]), np.array([5, 2, 28, 3, 1_000_000])


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_posterior_matches_scipy(level):
    actual, reference = Beta(2, 8).update(WINS, TRIALS), stats.beta(2 + WINS, 8 + TRIALS - WINS)
    np.testing.assert_allclose(actual.interval(level), reference.interval(level))
    np.testing.assert_allclose([actual.mean, actual.variance], reference.stats())
    np.testing.assert_allclose(actual.chance_above(0.3), reference.sf(0.3))


def test_posterior_mean_is_the_data_weighted_mean_of_rate_and_prior():
    prior = Beta(2, 8)
    weight = prior.data_weight(TRIALS)
    weighted_mean = weight * WINS / TRIALS + (1 - weight) * 0.2
    np.testing.assert_allclose(prior.update(WINS, TRIALS).mean, weighted_mean)


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize(
    ("method", "interval"),
    [
        ("wilson", wilson),
        ("normal", wald),
        ("jeffreys", lambda k, n, level: JEFFREYS.update(k, n).interval(level)),
    ],
)
def test_intervals_match_statsmodels(method, interval, level):
    expected = proportion_confint(WINS, TRIALS, 1 - level, method)
    np.testing.assert_allclose(interval(WINS, TRIALS, level), expected, atol=1e-12)


def test_zero_trials_are_uninformative():
    assert wilson(0, 0) == pytest.approx((0, 1))
    assert LAPLACE.update(0, 0) == LAPLACE


def test_moments_prior_matches_scipy():
    rates = np.random.default_rng(0).beta(3, 9, 200)
    fitted = moments_prior(rates)
    assert stats.beta(fitted.alpha, fitted.beta).stats() == pytest.approx(
        (rates.mean(), rates.var())
    )


@pytest.mark.parametrize(("alpha", "beta"), [(3, 9), (0.3, 0.4), (2, 200)])
def test_likelihood_prior_maximizes_the_scipy_beta_binomial_likelihood(alpha, beta):
    rng = np.random.default_rng(1)
    trials = rng.integers(1, 300, 400)
    wins = rng.binomial(trials, rng.beta(alpha, beta, 400))
    optimum = optimize.minimize(
        lambda logs: -stats.betabinom.logpmf(wins, trials, *np.exp(logs)).sum(),
        [0, 0],
        method="Nelder-Mead",
    )
    fitted = likelihood_prior(wins, trials)
    assert (fitted.alpha, fitted.beta) == pytest.approx(np.exp(optimum.x), rel=1e-3)


def test_likelihood_prior_strength_is_capped_at_the_total_trials():
    assert likelihood_prior([30, 30, 30], 100).strength == pytest.approx(300)


@pytest.mark.parametrize("counts", [([3], [9]), ([0, 0], [5, 5]), ([1, 0], [1, 1]), ([], [])])
def test_likelihood_prior_is_none_when_not_identifiable(counts):
    assert likelihood_prior(*counts) is None


def test_backtest_prior_is_capped_at_its_trials_and_never_degenerate():
    assert backtest_prior(3, 5).strength == pytest.approx(5)
    assert backtest_prior(550, 1000, strength=100).alpha == pytest.approx(55)
    assert 0.9 < backtest_prior(50, 50).mean < 1


def test_decay_factors_compose_multiplicatively():
    assert decay_factor(30, 180) * decay_factor(150, 180) == pytest.approx(0.5)
    assert decay_factor(1e9, None) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Beta(0, 1), "alpha must be above 0"),
        (lambda: LAPLACE.update([1, 9], [5, 5]), r"wins \(9\) cannot be more than trials \(5\)"),
        (lambda: LAPLACE.update([1, 2], [5, 5, 5]), "same length"),
        (lambda: LAPLACE.update(np.nan, 5), "wins must be a finite"),
        (lambda: LAPLACE.update("many", 5), "wins must be numbers"),
        (lambda: LAPLACE.interval(95), "level"),
        (lambda: mean_prior(55, 20), "mean"),
        (lambda: wald(0, 0), "trials"),
        (lambda: decay_factor(-1, 5), "age"),
    ],
)
def test_invalid_input_error_names_the_argument(call, message):
    with pytest.raises(InvalidInput, match=message):
        call()
