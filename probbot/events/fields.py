"""The field types and cross-field rules from which an `EventSpec` is declared."""

import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

JsonSchema = dict[str, Any]

MAX_TEXT_BYTES = 2048

FEATURES = "features"
"""The struct column, or JSON object, that holds the user's own features."""


@dataclass(frozen=True)
class _BaseField:
    name: str
    description: str
    _: KW_ONLY
    required: bool = False
    low_cardinality: bool = False
    """Whether the field is text that repeats across rows, and so may be dictionary-encoded."""


@dataclass(frozen=True, kw_only=True)
class TextField(_BaseField):
    """Text of at most `MAX_TEXT_BYTES`. An integer is accepted as its decimal digits."""

    type_description: ClassVar[str] = "text"
    lowercase: bool = False
    """Whether validation converts ASCII letters to lower case."""

    def build_json_schema(self) -> JsonSchema:
        schema = {"type": "string", "maxLength": MAX_TEXT_BYTES}
        return schema | {"minLength": 1} if self.required else schema


@dataclass(frozen=True, kw_only=True)
class ChoiceField(_BaseField):
    """One of `choices`, which are in lower case. Input may differ in case and outer whitespace."""

    type_description: ClassVar[str] = "text"
    choices: tuple[str, ...]

    def build_json_schema(self) -> JsonSchema:
        return {"enum": list(self.choices)}


class Bound(NamedTuple):
    """One end of the range of a `NumberField`."""

    limit: float
    json_keyword: str
    phrase: str
    is_violated: Callable[[Any, float], Any]
    """Compares values with `limit`. It is false for NaN, which means that a value is absent."""


@dataclass(frozen=True, kw_only=True)
class NumberField(_BaseField):
    """A float64 within optional bounds, which have the meaning that JSON Schema gives them."""

    type_description: ClassVar[str] = "a number"
    minimum: float | None = None
    exclusive_minimum: float | None = None
    maximum: float | None = None
    exclusive_maximum: float | None = None
    requirement_template: str = "{range}"
    """Completes "NAME must be ..." in a rejection reason. `{range}` describes the bounds."""

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        candidates = (
            (self.minimum, "minimum", "at least", operator.lt),
            (self.exclusive_minimum, "exclusiveMinimum", "above", operator.le),
            (self.maximum, "maximum", "at most", operator.gt),
            (self.exclusive_maximum, "exclusiveMaximum", "below", operator.ge),
        )
        return tuple(
            Bound(limit, keyword, phrase, comparison)
            for limit, keyword, phrase, comparison in candidates
            if limit is not None
        )

    @cached_property
    def requirement(self) -> str:
        """What a valid value is, in words.

        >>> NumberField("prob", "", minimum=0, exclusive_maximum=1).requirement
        'at least 0 and below 1'
        """
        if self.minimum is not None and self.maximum is not None:
            text = f"from {self.minimum:g} to {self.maximum:g}"
        elif self.exclusive_minimum is not None and self.exclusive_maximum is not None:
            text = f"strictly between {self.exclusive_minimum:g} and {self.exclusive_maximum:g}"
        else:
            text = " and ".join(f"{bound.phrase} {bound.limit:g}" for bound in self.bounds)
        return self.requirement_template.format(range=text or self.type_description)

    def build_json_schema(self) -> JsonSchema:
        return {"type": "number"} | {bound.json_keyword: bound.limit for bound in self.bounds}


@dataclass(frozen=True, kw_only=True)
class TimeField(_BaseField):
    """A timestamp in UTC, with microsecond resolution."""

    type_description: ClassVar[str] = "an ISO 8601 or Unix time"

    def build_json_schema(self) -> JsonSchema:
        return {
            "type": ["string", "number"],
            "pattern": r"^\d{4}-\d\d-\d\d",
            "exclusiveMinimum": 0,
        }


Field = TextField | ChoiceField | NumberField | TimeField


@dataclass(frozen=True)
class CrossFieldRule:
    """A constraint between the fields of one event, applied after each field is validated."""

    field_names: tuple[str, ...]
    is_violated: Callable[..., Any]
    """Maps one NumPy array for each of `field_names` to a mask of the invalid rows.

    An absent number is NaN, an absent time NaT and absent text None. A column that the table lacks
    is an array of one such value, so the function must broadcast.
    """
    reason: str
    """The rejection reason. It starts with the first of `field_names`, whose value is appended."""
