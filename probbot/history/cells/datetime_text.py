"""A vectorized parser for dates and times in common text formats."""

import re
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from probbot.history.arrays import Mask, to_mask
from probbot.history.units import DAY

_MONTH_ABBREVIATIONS = pa.array(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"))
_DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date1>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+"
    r"(?P<date2>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?P<date3>\d{4}|\d\d?)"
)
"""`date1` to `date3` are the year, month and day, in an order that is determined later."""
_TIME_PATTERN = (
    r"(?:(?:t|,? +|, at | at )(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)? ?(?P<meridiem>am|pm)?"
    r" ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)?)?$"
)

_IntArray = npt.NDArray[np.int64]


@dataclass(frozen=True)
class ParsedDatetimes:
    """Parallel arrays with one element per input string."""

    microseconds: _IntArray
    """Since 1970-01-01: in UTC where `has_zone`, otherwise in local time."""
    is_valid: Mask
    has_time: Mask
    has_zone: Mask
    needs_date_order: Mask
    """Whether the value depends on the `day_first` argument."""


def parse_datetimes(strings: pa.Array, day_first: bool) -> ParsedDatetimes:
    """Parse 2024-01-31, 31/01/24, 31 Jan 2024 or Jan 31, 2024, with an optional time and offset.

    >>> parsed = parse_datetimes(pa.array(["Jan 2, 1970 1:00 AM +01:00"]), day_first=True)
    >>> parsed.microseconds.tolist() == [DAY]
    True
    """
    groups = _extract_groups(strings)
    date1, date2, date3, hour, minute, second = (
        _parse_integers(groups[name])
        for name in ("date1", "date2", "date3", "hour", "minute", "second")
    )
    # In each position, at most one of the number and the month name is nonzero.
    month_name1, month_name2 = (_parse_month_names(groups[name]) for name in ("date1", "date2"))
    is_year_first = date1 > 999
    has_numeric_day_and_month = (date1 > 0) & (date2 > 0) & ~is_year_first
    is_month_first = (month_name1 > 0) | (has_numeric_day_and_month & (not day_first))
    year = np.where(is_year_first, date1, np.where(date3 < 100, date3 + 2000, date3))
    month = np.where(is_month_first, date1 + month_name1, date2 + month_name2)
    day = np.where(is_year_first, date3, np.where(is_month_first, date2, date1))
    year_month = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = year_month.astype("datetime64[D]") + (day - 1)

    is_12_hour = _is_nonempty(groups["meridiem"])
    is_valid = (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == year_month)
    is_valid &= (hour < np.where(is_12_hour, 13, 24)) & (minute < 60) & (second < 60)
    hour = np.where(is_12_hour, hour % 12 + 12 * to_mask(pc.equal(groups["meridiem"], "pm")), hour)
    offset = 60 * _parse_integers(groups["offset_hours"]) + _parse_integers(
        groups["offset_minutes"]
    )
    is_valid &= offset <= 14 * 60
    minute += np.where(to_mask(pc.equal(groups["offset_sign"], "-")), offset, -offset)
    fraction = _parse_integers(pc.utf8_rpad(groups["fraction"], 6, "0"))
    time_of_day = ((hour * 60 + minute) * 60 + second) * 10**6 + fraction
    return ParsedDatetimes(
        microseconds=date.astype(np.int64) * DAY + time_of_day,
        is_valid=is_valid,
        has_time=_is_nonempty(groups["hour"]),
        has_zone=_is_nonempty(groups["utc"]) | _is_nonempty(groups["offset_sign"]),
        needs_date_order=has_numeric_day_and_month & (date1 != date2),
    )


def detect_date_orders(strings: pa.Array) -> tuple[bool, bool]:
    """Return whether any date is valid only day-first, and whether any is only month-first."""
    groups = _extract_groups(strings)
    date1, date2 = _parse_integers(groups["date1"]), _parse_integers(groups["date2"])

    def has_unambiguous_date(day: _IntArray, month: _IntArray) -> bool:
        return bool(((day > 12) & (day <= 31) & (month >= 1) & (month <= 12)).any())

    return has_unambiguous_date(date1, date2), has_unambiguous_date(date2, date1)


def _extract_groups(strings: pa.Array) -> dict[str, pa.Array]:
    strings = pc.replace_substring_regex(pc.ascii_lower(strings), r"\pZ", " ")
    # Expand ISO 8601's basic format, 20240131T150000, to its extended format.
    strings = pc.replace_substring_regex(strings, r"^(\d{4})(\d\d)(\d\d)(t| |$)", r"\1-\2-\3\4")
    strings = pc.replace_substring_regex(strings, r"t(\d\d)(\d\d)(\d\d)", r"t\1:\2:\3")
    matches = pc.extract_regex(strings, _DATE_PATTERN + _TIME_PATTERN)
    return {field.name: group for field, group in zip(matches.type, matches.flatten(), strict=True)}


def _parse_integers(strings: pa.Array) -> _IntArray:
    """Return each string's integer value, or 0 if it is not a decimal integer."""
    integers = pc.if_else(pc.ascii_is_decimal(strings), strings, "0").cast(pa.int64())
    return np.array(integers.fill_null(0))


def _parse_month_names(strings: pa.Array) -> _IntArray:
    """Return each string's month number, or 0 if it is not a month name."""
    indices = pc.index_in(pc.utf8_slice_codeunits(strings, 0, 3), _MONTH_ABBREVIATIONS)
    return np.array(indices.fill_null(-1), np.int64) + 1


def _is_nonempty(strings: pa.Array) -> Mask:
    return to_mask(pc.not_equal(strings, ""))
