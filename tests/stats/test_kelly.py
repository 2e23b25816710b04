import numpy as np
import pytest
from scipy import optimize, stats

from probbot import Beta, bayesian_kelly, kelly


@pytest.mark.parametrize(("prob", "price"), [(0.6, 0.5), (0.3, 0.1), (0.97, 0.95), (0.4, 0.5)])
def test_kelly_maximizes_expected_log_growth(prob, price):
    def compute_negative_log_growth(stake):
        return -prob * np.log(1 - stake + stake / price) - (1 - prob) * np.log(1 - stake)

    optimum = optimize.minimize_scalar(
        compute_negative_log_growth, bounds=(0, 0.999), method="bounded"
    )
    assert kelly(prob, price) == pytest.approx(optimum.x, abs=1e-4)


def test_stake_is_reduced_by_haircut_fee_and_fraction():
    bet = bayesian_kelly(Beta(120, 80), price=0.48, fee=0.02, fraction=0.5)
    assert bet.stake == pytest.approx(0.2 * (1 - stats.beta(120, 80).std() / 0.1) * 0.5)


def test_yes_and_no_stakes_are_symmetric():
    bet = bayesian_kelly(Beta([120, 80], [80, 120]), price=[0.45, 0.55], fee=0.01)
    assert bet.side.tolist() == ["yes", "no"]
    assert bet.stake[0] == pytest.approx(bet.stake[1])
    assert bet.stake[0] > 0


def test_stake_is_zero_when_sd_or_fee_exceeds_the_edge():
    assert bayesian_kelly(Beta(6, 4), 0.5).stake == 0
    assert bayesian_kelly(Beta(9999, 1), 0.99, fee=0.02).stake == 0
