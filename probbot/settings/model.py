"""The settings of the model."""

from collections.abc import Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from probbot.settings.durations import Duration, parse_duration
from probbot.settings.section import Section

_HOUR, _DAY = 3600.0, 86400.0
_LOWER_PRICE_CUTS = (0.015, 0.025, 0.045, 0.075, 0.115, 0.165, 0.225, 0.295, 0.375, 0.455)

DEFAULT_CUTS: Mapping[str, tuple[float, ...]] = MappingProxyType(
    {
        # Between whole cents, and narrow in the tails, where a cent is a large step in odds.
        "price": (*_LOWER_PRICE_CUTS, *(round(1 - cut, 3) for cut in reversed(_LOWER_PRICE_CUTS))),
        "move": (-1.3, -0.9, -0.5, -0.15, 0.15, 0.5, 0.9, 1.3),
        "time_to_close": (_HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 30 * _DAY),
        "age": (_HOUR, 6 * _HOUR, _DAY, 7 * _DAY),
        "size": (10.0, 100.0, 1000.0),
        "siblings": (0.8, 0.95, 1.1, 1.3),
    }
)
"""The numeric built-in features and their default cut points."""

BUILT_IN_FEATURES = (*DEFAULT_CUTS, "taker", "category", "venue")
DURATION_FEATURES = ("time_to_close", "age")
MAX_CUTS = 63


class ModelSettings(Section):
    """The features, prior and decay of the model."""

    anchor: Literal["price", "none"] = "price"
    """"price" learns an offset to the price; "none" is the textbook win rate per bucket."""
    features: tuple[str, ...] = Field(
        ("price", "taker", "move", "siblings", "time_to_close", "category", "venue"), max_length=10
    )
    """The hierarchy of buckets, coarsest first. Other names are read from a trade's `features`."""
    cuts: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """Cut points of numeric features. A custom feature without them is categorical."""
    prior: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    """Alpha and beta of the prior, when `anchor` is "none"."""
    half_life: Literal["none"] | Annotated[Duration, Field(ge=1)] = 365 * _DAY
    """The event time in which a trial's weight halves, or "none"."""
    min_trials: float = Field(8, ge=0)
    """The trials that a bucket needs to be used; otherwise its parent is used."""
    level: float = Field(0.95, gt=0, lt=1)
    """The probability mass of the credible interval."""

    def get_cuts(self, feature: str) -> tuple[float, ...]:
        """Return the cut points of `feature`; an empty tuple if it is categorical."""
        return self.cuts.get(feature) or DEFAULT_CUTS.get(feature, ())

    @field_validator("features")
    @classmethod
    def _validate_feature_names(cls, features: tuple[str, ...]) -> tuple[str, ...]:
        for name in features:
            if not name.strip():
                raise ValueError(f"feature name {name!r} is blank")
            if features.count(name) > 1:
                raise ValueError(f"feature {name!r} is listed twice")
        return features

    @field_validator("cuts", mode="before")
    @classmethod
    def _parse_duration_cuts(cls, cuts: object) -> object:
        if not isinstance(cuts, dict):
            return cuts
        return cuts | {
            name: [parse_duration(cut) for cut in cuts[name]]
            for name in DURATION_FEATURES
            if isinstance(cuts.get(name), list | tuple)
        }

    @model_validator(mode="after")
    def _validate_cuts(self) -> Self:
        for name, cuts in self.cuts.items():
            if name not in self.features:
                raise ValueError(f"{name!r} has cuts but is not in features: add it there")
            if name in BUILT_IN_FEATURES and name not in DEFAULT_CUTS:
                raise ValueError(f"{name!r} is categorical, so it cannot have cuts")
            if not 1 <= len(cuts) <= MAX_CUTS:
                raise ValueError(f"{name!r} has {len(cuts)} cuts; expected from 1 to {MAX_CUTS}")
            if any(low >= high for low, high in pairwise(cuts)):
                raise ValueError(f"the cuts of {name!r} must be strictly increasing: {cuts}")
            if name == "price" and not 0 < cuts[0] <= cuts[-1] < 1:
                raise ValueError(f"the cuts of 'price' must be between 0 and 1, exclusive: {cuts}")
        return self
