import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss

from probbot.model.scores import RunningScores
from probbot.settings.model import ModelSettings
from tests.model.markets import (
    make_resolutions,
    make_trades,
    run_model,
    run_single_trade_markets,
    simulate_preset,
)


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    day, price, won = np.linspace(0, 30, 2000), rng.uniform(0.1, 0.6, 2000), rng.random(2000) < 0.5
    run = run_model(make_trades(day, price), make_resolutions(day + 0.1, won), half_life="none")
    scores = run.engine.model.scores.get_summary()
    for prefix, predicted in (("", run.priced["prob"]), ("price_", price)):
        assert scores[prefix + "brier"] == pytest.approx(brier_score_loss(won, predicted))
        assert scores[prefix + "log_loss"] == pytest.approx(log_loss(won, predicted))
    low = price < 0.2
    expected = {"mean": price[low].mean(), "rate": won[low].mean(), "n": low.sum()}
    assert scores["reliability"]["price"][0] == pytest.approx(expected)


def test_there_are_no_scores_without_trials():
    scores = RunningScores(ModelSettings()).get_summary()
    assert (scores["trials"], scores["brier"], scores["decayed"]) == (0, None, False)


@pytest.mark.parametrize("name", ["fair", "biased", "correlated", "overlapping"])
def test_stationary_markets_raise_no_drift_alarm(name):
    simulation = simulate_preset(name, days=120)
    assert not any(run_model(simulation.trades, simulation.resolutions).alarms)


@pytest.mark.parametrize(("before", "after"), [(0.45, 0.3), (0.3, 0.45)])
def test_a_bias_that_ends_or_begins_raises_the_drift_alarm(before, after):
    day = np.linspace(0, 100, 8000)
    alarms = run_single_trade_markets(day, 0.3, np.where(day < 70, before, after)).alarms
    assert not any(alarms[:14])
    assert any(alarms[14:])
