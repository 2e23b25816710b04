import math

import pytest
from pydantic import ValidationError

from probbot.runtime.hashing import hash_text
from probbot.schema.rows import MAKE, TAKE
from probbot.settings.money import MoneySettings
from probbot.trading.fees import build_schedule_rows, compute_fee, find_schedule


def compute_total_fee(venue, contracts, price, fee_rate=math.nan, role=TAKE, **fees):
    schedules = build_schedule_rows(MoneySettings.model_validate({"fees": fees}).fees)
    schedule = schedules[find_schedule(schedules, hash_text(venue))]
    return round(contracts * compute_fee(schedule, fee_rate, role, price, float(contracts)), 8)


def test_kalshi_rounds_its_fee_up_to_a_hundredth_of_a_cent():
    assert compute_total_fee("kalshi", 100, 0.50) == 1.75
    assert compute_total_fee("kalshi", 7, 0.33) == 0.1084


def test_a_broker_rounds_the_whole_payment_up_to_a_cent():
    assert compute_total_fee("kalshi", 100, 0.50, kalshi={"cash_step": 0.01}) == 1.75
    assert compute_total_fee("kalshi", 7, 0.33, kalshi={"cash_step": 0.01}) == 0.11
    assert compute_total_fee("kalshi", 1, 0.055, kalshi={"cash_step": 0.01}) == 0.005


def test_polymarket_rounds_its_fee_down_to_five_decimals():
    assert compute_total_fee("polymarket", 100, 0.25, fee_rate=0.01) == 0.1875
    assert compute_total_fee("polymarket", 5, 0.31) == 0.05347


def test_a_trade_fee_rate_overrides_the_venue_rate_even_when_zero():
    assert compute_total_fee("kalshi", 100, 0.50, fee_rate=0.035) == 0.875
    assert compute_total_fee("kalshi", 100, 0.50, fee_rate=0.0) == 0
    assert compute_total_fee("kalshi", 100, 0.50, fee_rate=0.0, kalshi={"fixed_rate": True}) == 1.75


def test_makers_pay_their_share():
    assert compute_total_fee("kalshi", 100, 0.50, role=MAKE) == 0.4375
    assert compute_total_fee("polymarket", 100, 0.50, role=MAKE) == 0


def test_an_unlisted_venue_has_no_fee_unless_the_trade_or_settings_give_one():
    assert compute_total_fee("bet365", 100, 0.50) == 0
    assert compute_total_fee("bet365", 100, 0.50, fee_rate=0.02) == 0.5
    assert compute_total_fee("", 100, 0.50, other={"flat": 0.01}) == 1


def test_a_custom_schedule_sums_its_three_terms_and_keeps_other_venues():
    schedule = {"rate": 0.16, "exponent": 2, "flat": 0.01, "of_price": 0.04}
    assert compute_total_fee("mybook", 100, 0.50, MyBook=schedule) == 1 + 1 + 2
    assert compute_total_fee("Kalshi", 100, 0.50, MyBook=schedule) == 1.75


@pytest.mark.parametrize("schedule", [{"rate": 7}, {"rte": 0.07}, {"rounding": "near"}, 0.07])
def test_an_invalid_schedule_is_rejected(schedule):
    with pytest.raises(ValidationError):
        compute_total_fee("kalshi", 1, 0.5, kalshi=schedule)
