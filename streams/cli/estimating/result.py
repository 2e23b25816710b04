"""The result of `probbot estimate`, as the values that --json prints."""

from dataclasses import dataclass, field
from typing import Any

from probbot.stats.beta import Beta
from probbot.stats.bot import summarize_posterior
from probbot.stats.intervals import wilson
from probbot.stats.kelly import bayesian_kelly

_PRICE_FIELDS = (
    "price",
    "edge",
    "chance_above_price",
    "signal",
    "side",
    "kelly",
    "haircut",
    "stake",
)


@dataclass(frozen=True)
class Estimate:
    """A posterior, with the counts and the prior that it was computed from."""

    wins: float
    trials: float
    prior: Beta | None
    """None with --pool, where the prior is a mixture."""
    posterior: Beta
    bucket: str | None = None
    """The label of the selected bucket. None without --from."""
    path: list[dict[str, Any]] = field(default_factory=list)
    """The label and counts of each bucket from the root to the requested one."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DecisionOptions:
    """The parameters that turn a posterior into a credible interval, a signal and a stake."""

    level: float
    max_width: float
    price: float | None
    fee: float
    kelly_fraction: float
    event_cap: float


def build_result(estimate: Estimate, options: DecisionOptions) -> dict[str, Any]:
    """Return the JSON object of `estimate`. Without a price, the `_PRICE_FIELDS` are None."""
    posterior, prior, price = estimate.posterior, estimate.prior, options.price
    result = summarize_posterior(posterior, options.level)
    result |= {
        "n": simplify_count(estimate.trials),
        "wins": simplify_count(estimate.wins),
        "sd": posterior.sd,
        "level": options.level,
        "prior": prior and [prior.alpha, prior.beta],
        "posterior": [posterior.alpha, posterior.beta],
        "data_weight": prior and prior.data_weight(estimate.trials),
        "wilson": list(wilson(estimate.wins, estimate.trials, options.level)),
        "tradeable": result["width"] < options.max_width,
        **dict.fromkeys(_PRICE_FIELDS),
        "bucket": estimate.bucket,
        "path": estimate.path,
        "notes": estimate.notes,
    }
    if price is not None:
        bet = bayesian_kelly(posterior, price, options.fee, options.kelly_fraction)
        signal = None if result["low"] <= price <= result["high"] else bet.side
        result |= bet._asdict() | {
            "price": price,
            "edge": posterior.mean - price,
            "chance_above_price": posterior.chance_above(price),
            "signal": signal,
            "stake": min(bet.stake, options.event_cap) if signal and result["tradeable"] else 0.0,
        }
    return result


def simplify_count(count: float) -> float:
    """Return an integral `count` as an int, which prints without a decimal point."""
    return int(count) if count.is_integer() else count
