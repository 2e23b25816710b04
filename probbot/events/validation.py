"""Validation of a table of events against their `EventSpec`."""

from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from probbot.events.casts import is_scalar_type, nullify_blanks, to_number, to_text, to_time
from probbot.events.dictionary import cast_label_columns, is_supported_dictionary
from probbot.events.fields import (
    FEATURES,
    MAX_TEXT_BYTES,
    ChoiceField,
    CrossFieldRule,
    Field,
    NumberField,
    TextField,
    TimeField,
)
from probbot.events.kinds import EVENT_SPECS, EventSpec, list_topic_specs
from probbot.events.schema import ARROW_TYPES

MIN_TIMESTAMP = 315_532_800_000_000
"""1980-01-01 in Unix microseconds. An earlier time is a zero or has the wrong unit."""
_END_TIMESTAMP = 7_258_118_400_000_000
"""2200-01-01 in Unix microseconds: the exclusive upper bound of any time."""

_CASTS = {TextField: to_text, ChoiceField: to_text, NumberField: to_number, TimeField: to_time}

_Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ValidationResult:
    """The result of validating a table."""

    events: pa.Table
    """The valid rows, in their original order."""
    rejected: list[tuple[int, str]]
    """The index and reason of each invalid row. A reason starts with the invalid field's name."""


def check_events(kind: str, table: pa.Table, latest: int | None = None) -> ValidationResult:
    """Cast `table` to the schema of the event kind named `kind`, and remove its invalid rows.

    `latest` is the largest `ts` to accept, in Unix microseconds. Undeclared columns are kept as
    they are.

    >>> rows = pa.table({"market": ["a", "b"], "ts": [1.7e9, 1.7e9], "price": [0.22, 22]})
    >>> check_events("trades", rows).rejected
    [(1, 'price must be a probability strictly between 0 and 1, not cents or odds: got 22.0')]
    """
    spec = EVENT_SPECS[kind]
    rejections = _Rejections()
    columns = {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    for name in spec.required:
        if name not in columns:
            columns[name] = pa.nulls(len(table))
    for field in spec.fields:
        if field.name in columns:
            columns[field.name] = _validate_field(field, columns[field.name], rejections)
    if latest is not None:
        rejections.add(_get_micros(columns["ts"]) > latest, "ts is in the future", columns["ts"])
    for rule in spec.rules:
        _apply_rule(rule, spec, columns, rejections)
    if spec.has_features and FEATURES in columns:
        features = _validate_features(columns.pop(FEATURES), rejections)
        if features is not None:
            columns[FEATURES] = features
    events = pa.table(columns)
    if rejections.reasons:
        is_valid = np.ones(len(table), bool)
        is_valid[list(rejections.reasons)] = False
        events = events.filter(is_valid)
    return ValidationResult(events, sorted(rejections.reasons.items()))


def check_topic_events(topic: str, table: pa.Table, latest: int | None = None) -> ValidationResult:
    """Like `check_events`, for rows of any of the kinds that `topic` carries.

    The valid rows keep their order. Each is null in the columns that its kind does not declare.
    """
    specs = list_topic_specs(topic)
    if len(specs) == 1:
        return check_events(topic, table, latest)
    spec_indices = _classify_rows(specs, table)
    tables, valid_rows, rejected = [], [], []
    for spec_index, spec in enumerate(specs):
        rows = np.flatnonzero(spec_indices == spec_index)
        names = [name for name in spec.column_names if name in table.column_names]
        result = check_events(spec.name, table.take(rows).select(names), latest)
        tables.append(result.events)
        valid_rows.append(np.delete(rows, [row for row, _ in result.rejected]))
        rejected += [(int(rows[row]), reason) for row, reason in result.rejected]
    events = pa.concat_tables(cast_label_columns(pa.string(), tables), promote_options="default")
    return ValidationResult(events.take(np.concatenate(valid_rows).argsort()), sorted(rejected))


def get_byte_lengths(column: pa.Array) -> NDArray[np.int32]:
    """Return the length in bytes of each value of a string column."""
    if not len(column):
        return np.zeros(0, np.int32)
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, column.offset * 4)
    return offsets[1:] - offsets[:-1]


class _Rejections:
    """The first rejection reason of each invalid row, by row index."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}

    def add(self, is_invalid: _Mask, reason: str, values: pa.Array | None = None) -> None:
        """Reject the rows in `is_invalid`, and append each one's entry in `values` to `reason`."""
        if not is_invalid.any():
            return
        rows = np.flatnonzero(is_invalid)
        suffixes = [""] * len(rows)
        if values is not None:
            invalid_values = values.take(rows)
            if pa.types.is_temporal(invalid_values.type):  # It may be outside `datetime`'s range.
                invalid_values = pa.array(_to_numpy(invalid_values).astype(str))
            suffixes = [f": got {value!r:.60}" for value in invalid_values.to_pylist()]
        for row, suffix in zip(rows.tolist(), suffixes, strict=True):
            self.reasons.setdefault(row, reason + suffix)


def _classify_rows(specs: list[EventSpec], table: pa.Table) -> NDArray[np.int64]:
    """Return the index in `specs` of each row's kind, by the rule of `EventSpec.shared_topic`."""
    spec_indices = np.zeros(len(table), np.int64)
    for spec_index, spec in enumerate(specs[1:], start=1):
        is_match = spec_indices == 0
        for name in specs[0].required:
            if name not in spec.fields_by_name and name in table.column_names:
                is_match &= _is_null(nullify_blanks(table[name].combine_chunks()))
        spec_indices[is_match] = spec_index
    return spec_indices


def _validate_field(field: Field, raw: pa.Array, rejections: _Rejections) -> pa.Array:
    """Return the column `raw` cast and normalized, and reject the rows that violate `field`."""
    if pa.types.is_dictionary(raw.type):
        if (encoded := _validate_dictionary(field, raw)) is not None:
            return encoded
        raw = raw.dictionary_decode()
    column = raw if raw.type == ARROW_TYPES[type(field)] else _CASTS[type(field)](raw)
    if column.null_count > raw.null_count:
        is_unparsable = _is_null(column) & ~_is_null(nullify_blanks(raw))
        rejections.add(is_unparsable, f"{field.name} must be {field.type_description}", raw)
    if field.required and column.null_count:
        rejections.add(_is_null(column), f"{field.name} is missing")
    match field:
        case TextField():
            return _validate_text(field, column, rejections)
        case NumberField():
            return _validate_number(field, column, rejections)
        case TimeField():
            return _validate_time(field, column, rejections)
        case ChoiceField():
            return _validate_choice(field, column, rejections)


def _validate_dictionary(field: Field, raw: pa.Array) -> pa.Array | None:
    """Validate only the dictionary of `raw`. Return None if its rows need validating one by one."""
    if not is_supported_dictionary(field.name, raw) or (field.required and raw.null_count):
        return None
    rejections = _Rejections()
    dictionary = _validate_field(field, raw.dictionary, rejections)
    if rejections.reasons or dictionary.null_count:
        return None
    return pa.DictionaryArray.from_arrays(raw.indices, dictionary, safe=False)


def _validate_text(field: TextField, column: pa.Array, rejections: _Rejections) -> pa.Array:
    lengths = get_byte_lengths(column)
    rejections.add(lengths > MAX_TEXT_BYTES, f"{field.name} is longer than {MAX_TEXT_BYTES} bytes")
    if field.required:
        rejections.add(lengths == 0, f"{field.name} is missing")
    return pc.ascii_lower(column) if field.lowercase else column


def _validate_number(field: NumberField, column: pa.Array, rejections: _Rejections) -> pa.Array:
    values = _to_numpy(column)
    violations = [bound.is_violated(values, bound.limit) for bound in field.bounds]
    if field.required:
        violations.append(np.isnan(values))
    if violations:
        is_invalid = reduce(np.logical_or, violations)
        rejections.add(is_invalid, f"{field.name} must be {field.requirement}", column)
    return column


def _validate_time(field: TimeField, column: pa.Array, rejections: _Rejections) -> pa.Array:
    micros = _get_micros(column)
    is_invalid = (micros < MIN_TIMESTAMP) | (micros >= _END_TIMESTAMP)
    rejections.add(is_invalid, f"{field.name} must be from 1980 to 2199")
    return column


def _validate_choice(field: ChoiceField, column: pa.Array, rejections: _Rejections) -> pa.Array:
    choices_or_null = pa.array([*field.choices, None])
    if pc.is_in(column, choices_or_null).false_count == 0:
        return column
    normalized = nullify_blanks(pc.ascii_lower(pc.ascii_trim_whitespace(column)))
    allowed = choices_or_null[:-1] if field.required else choices_or_null
    is_allowed = _to_numpy(pc.is_in(normalized, allowed))
    rejections.add(~is_allowed, f"{field.name} must be {' or '.join(field.choices)}", column)
    return normalized


def _apply_rule(
    rule: CrossFieldRule, spec: EventSpec, columns: dict[str, pa.Array], rejections: _Rejections
) -> None:
    arguments = (
        _to_numpy(columns[name])
        if name in columns
        else _build_absent_value(spec.fields_by_name[name])
        for name in rule.field_names
    )
    is_invalid = rule.is_violated(*arguments)
    if is_invalid.any():
        is_invalid = np.broadcast_to(is_invalid, len(columns["ts"]))
        rejections.add(is_invalid, rule.reason, columns.get(rule.field_names[0]))


@cache
def _build_absent_value(field: Field) -> NDArray[Any]:
    return _to_numpy(pa.nulls(1, ARROW_TYPES[type(field)]))


def _validate_features(features: pa.Array, rejections: _Rejections) -> pa.Array | None:
    """Return a struct of the scalar features, as numbers or text, or None if there is none."""
    if not pa.types.is_struct(features.type):
        rejections.add(~_is_null(features), f"{FEATURES} must be an object of names and values")
        return None
    columns = {}
    for feature, values in zip(features.type, features.flatten(), strict=True):
        label = f"{FEATURES} {feature.name!r:.60}"
        if not is_scalar_type(feature.type):
            rejections.add(~_is_null(values), f"{label} must be a number or text")
            continue
        if not (pa.types.is_floating(feature.type) or pa.types.is_integer(feature.type)):
            values = to_time(values) if pa.types.is_timestamp(feature.type) else values
            values = values.cast(pa.string())
            is_too_long = get_byte_lengths(values) > MAX_TEXT_BYTES
            rejections.add(is_too_long, f"{label} is longer than {MAX_TEXT_BYTES} bytes")
        columns[feature.name] = values
    return pa.StructArray.from_arrays(list(columns.values()), list(columns)) if columns else None


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return values


def _is_null(column: pa.Array) -> _Mask:
    return _to_numpy(column.is_null())


def _get_micros(column: pa.Array) -> NDArray[np.int64]:
    """Return timestamps as Unix microseconds. Null becomes `MIN_TIMESTAMP`, which is in range."""
    micros = column.view(pa.int64())
    return _to_numpy(micros.fill_null(MIN_TIMESTAMP) if column.null_count else micros)
