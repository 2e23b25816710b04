"""Kelly stakes for a binary contract, which pays 1 or 0."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from probbot.stats import checks
from probbot.stats.beta import Beta
from probbot.stats.checks import Numbers, unwrap_scalar


class Bet(NamedTuple):
    """The side with a non-negative edge before fees, and its stake as a fraction of bankroll."""

    side: Numbers
    """"yes" or "no"."""
    kelly: Numbers
    haircut: Numbers
    stake: Numbers


def kelly(prob: ArrayLike, price: ArrayLike) -> Numbers:
    """Return the fraction of bankroll that maximizes expected log growth; 0 if prob ≤ price.

    For the NO side, pass `1 - prob` and `1 - price`.

    >>> round(kelly(0.6, 0.5), 4)
    0.2
    """
    p, cost = (
        checks.require_probability("prob", prob),
        checks.require_open_probability("price", price),
    )
    return unwrap_scalar(np.maximum(p - cost, 0) / (1 - cost))


def haircut(edge: ArrayLike, sd: ArrayLike) -> Numbers:
    """Return the stake multiplier max(0, 1 − sd / edge), or 0 unless `edge` is positive.

    >>> haircut([0.08, 0.01, -0.08], sd=0.02)
    array([0.75, 0.  , 0.  ])
    """
    edge, sd = checks.require_finite("edge", edge), checks.require_non_negative("sd", sd)
    return unwrap_scalar(np.maximum(edge - sd, 0) / np.where(edge > 0, edge, 1))


def bayesian_kelly(
    posterior: Beta, price: ArrayLike, fee: ArrayLike = 0, fraction: ArrayLike = 1
) -> Bet:
    """Return the Kelly stake at the posterior mean, times the haircut, times `fraction`.

    `price` is that of YES, and `fee` is paid per contract on either side.

    >>> from probbot.stats.priors import backtest_prior
    >>> record = backtest_prior(550, 1000).update(wins=14, trials=30)
    >>> bet = bayesian_kelly(record, price=0.40)
    >>> bet.side, round(bet.kelly, 3), round(bet.stake, 3)
    ('yes', 0.167, 0.05)
    """
    yes_price = checks.require_open_probability("price", price)
    is_yes = posterior.mean >= yes_price
    prob = np.where(is_yes, posterior.mean, 1 - posterior.mean)
    cost = np.where(is_yes, yes_price, 1 - yes_price) + checks.require_probability("fee", fee)
    full_kelly = np.where(cost < 1, kelly(prob, np.where(cost < 1, cost, 0.5)), 0)
    multiplier = haircut(prob - cost, posterior.sd)
    stake = full_kelly * multiplier * checks.require_probability("fraction", fraction)
    return Bet(
        unwrap_scalar(np.where(is_yes, "yes", "no")),
        unwrap_scalar(full_kelly),
        multiplier,
        unwrap_scalar(stake),
    )
