"""Casts from any Arrow type to the type of an event field. An unparsable value becomes null."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.schema import TIME

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FALLBACK_SLICE_ROWS = 128
_MAX_NAIVE_ISO_LENGTH = len("2024-01-01T00:00:00.000000")


def is_scalar_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` holds numbers, times, booleans, text or only nulls."""
    if pa.types.is_dictionary(data_type):
        return data_type.value_type != pa.string_view() and is_scalar_type(data_type.value_type)
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date
    return (
        _is_text_type(data_type)
        or data_type in (pa.null(), pa.bool_())
        or pa.types.is_timestamp(data_type)
        or any(predicate(data_type) for predicate in predicates)
    )


def to_text(column: pa.Array) -> pa.Array:
    """Cast text or integers to strings."""
    if _is_text_type(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.string())
    return pa.nulls(len(column), pa.string())


def to_number(column: pa.Array) -> pa.Array:
    """Cast numbers or numeric text to float64."""
    if pa.types.is_decimal(column.type) or column.type == pa.float32():
        column = column.cast(pa.string())  # A direct cast turns 0.07 into 0.07000000029802322.
    if _is_text_type(column.type):
        return _parse_column(column, pa.float64(), float)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False)
    return pa.nulls(len(column), pa.float64())


def to_time(column: pa.Array) -> pa.Array:
    """Cast timestamps, ISO 8601 text, or Unix seconds, milliseconds or microseconds to `TIME`.

    A time without a zone is in UTC.
    """
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column.cast(TIME, safe=False)
    if not _is_text_type(column.type):
        return _convert_unix_times(to_number(column))
    # The first value selects the vectorized parser that is likely to accept the whole column.
    for first in column.drop_null()[:1].to_pylist():
        if first.replace(".", "", 1).isdecimal():
            times = _convert_unix_times(to_number(column))
            if times.null_count == column.null_count:
                return times
        elif len(first) <= _MAX_NAIVE_ISO_LENGTH and not first.endswith("Z") and "+" not in first:
            return _parse_column(column, pa.timestamp("us"), _parse_time).cast(TIME)
    return _parse_column(column, TIME, _parse_time)


def nullify_blanks(column: pa.Array) -> pa.Array:
    """Replace empty text and NaN, which files use for an absent value, with null."""
    if _is_text_type(column.type):
        return pc.if_else(pc.equal(column.cast(pa.string()), ""), None, column.cast(pa.string()))
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    return column


def _is_text_type(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def _convert_unix_times(numbers: pa.Array) -> pa.Array:
    """Infer each value's unit: seconds below 1e11, milliseconds below 1e14, else microseconds."""
    values = numbers.to_numpy(zero_copy_only=False)
    with np.errstate(over="ignore"):
        micros = values * np.where(values < 1e11, 1e6, np.where(values < 1e14, 1e3, 1))
    is_invalid = ~(np.abs(micros) < 1e17)
    return pa.array(np.where(is_invalid, 0, micros).round().astype(np.int64), TIME, is_invalid)


def _parse_time(text: str) -> int | None:
    """Return an ISO 8601 or Unix time as Unix microseconds, or raise `ValueError`."""
    try:
        number = float(text)
    except ValueError:
        time = datetime.fromisoformat(text.strip().upper())
        return (time.replace(tzinfo=time.tzinfo or UTC) - _UNIX_EPOCH) // timedelta(microseconds=1)
    micros: int | None = _convert_unix_times(pa.array([number]))[0].value
    return micros


def _parse_column(
    column: pa.Array, data_type: pa.DataType, parse_value: Callable[[str], object]
) -> pa.Array:
    """Cast text to `data_type`.

    Arrow's cast fails as a whole on one bad value. The column is then cast in slices, and only a
    slice that fails is parsed in Python, with `parse_value`.
    """
    try:
        return column.cast(data_type)
    except pa.ArrowInvalid:
        if len(column) > _FALLBACK_SLICE_ROWS:
            starts = range(0, len(column), _FALLBACK_SLICE_ROWS)
            slices = (column.slice(start, _FALLBACK_SLICE_ROWS) for start in starts)
            return pa.concat_arrays(
                [_parse_column(rows, data_type, parse_value) for rows in slices]
            )
    values = []
    for text in column.to_pylist():
        try:
            values.append(None if text is None else parse_value(text))
        except ValueError:
            values.append(None)
    return pa.array(values, data_type)
