"""Converts each column of a chunk to the type of its field."""

import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.kinds import EVENT_SPECS
from probbot.events.schema import TIME
from probbot.history.arrays import is_numeric, is_text
from probbot.history.cells.header import TIME_OF_DAY_FIELD
from probbot.history.cells.names import PRICE_FIELDS
from probbot.history.cells.numbers import infer_decimal_mark, parse_numbers, read_numbers
from probbot.history.cells.prices import PriceReader
from probbot.history.cells.text import ID_FIELDS, nullify_missing, read_result, read_text
from probbot.history.cells.times import TimeReader
from probbot.history.formats.chunk import Chunk
from probbot.history.layouts import FileLayout
from probbot.history.notices import NoteReporter
from probbot.history.settings import FileSettings


def _collect_fields(data_type: pa.DataType) -> set[str]:
    schemas = (spec.schema for spec in EVENT_SPECS.values())
    return {field.name for schema in schemas for field in schema if field.type == data_type}


_TIME_FIELDS = _collect_fields(TIME)
_NUMBER_FIELDS = _collect_fields(pa.float64())
_TEXT_FIELDS = _collect_fields(pa.string())
_RESULT_FIELDS = {"result", "won"}
_NON_NUMERIC_FIELDS = _TIME_FIELDS | _TEXT_FIELDS | _RESULT_FIELDS
_IDENTIFIER_PATTERN = r"^0\d|^\d{16}"
"""A leading zero, or 16 or more digits: conversion to float would lose information."""


class ChunkConverter:
    """Converts the chunks of one file. Conventions inferred from one chunk apply to later ones."""

    def __init__(
        self,
        layout: FileLayout,
        settings: FileSettings,
        notes: NoteReporter,
        is_numeric_by_column: dict[str, bool],
    ) -> None:
        """`is_numeric_by_column` caches the inferred types of custom columns across files."""
        self._layout = layout
        self._notes = notes
        self._is_numeric_by_column = is_numeric_by_column
        self._decimal_mark: str | None = settings.decimal
        self._price_reader = PriceReader(settings.price_unit)
        self._time_reader = TimeReader(settings, notes, layout.date_is_end_of_day)

    def convert_chunk(self, chunk: Chunk) -> dict[str, pa.Array]:
        """Return the typed columns, and add rows that cannot be converted to `chunk.errors`."""
        if TIME_OF_DAY_FIELD in chunk.columns:
            _merge_date_and_time(chunk)
        if chunk.delimiter is None:
            self._decimal_mark = "."
        elif self._decimal_mark is None:
            self._decimal_mark = infer_decimal_mark(
                chunk, chunk.columns.keys() - _NON_NUMERIC_FIELDS
            )
        return {name: self._convert_column(chunk, name) for name in chunk.columns}

    def _convert_column(self, chunk: Chunk, name: str) -> pa.Array:
        if name in _RESULT_FIELDS:
            return read_result(chunk, name)
        if name not in self._layout.fields and name not in ID_FIELDS:
            return self._convert_custom_column(chunk, name)
        if name in _TIME_FIELDS:
            return self._time_reader.read(chunk, name, chunk.columns.keys() & _TIME_FIELDS)
        if name in PRICE_FIELDS:
            return self._price_reader.read(chunk, name, self._decimal_mark)
        if name in _NUMBER_FIELDS:
            return read_numbers(chunk, name, self._decimal_mark)
        if name in _TEXT_FIELDS:
            text = read_text(chunk, name, sanitize=not chunk.is_typed)
            return nullify_missing(text) if name == "taker" and not chunk.is_typed else text
        return self._convert_custom_column(chunk, name)

    def _convert_custom_column(self, chunk: Chunk, name: str) -> pa.Array:
        """Convert a feature or an extra column, whose type is inferred from its first values."""
        cells = chunk.columns[name]
        if cells.null_count == len(cells) and not chunk.is_typed:
            return pa.nulls(len(cells))
        if name not in self._is_numeric_by_column:
            self._is_numeric_by_column[name] = self._has_only_numbers(chunk, name)
        if self._is_numeric_by_column[name]:
            return read_numbers(chunk, name, self._decimal_mark)
        # A feature must be a number or text, but an extra column may keep any other type.
        if self._layout.keeps_extra_columns and not (is_text(cells) or is_numeric(cells)):
            return cells
        return read_text(chunk, name, sanitize=not chunk.is_typed)

    def _has_only_numbers(self, chunk: Chunk, name: str) -> bool:
        cells = chunk.columns[name]
        if chunk.is_typed:
            return is_numeric(cells)
        if pc.match_substring_regex(cells, _IDENTIFIER_PATTERN).true_count:
            return False
        numbers, is_invalid = parse_numbers(chunk, name, self._decimal_mark or ".")
        number_count = len(numbers) - numbers.null_count
        if 0 < is_invalid.sum() < number_count:
            cell = chunk.format_cell(name, int(is_invalid.argmax()))
            self._notes.report_once(chunk.path, f"{cell}, so that column is read as text")
        return bool(number_count and not is_invalid.any())


def _merge_date_and_time(chunk: Chunk) -> None:
    """Replace the separate date and time-of-day columns of `chunk` with one `ts` column."""
    dates = chunk.columns["ts"].cast(pa.string())
    times = chunk.columns.pop(TIME_OF_DAY_FIELD).cast(pa.string())
    # Either column may already be a full timestamp, and a date may have a 00:00 suffix.
    bare_dates = pc.replace_substring_regex(dates, r"[ T]00:00(:00(\.0*)?)?Z?$", "")
    is_time_of_day = pc.match_substring_regex(times, r"^\d\d?[:.]")
    date_has_time = pc.match_substring(bare_dates, ":")
    joined = pc.binary_join_element_wise(bare_dates, times, " ")
    timestamps = pc.if_else(is_time_of_day, pc.if_else(date_has_time, bare_dates, joined), times)
    chunk.columns["ts"] = pc.coalesce(timestamps, dates)
