import pytest

from probbot.report.bankroll import simulate_bankroll
from probbot.schema.rows import DAY
from probbot.settings.money import MoneySettings
from tests.trading.rows import START, make_settled_fills


def run_simulation(fills, days=73.05):
    return simulate_bankroll(fills, START, START + round(days * DAY), MoneySettings())


def test_win_pays_the_odds_after_fees_and_loss_costs_the_stake():
    bankroll = run_simulation(make_settled_fills([True, False], [1, 2], stake=0.02, fee=0.10))
    assert bankroll["values"][:4] == pytest.approx([1, 1.02, 1, 1])
    assert bankroll["max_drawdown"] == pytest.approx(0.02 / 1.02)
    assert bankroll["capacity"] == pytest.approx(2 * 50 / 73.05)


def test_return_is_annualised_only_for_30_days_or_more():
    fills = make_settled_fills([True], 1, stake=0.02)
    assert run_simulation(fills)["annual_return"] == pytest.approx(5 * 0.03)
    assert run_simulation(fills, days=10)["annual_return"] is None


def test_exposure_never_exceeds_the_total_cap():
    assert run_simulation(make_settled_fills([False] * 60, 1, stake=0.02))[
        "total_return"
    ] == pytest.approx(-0.5)


def test_settlement_releases_the_cap_and_losses_reduce_later_stakes():
    bankroll = run_simulation(make_settled_fills([False] * 60, range(1, 61), stake=0.02))
    assert bankroll["values"][-1] == pytest.approx(0.98**60)


def test_stake_is_scaled_by_the_filled_fraction_of_its_order():
    bankroll = run_simulation(make_settled_fills([False], 1, stake=0.02, contracts=25))
    assert bankroll["total_return"] == pytest.approx(-0.005)


def test_curve_is_empty_without_stakes():
    bankroll = run_simulation(make_settled_fills([True], 1))
    assert (bankroll["values"], bankroll["capacity"]) == ([], 0)
    assert bankroll["paper_capacity"] > 0
