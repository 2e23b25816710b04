import functools

import numpy as np
import pytest

from probbot.schema.rows import DAY, MAKE, NO, YES
from tests.trading.rows import (
    START,
    learn_daily,
    make_record,
    make_settled_fills,
    make_signal,
    make_trade,
    simulate_fill,
)

EMPTY_RECORD = make_record()


@functools.cache
def make_profitable_record(**money):
    """Return a shared, read-only record whose fills claimed and earned 0.10 per contract."""
    fills = make_settled_fills(np.arange(20_000) % 2 == 0, np.arange(20_000) // 500)
    return learn_daily(make_record(**money), fills)


def test_the_limit_is_the_highest_price_profitable_at_the_lower_bound_after_fees():
    assert make_signal(EMPTY_RECORD)["limit"] == 0.45
    order = make_signal(EMPTY_RECORD, make_trade(venue="kalshi", taker=YES))
    assert (order["limit"], order["fee"]) == (0.44, pytest.approx(0.0168))
    assert order["claimed"] == pytest.approx(0.50 - 0.40 - 0.0168)


def test_a_no_signal_uses_no_side_prices():
    order = make_signal(
        EMPTY_RECORD, make_trade(0.93, taker=NO), 1 - 0.93, (0.875, 0.89, 0.905), side=NO
    )
    assert (order["limit"], order["claimed"]) == (0.09, pytest.approx(0.04))
    assert simulate_fill(EMPTY_RECORD, order, make_trade(0.93, 5, taker=NO))["price"] == 0.07


def test_the_limit_reaches_the_cost_unless_that_loses_at_the_mean():
    kalshi = make_trade(venue="kalshi", taker=YES)
    assert make_signal(EMPTY_RECORD, kalshi, interval=(0.41, 0.45, 0.49))["limit"] == 0.40
    assert make_signal(EMPTY_RECORD, kalshi, interval=(0.41, 0.412, 0.414))["limit"] == 0.39


def test_the_limit_is_on_the_tick_grid():
    assert (
        make_signal(EMPTY_RECORD, make_trade(taker=YES, tick=0.001), interval=(0.4567, 0.5, 0.55))[
            "limit"
        ]
        == 0.456
    )


def test_an_off_grid_ask_can_be_the_limit():
    order = make_signal(
        EMPTY_RECORD, make_trade(0.4021, ask=0.4021), 0.4021, (0.4075, 0.408, 0.409)
    )
    assert order["limit"] == 0.4021


def test_a_price_without_quote_or_taker_adds_the_half_spread_to_claim_and_fill():
    order = make_signal(EMPTY_RECORD, make_trade())
    assert order["claimed"] == pytest.approx(0.09)
    assert simulate_fill(EMPTY_RECORD, order, make_trade(0.42, 5))["price"] == 0.43
    assert simulate_fill(EMPTY_RECORD, order, make_trade(0.45, 5)) is None


@pytest.mark.parametrize(
    ("delay", "fills"), [(0, False), (1.9, False), (2, True), (86400, True), (86401, False)]
)
def test_an_order_fills_only_between_its_latency_and_its_expiry(delay, fills):
    assert (
        simulate_fill(EMPTY_RECORD, make_signal(EMPTY_RECORD), make_trade(delay=delay, taker=YES))
        is not None
    ) == fills


def test_nothing_fills_at_the_time_of_the_signal_even_with_no_latency():
    record = make_record(latency=0)
    assert simulate_fill(record, make_signal(record), make_trade(taker=YES)) is None


@pytest.mark.parametrize(
    ("later_trade", "price"),
    [
        ({"price": 0.45, "taker": YES}, 0.45),
        ({"price": 0.46, "taker": YES}, None),
        ({"price": 0.30, "taker": NO}, None),
        ({"price": 0.30, "taker": NO, "ask": 0.42}, 0.42),
        ({"price": 0.30, "taker": YES, "ask": 0.46}, None),
        ({"price": 0.30, "taker": YES, "ask": 1.0}, None),
        ({"price": 0.30, "ask": 0.31, "ask_size": 0}, None),
    ],
)
def test_a_taker_pays_the_quote_or_a_print_on_its_side_within_the_limit(later_trade, price):
    fill = simulate_fill(
        EMPTY_RECORD, make_signal(EMPTY_RECORD), make_trade(delay=5, **later_trade)
    )
    assert (None if fill is None else fill["price"]) == price


def test_a_no_order_does_not_fill_without_a_bid():
    order = make_signal(EMPTY_RECORD, make_trade(0.60, taker=NO), side=NO)
    assert simulate_fill(EMPTY_RECORD, order, make_trade(0.60, 5, bid=0.0, ask=0.60)) is None
    assert (
        simulate_fill(EMPTY_RECORD, order, make_trade(0.60, 5, bid=0.58, ask=0.60))["price"] == 0.42
    )


def test_a_maker_fills_at_its_own_price_and_only_when_traded_through():
    order = make_signal(EMPTY_RECORD, make_trade(taker=NO), role=MAKE)
    assert order["limit"] == 0.40
    assert simulate_fill(EMPTY_RECORD, order, make_trade(0.40, 5, taker=NO)) is None
    assert simulate_fill(EMPTY_RECORD, order, make_trade(0.35, 5, taker=NO))["price"] == 0.40


def test_a_fill_is_capped_at_the_available_size_and_pays_the_fee_for_that_size():
    order = make_signal(EMPTY_RECORD)
    small = simulate_fill(EMPTY_RECORD, order, make_trade(0.33, 5, "kalshi", taker=YES, size=7))
    assert (small["contracts"], small["fee"] * 7) == (7, pytest.approx(0.1084))
    assert (
        simulate_fill(EMPTY_RECORD, order, make_trade(delay=5, taker=YES, size=5000))["contracts"]
        == 100
    )
    assert (
        simulate_fill(EMPTY_RECORD, order, make_trade(delay=5, ask=0.4, ask_size=30, size=5))[
            "contracts"
        ]
        == 30
    )


def test_an_empty_record_gives_zero_expected_profit_and_stake():
    order = make_signal(EMPTY_RECORD)
    assert (order["expected"], order["stake"]) == (0, 0)


def test_a_stake_is_fractional_kelly_on_the_lower_bound_of_the_profit():
    uncautious = make_signal(make_profitable_record(event_cap=1, caution=0))
    assert uncautious["stake"] == pytest.approx(0.25 * 0.10 / 0.60, rel=0.02)
    assert (
        0.8 * uncautious["stake"]
        < make_signal(make_profitable_record(event_cap=1))["stake"]
        < 0.95 * uncautious["stake"]
    )


def test_a_stake_is_limited_by_the_event_cap_and_max_stake():
    record = make_profitable_record()
    assert [
        make_signal(record, max_stake=max_stake)["stake"] for max_stake in (1.0, 0.005, 0.0)
    ] == [0.02, 0.005, 0]


def test_a_wide_interval_is_never_staked():
    assert make_signal(make_profitable_record(), interval=(0.41, 0.50, 0.60))["stake"] > 0
    assert make_signal(make_profitable_record(), interval=(0.41, 0.50, 0.62))["stake"] == 0


def test_a_stake_requires_an_annual_return_above_the_hurdle():
    stakes = [
        make_signal(make_profitable_record(), make_trade(taker=YES, closes_at=START + d * DAY))
        for d in (700, 1100)
    ]
    assert stakes[0]["stake"] > 0 == stakes[1]["stake"]


def test_a_price_above_the_limit_is_not_staked():
    order = make_signal(
        make_profitable_record(),
        make_trade(venue="kalshi", taker=YES),
        interval=(0.41, 0.412, 0.414),
    )
    assert order["stake"] == 0


def test_a_stake_below_one_contract_is_zero():
    assert (
        make_signal(make_profitable_record(bankroll=100))["stake"]
        > 0
        == make_signal(make_profitable_record(bankroll=10))["stake"]
    )
