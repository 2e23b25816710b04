import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import ndtr

from probbot.report.profit import estimate_profit
from probbot.report.verdict import decide_verdict
from probbot.schema.rows import DAY
from probbot.settings.money import MoneySettings
from tests.trading.rows import START, make_settled_fills

MONEY = MoneySettings()
FILL_COUNT = 1200
DAYS = np.arange(FILL_COUNT) // 4


def estimate_total_profit(fills):
    return estimate_profit(fills, np.ones(len(fills), bool), MONEY)


def decide_answer(fills, signal_count=5000, event_count=5000):
    all_profit = estimate_total_profit(fills)
    tradeable_profit = estimate_total_profit(fills[fills["stake"] > 0])
    return decide_verdict(all_profit, tradeable_profit, signal_count, event_count, MONEY)["answer"]


def test_profit_is_net_of_fees_and_weighted_by_contracts():
    profit = estimate_total_profit(
        make_settled_fills([True, False], 0, fee=0.02, contracts=[30, 10], expected=[0.04, 0])
    )
    assert profit["dollars"] == pytest.approx(30 * 0.58 - 10 * 0.42)
    assert (profit["earned"], profit["expected"]) == pytest.approx((0.33, 0.03))
    assert (profit["low"], profit["enough"]) == (None, False)


def test_standard_error_matches_statsmodels_clustered_by_event():
    rng = np.random.default_rng(0)
    event, size = np.sort(rng.integers(1, 400, FILL_COUNT)), rng.integers(1, 100, FILL_COUNT)
    won = (rng.random(400) < 0.42)[event]
    reference = sm.WLS(won - 0.40, np.ones(FILL_COUNT), size).fit(
        cov_type="cluster", cov_kwds={"groups": event}
    )
    profit = estimate_total_profit(make_settled_fills(won, event, event=event, contracts=size))
    assert profit["earned"] == pytest.approx(reference.params[0])
    assert profit["se"] == pytest.approx(reference.bse[0], rel=0.02)


def sample_independent_fills(rng):
    return make_settled_fills(rng.random(FILL_COUNT) < 0.4, DAYS)


def sample_events_of_unequal_size(rng):
    event = np.sort(rng.choice(300, FILL_COUNT, p=rng.dirichlet(np.ones(300))))
    return make_settled_fills((rng.random(300) < 0.4)[event], event, event=1 + event)


def sample_twelve_daily_shocks(rng):
    day = np.arange(FILL_COUNT) // 100
    latent = 0.4**0.5 * rng.normal(size=12)[day] + 0.6**0.5 * rng.normal(size=FILL_COUNT)
    return make_settled_fills(ndtr(latent) < 0.4, day)


def sample_single_underlying(rng):
    walk, days_held = np.cumsum(rng.normal(size=400)), rng.integers(5, 20, FILL_COUNT)
    move = (walk[DAYS + 20] - walk[DAYS + 20 - days_held]) / days_held**0.5
    return make_settled_fills(
        ndtr(move) < 0.4, DAYS, cluster=7, ts=START + (DAYS - days_held) * DAY
    )


def sample_repeated_favourites(rng):
    event = np.arange(FILL_COUNT) // 15
    return make_settled_fills((rng.random(80) < 0.98)[event], event, event=1 + event, price=0.98)


def sample_longshots(rng):
    return make_settled_fills(rng.random(FILL_COUNT) < 0.01, DAYS, price=0.01)


@pytest.mark.parametrize(
    "sample_fair_fills",
    [
        sample_independent_fills,
        sample_events_of_unequal_size,
        sample_twelve_daily_shocks,
        sample_single_underlying,
        sample_repeated_favourites,
        sample_longshots,
    ],
)
def test_false_positive_rate_on_fair_fills_is_at_most_four_percent(sample_fair_fills):
    rng = np.random.default_rng(1)
    profits = [estimate_total_profit(sample_fair_fills(rng)) for _ in range(1000)]
    assert np.mean([profit["enough"] for profit in profits]) > 0.9
    assert np.mean([profit["low"] > 0 for profit in profits]) <= 0.04


@pytest.mark.parametrize(
    ("win_rate", "fill_count", "expected"),
    [
        (0.50, 2000, "edge"),
        (0.35, 2000, "no edge"),
        (0.402, 20_000, "no edge"),
        (0.42, 200, "too little data"),
        (0.90, 40, "too little data"),
    ],
)
def test_verdict_follows_the_confidence_interval(win_rate, fill_count, expected):
    won = np.diff(np.floor(np.arange(fill_count + 1) * win_rate)) > 0
    assert decide_answer(make_settled_fills(won, np.arange(fill_count) // 2)) == expected


def test_edge_in_the_tradeable_subset_is_sufficient():
    is_staked = np.arange(4000) % 4 == 0
    won = np.random.default_rng(0).random(4000) < np.where(is_staked, 0.5, 0.33)
    assert decide_answer(make_settled_fills(won, np.arange(4000) // 10)) == "no edge"
    assert (
        decide_answer(make_settled_fills(won, np.arange(4000) // 10, stake=0.01 * is_staked))
        == "edge"
    )


def test_lack_of_signals_is_no_edge_only_after_many_events():
    assert decide_answer(make_settled_fills([], 0), signal_count=0, event_count=5000) == "no edge"
    assert (
        decide_answer(make_settled_fills([], 0), signal_count=0, event_count=100)
        == "too little data"
    )
    assert (
        decide_answer(make_settled_fills([], 0), signal_count=900, event_count=5000)
        == "too little data"
    )
