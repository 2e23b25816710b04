"""A signal's paper order: its limit, expected profit and stake, and the fill model.

Prices in this module are those of the signal's side.
"""

import numpy as np

from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.schema.rows import DAY, TAKE, YES
from probbot.trading.fees import compute_fee, find_schedule, round_down
from probbot.trading.order_context import (
    ALL_CATEGORIES,
    OrderContext,
    find_posterior,
    make_segment_key,
)

_YEAR = 365.25 * DAY
_PRICE_TOLERANCE = 1e-9
_MIN_STAKE = 1e-6

_make_segment_key = compile_kernel(make_segment_key)


@compile_kernel
def prepare_order(
    context: OrderContext, signal: Row, trade: Row, cost: float, max_stake: float
) -> None:
    """Set `limit`, `fee`, `claimed`, `expected` and `stake` in a new `signal`.

    `cost` is the currently available price, and `max_stake` is what the caps still allow.
    """
    settings = context.settings[0]
    schedule = context.schedules[find_schedule(context.schedules, trade.venue)]
    prob, low, high = signal.prob, signal.low, signal.high
    if signal.side != YES:
        prob, low, high = 1 - prob, 1 - high, 1 - low
    if signal.role == TAKE and np.isnan(_get_ask(trade, signal.side)) and not trade.taker:
        cost += settings.half_spread
    cost = min(_round_price(cost), 1.0)

    signal.limit = _compute_limit(settings, schedule, trade, signal.role, cost, low, prob)
    price = min(cost, signal.limit)
    signal.fee = compute_fee(schedule, trade.fee_rate, signal.role, price, settings.order_size)
    total_cost = price + signal.fee
    signal.claimed = prob - total_cost
    signal.expected = signal.stake = 0.0

    posteriors = context.profit_posteriors
    index = find_posterior(posteriors, _make_segment_key(signal.category, signal.role))
    if index < 0:
        index = find_posterior(posteriors, _make_segment_key(ALL_CATEGORIES, signal.role))
    if index < 0:
        return
    posterior = posteriors[index]
    expected = posterior.intercept + posterior.slope * signal.claimed
    signal.expected = min(max(expected, -total_cost), high - total_cost)

    is_within_limit = signal.role != TAKE or cost <= signal.limit + _PRICE_TOLERANCE
    years_to_close = max(trade.closes_at - trade.ts, 0) / _YEAR
    exceeds_hurdle = signal.expected > total_cost * settings.hurdle * years_to_close
    is_narrow = high - low < settings.max_width
    if posterior.allows_stake and is_within_limit and exceeds_hurdle and is_narrow:
        signal.stake = _compute_stake(settings, posterior, signal, total_cost, max_stake)


@compile_inline
def try_fill(context: OrderContext, signal: Row, trade: Row, fill: Row) -> bool:
    """Return whether `trade` fills the order; if so, set the price, fee and size in `fill`."""
    settings = context.settings[0]
    elapsed = trade.ts - signal.ts
    if elapsed <= 0 or elapsed < settings.latency or elapsed > settings.order_expiry:
        return False
    price = trade.print_price if signal.side == YES else 1 - trade.print_price
    size = trade.size
    ask = _get_ask(trade, signal.side)
    if signal.role != TAKE:
        # Other orders may be ahead in the queue at the limit, so the print must be through it.
        if price > signal.limit - _PRICE_TOLERANCE:
            return False
        price = signal.limit
    elif not np.isnan(ask):
        price = ask
        quoted_size = trade.ask_size if signal.side == YES else trade.bid_size
        size = size if np.isnan(quoted_size) else quoted_size
    elif not trade.taker:
        price += settings.half_spread
    elif trade.taker != signal.side:
        return False
    if price > signal.limit + _PRICE_TOLERANCE or size <= 0:
        return False
    fill.price = min(_round_price(price), signal.limit)
    fill.contracts = settings.order_size if np.isnan(size) else min(size, settings.order_size)
    schedule = context.schedules[find_schedule(context.schedules, trade.venue)]
    fill.fee = compute_fee(schedule, trade.fee_rate, signal.role, fill.price, fill.contracts)
    return True


@compile_kernel
def _compute_limit(
    settings: Row, schedule: Row, trade: Row, role: int, cost: float, low: float, prob: float
) -> float:
    """Return the limit price: for a taker the highest that profits at `low`, for a maker `cost`.

    The limit is at least `cost`, unless that has an expected loss at the posterior mean `prob`.
    """
    tick: float = trade.tick
    break_even = _find_max_price(settings, schedule, trade, role, prob)
    if role == TAKE:
        target = max(
            _find_max_price(settings, schedule, trade, role, low), -round_down(-cost, tick)
        )
    else:
        target = round_down(cost, tick)
    limit = min(target, break_even)
    # An available price can be off the tick grid, as a bookmaker's odds are.
    if limit < cost < prob - compute_fee(schedule, trade.fee_rate, role, cost, settings.order_size):
        limit = cost
    return _round_price(max(limit, min(tick, cost)))


@compile_kernel
def _find_max_price(settings: Row, schedule: Row, trade: Row, role: int, value: float) -> float:
    """Return the highest price on the tick grid whose sum with its fee is below `value`, or 0."""
    low, high = 0, int(value / trade.tick) + 1
    while high - low > 1:
        middle = (low + high) // 2
        price = middle * trade.tick
        if price + compute_fee(schedule, trade.fee_rate, role, price, settings.order_size) < value:
            low = middle
        else:
            high = middle
    return low * trade.tick  # type: ignore[no-any-return]


@compile_kernel
def _compute_stake(
    settings: Row, posterior: Row, signal: Row, total_cost: float, max_stake: float
) -> float:
    """Return the fractional Kelly stake for the profit's lower bound, capped at the claim."""
    slope_terms = 2 * posterior.covariance + posterior.slope_variance * signal.claimed
    standard_deviation = np.sqrt(posterior.intercept_variance + slope_terms * signal.claimed)
    mean = posterior.intercept + posterior.slope * signal.claimed
    profit = min(mean - settings.caution * standard_deviation, signal.claimed)
    if profit <= 0:
        return 0.0
    stake: float = min(settings.kelly * profit / (1 - total_cost), settings.event_cap, max_stake)
    buys_a_contract = stake * settings.bankroll >= signal.limit + signal.fee
    return stake if stake >= _MIN_STAKE and buys_a_contract else 0.0


@compile_inline
def _get_ask(trade: Row, side: int) -> float:
    """Return the ask for `side`: 1 if it has no offers, NaN if `trade` has no such quote."""
    return trade.ask if side == YES else 1 - trade.bid  # type: ignore[no-any-return]


@compile_inline
def _round_price(price: float) -> float:
    """Round to 12 decimals, so that 1 − 0.93 equals 0.07."""
    return np.rint(price * 1e12) / 1e12  # type: ignore[no-any-return]
