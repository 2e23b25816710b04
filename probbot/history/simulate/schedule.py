"""Samples events, markets and trade times, independently of all outcomes.

Times are microseconds after `Scenario.start`.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from probbot.history.arrays import Mask
from probbot.history.simulate.scenario import Scenario
from probbot.history.units import DAY, HOUR

_DAILY_CLOSE = 18 * HOUR
"""The UTC time of day at which events that are correlated by closing day close."""

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]


@dataclass(frozen=True)
class EventSchedule:
    """Parallel arrays with one element per event."""

    opens_at: IntArray
    closes_at: IntArray
    expires_at: IntArray
    """When the outcome is determined, unless the event settles early."""
    can_settle_early: Mask
    category: IntArray
    correlation_group: IntArray
    """The underlying or the closing day. Events in one group share a common factor."""
    market_count: IntArray
    first_market: IntArray
    """The index of the event's first market. An event's markets are contiguous."""


@dataclass(frozen=True)
class MarketBrackets:
    """Parallel arrays with one element per market.

    A market resolves YES if its event's final value, a standard normal, is in (lower, upper].
    """

    event_index: IntArray
    lower: FloatArray
    upper: FloatArray


@dataclass(frozen=True)
class CandidateTrades:
    """Parallel arrays with one element per trade, ordered by event and then by time."""

    event_index: IntArray
    market_index: IntArray
    ts: IntArray
    buys_yes: Mask


def get_start_time(scenario: Scenario) -> int:
    """Return `scenario.start` in Unix microseconds."""
    return (scenario.start - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def sample_events(scenario: Scenario, rng: np.random.Generator) -> EventSchedule:
    """Open events by stratified sampling, at a constant or exponentially growing rate."""
    count = scenario.events
    span_fraction = (np.arange(count) + rng.random(count)) / count
    if scenario.growth != 1:
        # The inverse CDF of a density that is proportional to growth ** span_fraction.
        span_fraction = np.log1p(span_fraction * (scenario.growth - 1)) / np.log(scenario.growth)
    warm_up_days = scenario.life[1] * (1 + scenario.settles_after) if scenario.warm else 0
    opening_day = span_fraction * (scenario.days + warm_up_days) - warm_up_days
    opens_at = (opening_day * DAY).astype(np.int64)
    lifetime = (rng.uniform(*scenario.life, count) * DAY).astype(np.int64)
    correlation_group = rng.integers(max(scenario.underlyings, 1), size=count)
    if scenario.correlation and not scenario.underlyings:
        # Delay each event to close at `_DAILY_CLOSE`, so that a day's events overlap fully.
        shifted_close = get_start_time(scenario) + opens_at + lifetime - _DAILY_CLOSE
        opens_at += -shifted_close % DAY
        correlation_group = -(-shifted_close // DAY)
    can_settle_early = rng.random(count) < scenario.early
    settlement_delay = np.where(can_settle_early, 0, np.ceil(lifetime * scenario.settles_after))
    market_count = np.where(
        can_settle_early, 1, rng.integers(*scenario.siblings, size=count, endpoint=True)
    )
    return EventSchedule(
        opens_at=opens_at,
        closes_at=opens_at + lifetime,
        expires_at=opens_at + lifetime + settlement_delay.astype(np.int64),
        can_settle_early=can_settle_early,
        category=rng.integers(scenario.categories, size=count),
        correlation_group=correlation_group,
        market_count=market_count,
        first_market=np.cumsum(market_count) - market_count,
    )


def sample_markets(events: EventSchedule, rng: np.random.Generator) -> MarketBrackets:
    """Partition the real line into brackets whose probabilities are Dirichlet(2, ..., 2).

    An event with one market gets (strike, ∞) instead, with a probability from 3% to 97%.
    """
    event_index = np.repeat(np.arange(len(events.opens_at)), events.market_count)
    first, last = events.first_market, events.first_market + events.market_count - 1
    weight = rng.gamma(2, size=len(event_index))
    # A cumulative sum that restarts at each event's first market.
    cumulative_weight = np.cumsum(weight)
    cumulative_weight -= (cumulative_weight - weight)[first][event_index]
    upper = ndtri(cumulative_weight / cumulative_weight[last][event_index])
    lower = np.roll(upper, 1)
    strike = ndtri(rng.uniform(0.03, 0.97, len(first)))
    lower[first] = np.where(events.market_count > 1, -np.inf, strike)
    return MarketBrackets(event_index, lower, upper)


def sample_trades(
    scenario: Scenario, events: EventSchedule, rng: np.random.Generator
) -> CandidateTrades:
    """Allocate trades to events by log-normal weights, uniformly over each trading window."""
    window_start, window_end = np.maximum(events.opens_at, 0), events.closes_at
    if scenario.cut_off:
        window_end = np.minimum(window_end, round(scenario.days * DAY))
    window = np.maximum(window_end - window_start - 1, 0)
    lifetime = events.closes_at - events.opens_at
    activity = rng.lognormal(0, scenario.tail, len(window)) * window / lifetime
    active_events = np.flatnonzero(activity)
    trade_counts = (
        rng.multinomial(scenario.candidate_trade_count, activity[active_events] / activity.sum())
        if active_events.size
        else 0
    )
    event_index = np.repeat(active_events, trade_counts)
    count = len(event_index)
    # Adding the event index makes one global sort order the uniform variates within each event.
    window_fraction = np.sort(event_index + rng.random(count)) - event_index
    ts = window_start[event_index] + (window_fraction * window[event_index]).astype(np.int64)
    market_index = events.first_market[event_index] + rng.integers(events.market_count[event_index])
    buys_yes = rng.random(count) < 0.5
    if scenario.ties:
        # A tied trade copies the last untied trade of its event.
        is_untied = (rng.random(count) >= scenario.ties) | (np.diff(event_index, prepend=-1) > 0)
        last_untied = np.maximum.accumulate(np.arange(count) * is_untied)
        ts, market_index = ts[last_untied], market_index[last_untied]
        buys_yes = buys_yes[last_untied]
    return CandidateTrades(event_index, market_index, ts, buys_yes)
