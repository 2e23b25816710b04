"""The settings that determine the engine's state and signals."""

import hashlib
from typing import Any

import orjson
from pydantic import Field

from probbot.settings.durations import Duration
from probbot.settings.model import ModelSettings
from probbot.settings.money import MoneySettings
from probbot.settings.section import Section

_SIZING_SETTINGS = {
    "bankroll",
    "kelly",
    "event_cap",
    "cluster_cap",
    "total_cap",
    "hurdle",
    "max_width",
}
"""Settings that only size stakes, and so may change without a rebuild."""


class TimeSettings(Section):
    """When results are learned and markets are evicted, in event time."""

    refresh: Duration = Field(3600, ge=1)
    """How often a snapshot of the posteriors is taken."""
    learning_delay: Duration = 60
    """How long after its boundary a snapshot is first used."""
    horizon: Duration = Field(7 * 86400, ge=3600)
    """How long a result can be corrected, and how late a trade may be."""
    expiry: Duration = Field(180 * 86400, ge=3600)
    """How long a market with no result is kept after its last trade and its scheduled close."""


class SignalSettings(Section):
    """When a price becomes a signal."""

    cooldown: Duration = 3600
    """The least time between two signals for one market and side."""
    make: bool = False
    """Also signal prices that only a resting order could get."""


class Settings(Section):
    """Everything that the engine's output depends on, besides its input."""

    model: ModelSettings = ModelSettings()
    time: TimeSettings = TimeSettings()
    signals: SignalSettings = SignalSettings()
    money: MoneySettings = MoneySettings()

    def dump_engine_settings(self) -> dict[str, Any]:
        """Return the engine's settings as JSON values, without those of a subclass."""
        validated = Settings.model_validate(self.model_dump(include=set(Settings.model_fields)))
        return validated.model_dump(mode="json")

    def dump_state_settings(self) -> dict[str, Any]:
        """Like `dump_engine_settings`, but only the settings that stored state depends on."""
        values = self.dump_engine_settings()
        for name in _SIZING_SETTINGS:
            del values["money"][name]
        return values

    def compute_fingerprint(self) -> str:
        """Return a digest of `dump_state_settings`, which seeds the signal ids of new state."""
        text = orjson.dumps(self.dump_state_settings(), option=orjson.OPT_SORT_KEYS)
        return hashlib.sha256(text).hexdigest()[:16]
