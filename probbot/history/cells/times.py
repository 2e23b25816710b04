"""Converts time columns to UTC timestamps."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.events.casts import to_time
from probbot.events.schema import TIME
from probbot.history.arrays import Mask, is_numeric, is_text, to_mask
from probbot.history.cells.datetime_text import detect_date_orders, parse_datetimes
from probbot.history.cells.names import split_words
from probbot.history.cells.text import nullify_missing
from probbot.history.formats.chunk import Chunk
from probbot.history.notices import NoteReporter
from probbot.history.settings import FileSettings
from probbot.history.units import DAY

_NAIVE_TIME = pa.timestamp("us")
_INVALID_TIME_REASON = "which is not a time such as 2024-01-31T15:00:00Z"
# Scientific notation needs 6 decimals: a spreadsheet's 1.70419E+09 is imprecise by hours.
_UNIX_TIME_PATTERN = r"^\d{9,19}([.,]\d*)?$|^\d[.,]\d{6,}[eE]\+?\d\d?$"
_SPREADSHEET_NUMBER_PATTERN = r"^\d{5}([.,]\d+)?$|E\+"


class TimeReader:
    """Reads the time columns of one file."""

    def __init__(
        self, settings: FileSettings, notes: NoteReporter, date_is_end_of_day: bool = False
    ) -> None:
        """With `date_is_end_of_day`, a date that has no time is read as the following midnight."""
        self._date_order = settings.date_order
        self._time_zone = settings.time_zone
        self._notes = notes
        self._date_is_end_of_day = date_is_end_of_day

    def read(self, chunk: Chunk, field_name: str, time_fields: Iterable[str]) -> pa.Array:
        """Return a column as UTC timestamps. The date order is inferred from all `time_fields`."""
        cells = chunk.columns[field_name]
        if pa.types.is_timestamp(cells.type):
            if cells.type.tz:
                return cells.cast(TIME, safe=False)
            return self._localize_times(chunk, field_name, cells.cast(_NAIVE_TIME, safe=False))
        if is_numeric(cells):
            is_yyyymmdd = 1900_00_00 < (pc.max(cells).as_py() or 0) < 2100_00_00
            if not is_yyyymmdd:
                return _convert_unix_times(chunk, field_name, cells)
        elif not (is_text(cells) or pa.types.is_date(cells.type)):
            raise InvalidInput(chunk.format_type_error(field_name, "times"))
        strings = cells.cast(pa.string())
        try:
            # Fast path for ISO 8601. A failing cast of a whole column is slow, so try a prefix.
            strings[:100].cast(TIME)
            return strings.cast(TIME)
        except pa.ArrowInvalid:
            return self._parse_strings(chunk, field_name, nullify_missing(strings), time_fields)

    def _parse_strings(
        self, chunk: Chunk, field_name: str, strings: pa.Array, time_fields: Iterable[str]
    ) -> pa.Array:
        """Parse any mix of Unix times, zoned datetimes and naive datetimes."""
        is_unix_time = pc.match_substring_regex(strings, _UNIX_TIME_PATTERN)
        encoded = pc.if_else(is_unix_time, None, strings).dictionary_encode()
        parsed = parse_datetimes(encoded.dictionary, self._date_order == "dmy")
        if parsed.needs_date_order.any() and self._date_order is None:
            needs_date_order = to_mask(pa.array(parsed.needs_date_order).take(encoded.indices))
            self._infer_date_order(chunk, field_name, needs_date_order, time_fields)
            parsed = parse_datetimes(encoded.dictionary, self._date_order == "dmy")
        microseconds = parsed.microseconds
        if self._date_is_end_of_day and (parsed.is_valid & ~parsed.has_time).any():
            self._notes.report_once(
                chunk.path, "a date with no time is read as the end of that day"
            )
            microseconds = microseconds + DAY * ~parsed.has_time

        def select_times(mask: Mask, data_type: pa.DataType) -> pa.Array:
            times = pa.array(microseconds, data_type, mask=~(parsed.is_valid & mask))
            return times.take(encoded.indices)

        is_invalid = to_mask(pa.array(~parsed.is_valid).take(encoded.indices))
        if is_invalid.any():
            is_number = to_mask(pc.match_substring_regex(strings, _SPREADSHEET_NUMBER_PATTERN))
            reason = f"{_INVALID_TIME_REASON}; a spreadsheet saved it as a number"
            chunk.reject_rows(field_name, is_invalid & is_number, reason)
            chunk.reject_rows(field_name, is_invalid, _INVALID_TIME_REASON)
        unix_times = pc.replace_substring(pc.if_else(is_unix_time, strings, None), ",", ".")
        return pc.coalesce(
            select_times(parsed.has_zone, TIME),
            self._localize_times(chunk, field_name, select_times(~parsed.has_zone, _NAIVE_TIME)),
            _convert_unix_times(chunk, field_name, unix_times.cast(pa.float64())),
        )

    def _infer_date_order(
        self, chunk: Chunk, field_name: str, needs_date_order: Mask, time_fields: Iterable[str]
    ) -> None:
        """Set the order from dates whose day is above 12. Raise if none exist or they conflict."""
        columns = [chunk.columns[name] for name in time_fields if is_text(chunk.columns[name])]
        has_day_first, has_month_first = detect_date_orders(pc.unique(pa.concat_arrays(columns)))
        if has_day_first == has_month_first:
            reason = "but the file has both date orders" if has_day_first else "which is ambiguous"
            raise InvalidInput(
                f"{chunk.format_first_cell(field_name, needs_date_order)}, {reason};"
                " pass --date-order dmy or --date-order mdy"
            )
        self._date_order = "dmy" if has_day_first else "mdy"

    def _localize_times(self, chunk: Chunk, field_name: str, naive_times: pa.Array) -> pa.Array:
        """Convert from the configured time zone to UTC, rejecting times in a DST transition."""
        is_all_null = naive_times.null_count == len(naive_times)
        if is_all_null or "utc" in split_words(chunk.source_names[field_name]):
            return naive_times.cast(TIME)
        zone = self._time_zone
        if zone is None:
            note = "times with no zone are read as UTC; see --time-zone"
            self._notes.report_once(chunk.path, note)
            return naive_times.cast(TIME)
        earliest, latest = (
            pc.assume_timezone(naive_times, zone, ambiguous=rule, nonexistent=rule).cast(TIME)
            for rule in ("earliest", "latest")
        )
        is_in_transition = to_mask(pc.not_equal(earliest, latest))
        chunk.reject_rows(
            field_name, is_in_transition, f"which is ambiguous or nonexistent in {zone}"
        )
        return latest


def _convert_unix_times(chunk: Chunk, field_name: str, numbers: pa.Array) -> pa.Array:
    times = to_time(numbers)
    has_value = pc.invert(pc.is_null(numbers, nan_is_null=True))
    is_invalid = to_mask(pc.and_(has_value, pc.is_null(times)))
    chunk.reject_rows(field_name, is_invalid, _INVALID_TIME_REASON)
    return times
