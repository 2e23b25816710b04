"""Decoding the records of an input topic into valid events, heartbeats and dead letters."""

import base64
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from probbot.errors import InvalidInput
from probbot.events.fields import FEATURES, NumberField, TimeField
from probbot.events.kinds import list_topic_specs
from probbot.events.validation import check_topic_events
from streams.codec import json_scanner
from streams.codec.wire import FRAME_START, Heartbeat, decode_frame, decode_heartbeat

_MAX_CLOCK_SKEW_MICROS = 300_000_000
"""How far an event's `ts` may be ahead of the wall clock."""
_ROW_BITS = 20  # 2**20 exceeds MAX_FRAME_ROWS.
_MAX_DEAD_LETTER_VALUE_BYTES = 65_536

_INVALID_HEARTBEAT = "heartbeat needs a name, a ts from 1980 to now and a boolean `ended`"
_SCAN_REASONS = {
    json_scanner.MALFORMED: "json is malformed, or is not one object",
    json_scanner.TOO_DEEP: f"json is nested more than {json_scanner.MAX_DEPTH} deep",
    json_scanner.TOO_LONG: f"json is longer than {json_scanner.MAX_RECORD_BYTES} bytes",
    json_scanner.INVALID_FEATURES: f"{FEATURES} must be an object of numbers and text",
}

Position = int
"""A record's offset and a row index within its frame, as one integer that sorts in log order."""

_Positions = NDArray[np.int64]


def make_position(offset: int, row: int = 0) -> Position:
    return offset << _ROW_BITS | row


def get_offset(position: Position) -> int:
    return position >> _ROW_BITS


@dataclass(frozen=True)
class DeadLetter:
    """A record, or a row of a frame, that is not a valid event."""

    reason: str
    value: bytes
    row: int | None = None

    @property
    def kind(self) -> str:
        """The first word of `reason`: a field's name, "json", "frame", "heartbeat" or "empty"."""
        return self.reason.partition(" ")[0]

    def to_json(self, topic: str, partition: int, offset: int) -> bytes:
        """Return the value of the record for the dead-letter topic."""
        return orjson.dumps(
            {
                "topic": topic,
                "partition": partition,
                "offset": offset,
                "row": self.row,
                "kind": self.kind,
                "reason": self.reason,
                "value": base64.b64encode(self.value[:_MAX_DEAD_LETTER_VALUE_BYTES]).decode(),
                "truncated": len(self.value) > _MAX_DEAD_LETTER_VALUE_BYTES,
            }
        )


@dataclass(frozen=True)
class DecodedRecords:
    """The contents of a sequence of records. Both lists are in log order."""

    events: list[tuple[Any, _Positions]]
    """Batches of valid events, as the decoder's `pack` returned them, with each row's position."""
    non_events: list[tuple[Position, Heartbeat | DeadLetter]]

    def slice_records(self, start: int, end: int, offsets: NDArray[np.int64]) -> Self:
        """Return the records with indices from `start` up to `end`, at their true `offsets`.

        The records must have been decoded with their indices as offsets, which lets one `decode`
        call serve several partitions.
        """

        def translate_position(position: Any) -> Any:
            index = get_offset(position)
            return position + make_position(offsets[index] - index)

        low, high, events = make_position(start), make_position(end), []
        for batch, positions in self.events:
            start_row, end_row = positions.searchsorted((low, high)).tolist()
            if start_row < end_row:
                rows = slice(start_row, end_row)
                events.append((batch[rows], translate_position(positions[rows])))
        non_events = [
            (int(translate_position(position)), item)
            for position, item in self.non_events
            if low <= position < high
        ]
        return type(self)(events, non_events)


class Decoder:
    """Decodes the records of the input topic named `topic`, such as "trades".

    `features` names the features to extract from JSON events; any other is ignored. `pack` converts
    each table of valid events into a sliceable batch.
    """

    def __init__(
        self,
        topic: str,
        features: Sequence[str] = (),
        pack: Callable[[pa.Table], Any] = lambda table: table,
    ) -> None:
        self._topic, self._feature_names, self._pack = topic, list(features), pack
        value_types = {
            field.name: (
                json_scanner.NUMBER
                if isinstance(field, NumberField | TimeField)
                else json_scanner.TEXT
            )
            for spec in list_topic_specs(topic)
            for field in spec.fields
        } | {"heartbeat": json_scanner.ANY_SCALAR}
        self._field_names = list(value_types)
        self._scanner = json_scanner.Scanner(value_types, features)

    def decode(
        self, values: Sequence[bytes | None] | pa.Array, offsets: NDArray[np.int64], now: int
    ) -> DecodedRecords:
        """Decode the record `values` at `offsets`. `now` is the wall clock in Unix microseconds."""
        output, max_ts = DecodedRecords([], []), now + _MAX_CLOCK_SKEW_MICROS
        record_positions = offsets << _ROW_BITS
        records = values if isinstance(values, pa.Array) else pa.array(values, pa.binary())
        try:
            # The cast succeeds unless a record is not UTF-8, and a frame never is.
            runs = [(records.cast(pa.string()), record_positions)]
        except pa.ArrowInvalid:
            runs = list(_split_into_runs(records.to_pylist(), record_positions, output))
        for run, positions in runs:
            if isinstance(run, pa.Table):
                self._add_frames(run, positions, max_ts, output)
            else:
                self._add_json_records(run, positions, max_ts, output)
        output.non_events.sort(key=lambda entry: entry[0])
        return output

    def _add_frames(
        self, table: pa.Table, positions: _Positions, max_ts: int, output: DecodedRecords
    ) -> None:
        """Add to `output` the rows of `table`, which is a concatenation of frames."""
        try:
            rejected = self._add_valid_events(table, positions, max_ts, output)
        except (pa.ArrowException, ValueError, OverflowError) as error:
            # An unsupported column must not crash the worker at every restart. Retry each frame
            # separately, so that only the frame that fails becomes a dead letter.
            frame_starts = np.flatnonzero(np.diff(positions >> _ROW_BITS, prepend=-1)).tolist()
            if len(frame_starts) == 1:
                reason = f"frame cannot be read: {error!s:.200}"
                output.non_events.append(
                    (int(positions[0]), DeadLetter(reason, _encode_row(table, 0)))
                )
                return
            for start, end in itertools.pairwise([*frame_starts, len(table)]):
                self._add_frames(table[start:end], positions[start:end], max_ts, output)
            return
        for row, reason in rejected:
            position = int(positions[row])
            row_in_frame = position - make_position(get_offset(position))
            dead_letter = DeadLetter(reason, _encode_row(table, row), row_in_frame)
            output.non_events.append((position, dead_letter))

    def _add_json_records(
        self, records: pa.Array, positions: _Positions, max_ts: int, output: DecodedRecords
    ) -> None:
        def reject_record(index: int, reason: str) -> None:
            value = records[index].as_py() or ""
            output.non_events.append((int(positions[index]), DeadLetter(reason, value.encode())))

        scanned_columns, statuses = self._scanner.scan_records(records)
        for index in np.flatnonzero(statuses).tolist():
            reject_record(
                index, self._describe_status(int(statuses[index]), records[index].as_py())
            )
        record_indices = np.flatnonzero(statuses == json_scanner.OK)
        columns = self._name_columns(scanned_columns)
        producer_names = columns.pop("heartbeat", None)
        table = pa.table(columns or {"ts": pa.nulls(len(record_indices))})
        if producer_names is not None:
            is_heartbeat = producer_names.is_valid().to_numpy(zero_copy_only=False)
            for index in record_indices[is_heartbeat].tolist():
                try:
                    heartbeat = decode_heartbeat(orjson.loads(records[index].as_py()), max_ts)
                    output.non_events.append((int(positions[index]), heartbeat))
                except (InvalidInput, orjson.JSONDecodeError):
                    reject_record(index, _INVALID_HEARTBEAT)
            table, record_indices = table.filter(~is_heartbeat), record_indices[~is_heartbeat]
        if len(record_indices):
            rejected = self._add_valid_events(table, positions[record_indices], max_ts, output)
            for row, reason in rejected:
                reject_record(int(record_indices[row]), reason)

    def _name_columns(self, scanned_columns: list[pa.Array | None]) -> dict[str, pa.Array]:
        """Return the scanner's non-empty columns by name, with the features as one struct."""
        fields = zip(self._field_names, scanned_columns, strict=False)
        columns = {name: column for name, column in fields if column is not None}
        features = zip(self._feature_names, scanned_columns[len(self._field_names) :], strict=True)
        if present := {name: column for name, column in features if column is not None}:
            columns[FEATURES] = pa.StructArray.from_arrays(present.values(), present)
        return columns

    def _add_valid_events(
        self, table: pa.Table, positions: _Positions, max_ts: int, output: DecodedRecords
    ) -> list[tuple[int, str]]:
        """Add the valid rows of `table` to `output`; return the index and reason of the rest."""
        result = check_topic_events(self._topic, table, max_ts)
        if result.rejected:
            positions = np.delete(positions, [row for row, _ in result.rejected])
        if len(positions):
            output.events.append((self._pack(result.events), positions))
        return result.rejected

    def _describe_status(self, status: int, record: str | None) -> str:
        """Return the dead-letter reason for a scanner status other than OK."""
        if not record:
            return "empty record: a tombstone or no bytes"
        if status >= json_scanner.WRONG_TYPE:
            return f"{self._field_names[status - json_scanner.WRONG_TYPE]} has the wrong JSON type"
        return _SCAN_REASONS[status]


def _split_into_runs(
    values: Sequence[bytes | None], record_positions: _Positions, output: DecodedRecords
) -> Iterator[tuple[pa.Table | pa.Array, _Positions]]:
    """Yield each run of consecutive records of one form, with the position of each of its rows.

    Frames with one schema become a table, and text records a string array. A record that is neither
    a readable frame nor UTF-8 is added to `output` as a dead letter.
    """
    records: list[tuple[pa.Schema | None, int, pa.Table | str | None]] = []
    for position, value in zip(record_positions.tolist(), values, strict=True):
        try:
            if value and value.startswith(FRAME_START):
                frame = decode_frame(value)
                records.append((frame.schema, position, frame))
            else:
                records.append((None, position, None if value is None else value.decode()))
        except (InvalidInput, UnicodeDecodeError) as error:
            reason = str(error) if isinstance(error, InvalidInput) else "json is not UTF-8"
            output.non_events.append((position, DeadLetter(reason, value or b"")))
    for schema, run in itertools.groupby(records, lambda record: record[0]):
        _, positions, contents = zip(*run, strict=True)
        if schema is None:
            yield pa.array(contents, pa.string()), np.array(positions, np.int64)
        else:
            frames = zip(positions, contents, strict=True)
            row_positions = [position + np.arange(len(frame)) for position, frame in frames]
            yield pa.concat_tables(contents), np.concatenate(row_positions)


def _encode_row(table: pa.Table, row: int) -> bytes:
    """Return a row as JSON. Arrow formats the values, since an invalid one may not fit Python."""
    cells = (
        column.slice(row, 1).combine_chunks().to_string(skip_new_lines=True)
        for column in table.columns
    )
    return orjson.dumps(dict(zip(table.column_names, cells, strict=True)))
