"""Samples each market's outcome, and computes the exact probability of YES at each trade.

Each event has a Brownian motion W, scaled so that W(0) = 0 at its opening and W(1) ~ N(0, 1) at
its expiry. Increments are independent of the past, so for a bracket (lower, upper]

    P(YES at time t) = Φ((W(t) − lower) / √(1 − t)) − Φ((W(t) − upper) / √(1 − t)).

An event that can settle early instead occurs with a constant hazard h, which is memoryless:

    P(YES at time t) = 1 − exp(−h (1 − t)).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from probbot.history.arrays import Mask
from probbot.history.simulate.schedule import (
    CandidateTrades,
    EventSchedule,
    FloatArray,
    IntArray,
    MarketBrackets,
)


@dataclass(frozen=True)
class Outcomes:
    """The ground truth of a simulation."""

    true_probability: FloatArray
    """One element per candidate trade."""
    won: Mask
    """One element per market."""
    settles_at: IntArray
    """One element per event."""


def sample_outcomes(
    events: EventSchedule,
    markets: MarketBrackets,
    trades: CandidateTrades,
    correlation: float,
    rng: np.random.Generator,
) -> Outcomes:
    """`correlation` is the fraction of W's variance that comes from the group's common factor."""
    duration = events.expires_at - events.opens_at
    value_at_trade, final_value = _sample_event_paths(events, trades, correlation, rng)
    time_to_expiry = events.expires_at[trades.event_index] - trades.ts
    remaining_fraction = time_to_expiry / duration[trades.event_index]
    remaining_std = np.sqrt(remaining_fraction)
    probability = ndtr((value_at_trade - markets.lower[trades.market_index]) / remaining_std)
    probability -= ndtr((value_at_trade - markets.upper[trades.market_index]) / remaining_std)
    market_value = final_value[markets.event_index]
    won = (markets.lower < market_value) & (market_value <= markets.upper)

    settles_at = events.expires_at.copy()
    if (is_early := events.can_settle_early).any():
        early_markets = events.first_market[is_early]
        # This hazard preserves the opening probability: 1 − exp(−h) = 1 − Φ(lower).
        hazard = -log_ndtr(markets.lower)
        arrival_fraction = rng.exponential(size=len(early_markets)) / hazard[early_markets]
        won[early_markets] = arrival_fraction < 1
        elapsed = np.ceil(np.minimum(arrival_fraction, 1) * duration[is_early]).astype(np.int64)
        settles_at[is_early] = events.opens_at[is_early] + elapsed
        early_trades = is_early[trades.event_index]
        trade_hazard = hazard[trades.market_index[early_trades]]
        probability[early_trades] = -np.expm1(-trade_hazard * remaining_fraction[early_trades])
    return Outcomes(np.clip(probability, 0, 1), won, settles_at)


def _sample_event_paths(
    events: EventSchedule, trades: CandidateTrades, correlation: float, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return W at each trade, and W at each event's expiry."""
    # `times` has one segment per event: its opening, its trades, and its expiry.
    segment_lengths = np.bincount(trades.event_index, minlength=len(events.opens_at)) + 2
    expiry_indices = np.cumsum(segment_lengths) - 1
    opening_indices = expiry_indices - segment_lengths + 1
    trade_indices = np.arange(len(trades.ts)) + 2 * trades.event_index + 1
    times = np.empty(expiry_indices[-1] + 1, np.int64)
    times[opening_indices] = events.opens_at
    times[trade_indices] = trades.ts
    times[expiry_indices] = events.expires_at

    path = np.sqrt(1 - correlation) * _sample_brownian_motion(times, rng)
    if correlation:
        order = np.lexsort((times, np.repeat(events.correlation_group, segment_lengths)))
        path[order] += np.sqrt(correlation) * _sample_brownian_motion(times[order], rng)
    opening_value, scale = path[opening_indices], np.sqrt(events.expires_at - events.opens_at)
    return (
        (path[trade_indices] - opening_value[trades.event_index]) / scale[trades.event_index],
        (path[expiry_indices] - opening_value) / scale,
    )


def _sample_brownian_motion(times: IntArray, rng: np.random.Generator) -> FloatArray:
    """Sample concatenated paths. Only differences within an ascending run of `times` are valid."""
    time_steps = np.maximum(np.diff(times, prepend=times[0]), 0)
    return np.cumsum(rng.standard_normal(len(times)) * np.sqrt(time_steps))
