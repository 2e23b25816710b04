"""Derives quotes and trade prices from true probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from probbot.history.arrays import Mask
from probbot.history.simulate.scenario import Scenario
from probbot.history.simulate.schedule import FloatArray, IntArray
from probbot.history.units import DAY

_MIN_UNROUNDED_PRICE = 0.001


@dataclass(frozen=True)
class QuotedTrades:
    """For each trade: the best quotes, the taker's side and the execution price."""

    bid: FloatArray
    ask: FloatArray
    buys_yes: Mask
    price: FloatArray


def compute_midpoints(
    scenario: Scenario, true_probability: FloatArray, category: IntArray, ts: IntArray
) -> FloatArray:
    """Return `true_probability`, distorted by `scenario.edge` or `slope` where they apply."""
    if scenario.edge:
        # The root of ask + rate × ask × (1 − ask) = cost, in a form that allows a rate of 0.
        rate, cost = scenario.fee_rate or 0, true_probability - scenario.edge
        ask = 2 * cost / (1 + rate + np.sqrt((1 + rate) ** 2 - 4 * rate * cost))
        biased_midpoint = ask - scenario.spread / 2
    elif scenario.slope != 1:
        biased_midpoint = expit(logit(true_probability) / scenario.slope)
    else:
        return true_probability
    is_biased = np.ones(len(true_probability), bool)
    if scenario.biased_categories is not None:
        is_biased &= category < scenario.biased_categories
    if scenario.bias_ends is not None:
        is_biased &= ts < scenario.bias_ends * DAY
    return np.where(is_biased, biased_midpoint, true_probability)


def is_within_price_limits(scenario: Scenario, midpoint: FloatArray) -> Mask:
    """Return whether each midpoint rounds to a tradable price."""
    min_price, max_price = _compute_price_limits(scenario)
    rounded = _round_to_tick(scenario, midpoint)
    return (min_price <= rounded) & (rounded <= max_price)


def quote_trades(scenario: Scenario, midpoint: FloatArray, buys_yes: Mask) -> QuotedTrades:
    """Center the spread on each midpoint. A taker who faces an empty side takes the other."""
    min_price, max_price = _compute_price_limits(scenario)
    bid = np.minimum(_round_to_tick(scenario, midpoint - scenario.spread / 2), max_price)
    ask = np.maximum(_round_to_tick(scenario, midpoint + scenario.spread / 2), min_price)
    # A bid of 0 and an ask of 1 denote an empty side.
    bid[bid < min_price], ask[ask > max_price] = 0, 1
    if scenario.spread or scenario.quotes:
        buys_yes = (buys_yes | (bid == 0)) & (ask < 1)
    price = np.clip(np.where(buys_yes, ask, bid), min_price, max_price)
    return QuotedTrades(bid, ask, buys_yes, price)


def _compute_price_limits(scenario: Scenario) -> tuple[float, FloatArray]:
    min_price = scenario.tick or _MIN_UNROUNDED_PRICE
    return min_price, _round_to_tick(scenario, np.array(1 - min_price))


def _round_to_tick(scenario: Scenario, price: FloatArray) -> FloatArray:
    if not scenario.tick:
        return price
    # Dividing gives the float that "0.07" parses to; multiplying by the tick does not.
    ticks_per_dollar = round(1 / scenario.tick)
    return np.rint(price * ticks_per_dollar) / ticks_per_dollar
