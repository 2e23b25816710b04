"""The default model's steps (docs/model.md), compared with statsmodels and scipy."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, stats
from scipy.special import expit, logit
from statsmodels.stats.sandwich_covariance import S_crosssection

from probbot.model import score_covariance, trend
from probbot.model.buckets import BUCKET, ROOT_SLOT
from probbot.model.evidence import Evidence
from probbot.model.pooling import (
    BUCKET_POSTERIOR,
    PoolingParameters,
    compute_posteriors,
    fit_levels,
)
from probbot.model.shrinkage import fit_penalized
from probbot.schema.rows import CONTEXT, DAY, NO, TRADE, TRIAL, YES
from probbot.settings.model import ModelSettings

START = 18_000 * DAY
PRICES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
"""One per price band, so that grouping trials into cells loses no information."""
CATEGORY_CODES = np.array([101, 102])


def build_regressors(price, category):
    """Return the documented design matrix: the basis overall, then once for each category."""
    slope = logit(price) / 2
    boundary = 1.0 * (price > 0.985) - (price < 0.015)
    basis = np.c_[np.ones(len(price)), slope, np.minimum(slope**2, 4) / 2 - 0.25, boundary]
    return np.hstack([basis, *(basis * (category == k)[:, None] for k in range(2))])


@dataclass
class FittedSample:
    evidence: Evidence
    glm: sm.GLM
    events: np.ndarray
    # The arguments and result of the first Newton iteration, at coefficients of 0:
    information: np.ndarray
    score: np.ndarray
    score_covariance: np.ndarray
    inverse_penalties: np.ndarray
    """Of the last iteration."""


@pytest.fixture(scope="module")
def sample() -> FittedSample:
    """The model fitted to 1,000 events of 4 correlated trials, and a GLM of the same trials."""
    rng = np.random.default_rng(0)
    events = np.repeat(np.arange(1000), 4)
    price, category = rng.choice(PRICES, len(events)), rng.integers(2, size=len(events))
    truth = expit(1.3 * logit(price) + np.where(category, 0.7, -0.2))
    won = rng.random(1000)[events] < truth
    trials = np.zeros(len(events), TRIAL)
    trials["event"], trials["context"], trials["sign"] = 1 + events, 1 + category, 1
    trials["effective_at"], trials["levels"], trials["price"] = START, 0b11, price
    trials["result"] = np.where(won, YES, NO)
    contexts = np.zeros(2, CONTEXT)
    contexts["key"], contexts["codes"][:, 0] = (1, 2), CATEGORY_CODES

    calls, fits = [], []

    def record_fit(*arguments):
        calls.append([array.copy() for array in arguments[:3]])
        fits.append(fit_penalized(*arguments))
        return fits[-1]

    evidence = Evidence(ModelSettings(features=("category",), half_life="none"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trend, "fit_penalized", record_fit)
        patch.setattr(trend, "_TOLERANCE", 1e-9)
        # Disable the two additions to the clustered variance, which statsmodels does not have.
        patch.setattr(score_covariance, "_PSEUDO_EVENTS", 0)
        patch.setattr(score_covariance, "estimate_dispersions", lambda *_: (np.ones(12), 1.0))
        evidence.update(START, trials, contexts, {})
    regressors = build_regressors(price, category)
    glm = sm.GLM(won.astype(float), regressors, sm.families.Binomial(), offset=logit(price))
    return FittedSample(evidence, glm, events, *calls[0], fits[-1].inverse_penalties)


def test_trend_score_and_information_match_statsmodels(sample):
    np.testing.assert_allclose(sample.score, sample.glm.score(np.zeros(12)), atol=1e-8)
    np.testing.assert_allclose(sample.information, -sample.glm.hessian(np.zeros(12)), atol=1e-8)


def test_trend_predictions_maximize_the_penalized_likelihood(sample: FittedSample):
    active = sample.inverse_penalties > 0
    assert 2 < active.sum() < len(active)
    penalties, glm = 1 / sample.inverse_penalties[active], sample.glm
    reduced = sm.GLM(glm.endog, glm.exog[:, active], glm.family, offset=glm.offset)
    optimum = optimize.minimize(
        lambda theta: penalties @ theta**2 / 2 - reduced.loglike(theta), np.zeros(active.sum())
    )
    price, category = np.tile(PRICES, 2), np.repeat([0, 1], len(PRICES))
    expected = reduced.predict(
        optimum.x, build_regressors(price, category)[:, active], offset=logit(price)
    )

    trades = np.zeros(len(price), TRADE)
    trades["price"], trades["tick"], trades["context"] = price, 0.01, 1 + category
    sample.evidence.price_trades(trades, CATEGORY_CODES[category, None])
    np.testing.assert_allclose(logit(trades["prob"]), logit(expected), atol=1e-4)


def test_score_covariance_matches_statsmodels_clustered_by_event(sample):
    scores = sample.glm.score_obs(np.zeros(12))
    expected = S_crosssection(scores, sample.events)
    assert expected[0, 0] > 1.5 * (scores[:, 0] ** 2).sum(), "the sample must be correlated"
    np.testing.assert_allclose(sample.score_covariance, expected, atol=1e-8)


def test_covariance_matches_the_statsmodels_sandwich_when_penalties_are_negligible():
    rng = np.random.default_rng(1)
    events = np.repeat(np.arange(5000), 4)
    regressors = np.c_[np.ones(len(events)), rng.normal(0.5, 1, len(events))]
    won = rng.random(5000)[events] < expit(regressors @ [-1.5, 1.5])
    glm = sm.GLM(won.astype(float), regressors, sm.families.Binomial())
    expected = glm.fit(cov_type="cluster", cov_kwds={"groups": events, "use_correction": False})
    information = np.ascontiguousarray(-glm.hessian(expected.params))
    meat = np.ascontiguousarray(S_crosssection(glm.score_obs(expected.params), events))

    score = information @ expected.params
    fit = fit_penalized(information, score, meat, 100.0, np.arange(2), np.full(2, 0.2))
    np.testing.assert_allclose(fit.mean, expected.params, rtol=0.01)
    np.testing.assert_allclose(fit.covariance, expected.cov_params(), rtol=0.01)


@pytest.mark.parametrize("estimate", [0.2, -0.35, 0.9])
def test_one_parameter_has_the_posterior_moments_of_the_spike_and_slab_prior(estimate):
    standard_error, inflation, prior_odds = 0.1, 2.0, 0.2
    slab = {0.05: 0.3, 0.15: 0.3, 0.45: 0.3, 1.35: 0.1}

    def integrate_slab(power):
        theta = np.linspace(-3, 3, 6001)
        prior = sum(weight * stats.norm.pdf(theta, 0, sd) for sd, weight in slab.items())
        likelihood = stats.norm.pdf(estimate, theta, standard_error)
        return prior_odds * integrate.simpson(theta**power * prior * likelihood, x=theta)

    marginal = stats.norm.pdf(estimate, 0, standard_error) + integrate_slab(0)
    expected_mean = integrate_slab(1) / marginal
    expected_variance = integrate_slab(2) / marginal - expected_mean**2

    information = np.array([[inflation / standard_error**2]])
    score, covariance = information[0] * estimate, information * inflation
    # With 1e8 degrees of freedom the likelihood is normal.
    fit = fit_penalized(information, score, covariance, 1e8, np.arange(1), np.array([prior_odds]))
    assert fit.mean[0] == pytest.approx(expected_mean, rel=1e-4)
    assert fit.covariance[0, 0] == pytest.approx(expected_variance, rel=1e-4)


def make_buckets(rows):
    """Return a table from (parent slot, n, wins, trend rate) rows. The first row is the root."""
    buckets = np.zeros(ROOT_SLOT + len(rows), BUCKET)
    for bucket, (parent, n, wins, trend_rate) in zip(buckets[ROOT_SLOT:], rows, strict=True):
        bucket["parent"], bucket["level"] = parent, buckets[parent]["level"] + 1 if parent else 0
        bucket["n"], bucket["wins"], bucket["design_effect_sum"] = n, wins, n
        bucket["price_sum"], bucket["trend_shift_sum"] = n * (trend_rate - 0.05), n * 0.05
    return buckets


def make_pooling(level_variance, dispersion=1.0):
    thresholds = np.full(len(level_variance), np.inf)
    return PoolingParameters(1.0, 8.0, np.array(level_variance), thresholds, np.array([dispersion]))


def compute_posterior(buckets, pooling, slot):
    """Return the posterior mean and log-odds variance of the bucket in `slot`."""
    rows = np.zeros(1, BUCKET_POSTERIOR)
    compute_posteriors(buckets, pooling, np.array([slot]), rows)
    return expit(logit(rows["trend"][0]) + np.log(rows["odds_ratio"][0])), rows["variance"][0]


def make_beta_prior(mean, log_odds_variance):
    """Return the documented prior, whose log-odds variance is about 1 / alpha + 1 / beta."""
    return stats.beta(1 / (log_odds_variance * (1 - mean)), 1 / (log_odds_variance * mean))


def integrate_posterior(prior, wins, n):
    """Return the posterior mean and log-odds variance, by numerical integration of Bayes' rule."""
    rate = np.linspace(0, 1, 20_001)[1:-1]
    density = prior.pdf(rate) * stats.binom.pmf(wins, n, rate)
    mean, first, second = (
        integrate.simpson(values * density) / integrate.simpson(density)
        for values in (rate, logit(rate), logit(rate) ** 2)
    )
    return mean, second - first**2


@pytest.mark.parametrize(("dispersion", "design_effect"), [(1, 1), (2, 1), (1, 4), (2, 2)])
def test_bucket_posterior_is_beta_binomial_in_the_effective_sample_size(dispersion, design_effect):
    buckets = make_buckets([(0, 200, 88, 0.3), (1, 200, 88, 0.3)])
    buckets["design_effect_sum"] *= design_effect
    divisor = dispersion * design_effect
    expected = integrate_posterior(make_beta_prior(0.3, 0.04), 88 // divisor, 200 // divisor)
    mean, variance = compute_posterior(buckets, make_pooling([0, 0.04], float(dispersion)), 2)
    assert mean == pytest.approx(expected[0], rel=1e-6)
    assert variance == pytest.approx(expected[1], rel=0.02)  # the delta method's error


def test_a_child_prior_is_its_trend_shifted_by_the_parent_posterior():
    buckets = make_buckets([(0, 200, 88, 0.3), (1, 200, 88, 0.3), (2, 50, 20, 0.4)])
    parent_mean, _ = integrate_posterior(make_beta_prior(0.3, 0.04), 88, 200)
    prior_mean = expit(logit(0.4) + logit(parent_mean) - logit(0.3))
    expected, _ = integrate_posterior(make_beta_prior(prior_mean, 0.1), 20, 50)
    mean, _ = compute_posterior(buckets, make_pooling([0, 0.04, 0.1]), 3)
    assert mean == pytest.approx(expected, rel=1e-6)


def fit_one_level(wins, n, trend_rate):
    root = 0, n * len(wins), sum(wins), trend_rate
    buckets = make_buckets([root, *((ROOT_SLOT, n, count, trend_rate) for count in wins)])
    pooling = make_pooling([0.0, 0.0])
    fit_levels(buckets, pooling)
    return buckets, pooling


@pytest.mark.parametrize("true_variance", [0, 2**-6, 2**-3])
def test_level_variance_maximizes_the_beta_binomial_marginal_likelihood(true_variance):
    rng = np.random.default_rng(2)
    wins = rng.binomial(200, expit(rng.normal(logit(0.4), true_variance**0.5, 300)))
    log_likelihoods = {
        variance: stats.betabinom.logpmf(wins, 200, *make_beta_prior(0.4, variance).args).sum()
        for variance in 2.0 ** np.arange(-14, 2)
    }
    log_likelihoods[0] = stats.binom.logpmf(wins, 200, 0.4).sum() + 4  # the required gain
    _, pooling = fit_one_level(wins, 200, 0.4)
    assert pooling.level_variance[1] == max(log_likelihoods, key=log_likelihoods.get)
    assert pooling.level_variance[1] == true_variance


@pytest.mark.parametrize(("wins", "is_outlier"), [(108, False), (109, True)])
def test_a_bucket_is_an_outlier_when_its_g_statistic_exceeds_the_threshold(wins, is_outlier):
    g_statistic, _ = stats.power_divergence([wins, 200 - wins], [80, 120], lambda_="log-likelihood")
    assert (g_statistic > 6 + 2 * np.log(150)) == is_outlier
    buckets, pooling = fit_one_level([wins] + [80] * 149, 200, 0.4)
    mean, _ = compute_posterior(buckets, pooling, ROOT_SLOT + 1)
    assert (mean > 0.4 + 1e-9) == is_outlier
