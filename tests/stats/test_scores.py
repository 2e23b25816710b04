import dataclasses
import json

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression

from probbot import (
    InvalidInput,
    Isotonic,
    Platt,
    brier,
    brier_terms,
    clustered_mean,
    log_loss,
    reliability_table,
    walk_forward,
)


@pytest.fixture
def sample():
    """Underconfident forecasts, their outcomes, and weights."""
    rng = np.random.default_rng(0)
    prob = rng.uniform(0.01, 0.99, 5000)
    return prob, rng.random(5000) < expit(1.5 * logit(prob) - 0.2), rng.uniform(0, 2, 5000)


def test_scores_match_scikit_learn(sample):
    prob, won, weights = sample
    assert brier(*sample) == pytest.approx(
        metrics.brier_score_loss(won, prob, sample_weight=weights)
    )
    assert log_loss(*sample) == pytest.approx(metrics.log_loss(won, prob, sample_weight=weights))


@pytest.mark.parametrize("score", [brier, log_loss])
def test_fractional_outcome_gives_the_expected_score(score):
    assert score([0.6], [0.25]) == pytest.approx(score([0.6] * 4, [1, 0, 0, 0]))


def test_log_loss_is_finite_at_probabilities_zero_and_one():
    assert 30 < log_loss([0, 1], [1, 0]) < 40


def test_reliability_table_matches_scikit_learn(sample):
    prob, won, _ = sample
    table = reliability_table(prob, won, bins=7)
    np.testing.assert_allclose(
        (table.observed, table.forecast), calibration_curve(won, prob, n_bins=7)
    )
    assert table.n.sum() == 5000


def test_bin_includes_its_lower_edge_and_empty_bins_are_omitted():
    assert reliability_table([0, 0.3, 0.7, 1], [0, 0, 1, 1]).lower.tolist() == [0, 0.3, 0.7, 0.9]


def test_brier_decomposition_is_exact_with_one_forecast_per_bin(sample):
    prob, won = np.floor(sample[0] * 10) / 10 + 0.05, sample[1]
    terms = brier_terms(prob, won)
    total = terms.reliability - terms.resolution + terms.uncertainty
    assert total == pytest.approx(metrics.brier_score_loss(won, prob))
    assert terms.uncertainty == pytest.approx(won.var())
    assert terms.within_bins == pytest.approx(0, abs=1e-12)


def test_platt_matches_statsmodels(sample):
    prob, won, weights = sample
    wins, losses = weights[won].sum(), weights[~won].sum()
    targets = np.where(won, (wins + 1) / (wins + 2), 1 / (losses + 2))
    model = sm.GLM(
        targets, sm.add_constant(logit(prob)), sm.families.Binomial(), freq_weights=weights
    )
    fitted = Platt.fit(*sample)
    assert (fitted.intercept, fitted.slope) == pytest.approx(model.fit().params, abs=1e-6)
    assert fitted.slope == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize(
    ("prob", "won", "expected"),
    [
        ([0.2, 0.8], [0, 1], [1 / 3, 2 / 3]),
        ([0, 1], [1, 0], [2 / 3, 1 / 3]),
        ([0.3] * 3, [1] * 3, [0.8] * 3),
    ],
)
def test_platt_fits_the_smoothed_targets_on_degenerate_data(prob, won, expected):
    assert Platt.fit(prob, won)(prob) == pytest.approx(expected, abs=1e-4)


def test_isotonic_matches_scikit_learn(sample):
    prob, won, weights = sample[0].round(2), *sample[1:]
    reference = IsotonicRegression(y_min=0.001, y_max=0.999, out_of_bounds="clip")
    grid = np.linspace(0, 1, 333)
    expected = reference.fit(prob, won, weights).predict(grid)
    np.testing.assert_allclose(Isotonic.fit(prob, won, weights)(grid), expected)


@pytest.mark.parametrize("method", [Platt, Isotonic])
def test_deserialized_calibrator_lowers_held_out_log_loss(sample, method):
    prob, won, _ = sample
    stored = json.dumps(dataclasses.asdict(method.fit(prob[:3000], won[:3000])))
    restored = method(**json.loads(stored))
    recalibrated = np.concatenate([restored(batch) for batch in np.split(prob[3000:], 10)])
    assert log_loss(recalibrated, won[3000:]) < log_loss(prob[3000:], won[3000:])


def test_walk_forward_uses_no_result_before_known_at(sample):
    prob, won, _ = sample
    made_at = np.arange(5000)
    flipped = np.where(made_at >= 2000, ~won, won)
    baseline, perturbed = (
        walk_forward(Platt.fit, prob, y, made_at, made_at + 500) for y in (won, flipped)
    )
    assert (baseline[:750] == prob[:750]).all()
    assert (baseline[:2750] == perturbed[:2750]).all()
    assert (baseline[2750:] != perturbed[2750:]).all()


def test_clustered_mean_matches_statsmodels(sample):
    values, _, weights = sample
    clusters = (values * 20).astype(int) + np.arange(5000) % 7
    reference = sm.WLS(values, np.ones(5000), weights).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    actual = clustered_mean(values, clusters, weights)
    assert (actual.mean, actual.se) == pytest.approx((reference.params[0], reference.bse[0]))
    assert actual.interval(0.9) == pytest.approx(reference.conf_int(0.1)[0])


def test_single_cluster_gives_an_unbounded_interval():
    assert clustered_mean([1, 1.1], ["a", "a"]).interval() == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: brier([22], [1]), "prob must be from 0 to 1, not 22"),
        (lambda: brier([0.5], [1, 0]), "won has 2"),
        (lambda: log_loss([], []), "at least one"),
        (lambda: reliability_table([0.5], [1], bins=0), "bins"),
        (lambda: reliability_table([0.5], [1], bins=[0, 0.6, 0.4, 1]), "bins"),
        (lambda: clustered_mean([1, 2], ["a"]), "clusters has 1"),
        (lambda: walk_forward(Platt.fit, [0.5], [1], [2], [1]), "known_at"),
    ],
)
def test_invalid_input_error_names_the_argument(call, message):
    with pytest.raises(InvalidInput, match=message):
        call()
