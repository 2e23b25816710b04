"""Simulated markets: the model must find no edge in fair ones, and must find a planted bias."""

from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.model.markdown import format_target, print_header, print_row
from benchmarks.model.scoring import compute_log_loss, price_trades
from probbot.history.simulate import preset, simulate
from probbot.schema.rows import DAY
from probbot.settings.engine import Settings
from probbot.settings.model import ModelSettings

_FAIR_PRESETS = ("correlated", "deadlines", "fair", "spread", "overlapping", "clipped")
_HALF_LIFE_DAYS = 60


class SeedMetrics(NamedTuple):
    """Arrays with one element for each seed."""

    outside: np.ndarray
    """The fraction of trades with the ask below the interval or the bid above it, by any margin."""
    covered: np.ndarray
    """The fraction of intervals that contain the true probability."""
    gain: np.ndarray
    """The expected log loss saved, as a fraction of what the true probabilities would save."""
    outside_after: np.ndarray
    """`outside`, for the trades from two half-lives after the bias ended."""
    alarmed: np.ndarray
    """1 if the decay alarm was raised, else 0."""


def report_fair(pool: Executor, seeds: range, settings: Settings) -> None:
    print_header(
        f"Fair markets, {len(seeds)} seeds",
        "Prices outside",
        "Worst seed",
        "Seeds above 5%",
        "Seeds with a decay alarm",
        "At most 1%, and 2 seeds",
    )
    for name in _FAIR_PRESETS:
        metrics = _measure_seeds(pool, name, settings, seeds)
        mean, failed_count = metrics.outside.mean(), np.count_nonzero(metrics.outside > 0.05)
        print_row(
            name,
            f"{mean:.2%}",
            f"{metrics.outside.max():.2%}",
            failed_count,
            int(metrics.alarmed.sum()),
            format_target(mean <= 0.01 and failed_count <= 2),
        )


def report_planted(pool: Executor, seeds: range, settings: Settings) -> None:
    short_half_life = Settings(
        model=ModelSettings(half_life=_HALF_LIFE_DAYS * 86400), time=settings.time
    )
    biased = _measure_seeds(pool, "biased", settings, seeds)
    partly_biased = _measure_seeds(pool, "partly-biased", settings, seeds)
    ended_short = _measure_seeds(pool, "bias-ends", short_half_life, seeds)
    ended_default = _measure_seeds(pool, "bias-ends", settings, seeds)
    after_title = f"outside, from two {_HALF_LIFE_DAYS}-day half-lives after it ends"
    print_header(f"Planted bias, {len(seeds)} seeds", "Mean", "Range", "Target", "")
    for name, fractions, minimum, maximum in (
        ("share of the attainable gain", biased.gain, 0.9, 1),
        ("intervals that cover the truth", biased.covered, 0.9, 0.99),
        ("prices outside", biased.outside, 0.5, 1),
        ("share of the gain, in two categories of six", partly_biased.gain, 0.65, 1),
        (after_title, ended_short.outside_after, 0, 0.05),
    ):
        value_range, target = (
            f"{fractions.min():.1%} to {fractions.max():.1%}",
            f"{minimum:.0%} to {maximum:.0%}",
        )
        print_row(
            name,
            f"{fractions.mean():.1%}",
            value_range,
            target,
            format_target(minimum <= fractions.mean() <= maximum),
        )
    alarm_counts = (
        int(metrics.alarmed.sum())
        for metrics in (biased, partly_biased, ended_default, ended_short)
    )
    template = "{} biased, {} partly biased, {} bias-ends, {} bias-ends at the short half-life"
    print("\nSeeds with a decay alarm:", template.format(*alarm_counts))


def _measure_seeds(pool: Executor, name: str, settings: Settings, seeds: range) -> SeedMetrics:
    return SeedMetrics(*np.array(list(pool.map(partial(_measure_seed, name, settings), seeds))).T)


def _measure_seed(name: str, settings: Settings, seed: int) -> tuple[float, ...]:
    scenario = preset(name, seed=seed)
    simulation = simulate(scenario)
    priced, alarms = price_trades(simulation.trades, simulation.resolutions, settings)
    truth, price = simulation.trades["truth"].to_numpy(), priced["price"]
    bid, ask = (np.where(np.isnan(priced[side]), price, priced[side]) for side in ("bid", "ask"))
    outside = (ask < priced["low"]) | (bid > priced["high"])
    price_loss, model_loss, oracle_loss = (
        compute_log_loss(prob, truth).mean() for prob in (price, priced["prob"], truth)
    )
    day = (priced["ts"] - scenario.start.timestamp() * 1e6) / DAY
    is_after_bias = day >= (scenario.bias_ends or 0) + 2 * _HALF_LIFE_DAYS
    return (
        outside.mean(),
        ((priced["low"] <= truth) & (truth <= priced["high"])).mean(),
        (price_loss - model_loss) / (price_loss - oracle_loss),
        outside[is_after_bias].mean(),
        any(alarms),
    )
