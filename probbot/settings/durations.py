"""Parsing and formatting durations, which are floats in seconds."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MAX_SECONDS = 100 * 365 * 86400


def parse_duration(value: object) -> object:
    """Convert a string such as "90s", "1.5h" or "180d" to seconds. A bare number is seconds.

    Other types are returned unchanged, for pydantic to validate.

    >>> parse_duration("1.5h")
    5400.0
    """
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+\.?\d*)\s*(ms|s|m|h|d|w)?", value.strip().lower())
    if not match:
        raise ValueError(f'{value!r} is not a duration: write it like "30s", "15m", "1h" or "180d"')
    return float(match[1]) * _UNIT_SECONDS[match[2] or "s"]


def format_duration(seconds: float, *, rounded: bool = False) -> str:
    """Format `seconds` in the largest unit, up to days, that divides it exactly.

    `parse_duration` inverts that form, and stored bucket names contain it. With `rounded`, the
    result is for display: the largest unit that does not exceed `seconds`, to one decimal.

    >>> format_duration(5400), format_duration(0.25), format_duration(5400, rounded=True)
    ('90m', '0.25s', '1.5 h')
    """
    for unit in "dhm":
        count = seconds / _UNIT_SECONDS[unit]
        if rounded and count >= 1:
            return f"{count:,.1f}".removesuffix(".0") + (" min" if unit == "m" else f" {unit}")
        if count and count.is_integer():
            return f"{count:.0f}{unit}"
    return f"{seconds:.0f} s" if rounded else f"{seconds:.15g}s"


def to_microseconds(seconds: float) -> int:
    """Convert `seconds` to the engine's unit of time."""
    return round(seconds * 1_000_000)


Duration = Annotated[float, BeforeValidator(parse_duration), Field(ge=0, le=_MAX_SECONDS)]
"""A setting in seconds, which also accepts the strings of `parse_duration`."""
