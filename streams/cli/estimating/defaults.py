"""The settings that `probbot estimate` uses."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from probbot.stats.beta import Beta
from probbot.stats.bot import MAX_WIDTH, MIN_TRIALS
from probbot.stats.priors import LAPLACE


@dataclass(frozen=True)
class Defaults:
    """The values that apply unless a command-line option overrides them.

    The defaults equal those of the engine's settings, which a test checks.
    """

    prior: Beta = LAPLACE
    level: float = 0.95
    min_trials: float = MIN_TRIALS
    max_width: float = MAX_WIDTH
    kelly_fraction: float = 0.25
    event_cap: float = 0.02
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)


def load_defaults(path: Path | None) -> Defaults:
    """Read the user's settings. `streams.config` is slow to import, so skip it if none exist."""
    has_variables = any(name.startswith("PROBBOT_") for name in os.environ)
    if not (path or has_variables or Path("probbot.toml").exists()):
        return Defaults()
    from streams.config import load_config

    config = load_config(path)
    model, money = config.model, config.money
    return Defaults(
        prior=Beta(*model.prior),
        level=model.level,
        min_trials=model.min_trials,
        max_width=money.max_width,
        kelly_fraction=money.kelly,
        event_cap=money.event_cap,
        cuts=model.cuts,
    )
