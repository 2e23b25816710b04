"""The wire formats of frames (Arrow IPC streams of many events) and of heartbeats."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from probbot.errors import InvalidInput
from probbot.events.casts import is_scalar_type, to_time
from probbot.events.dictionary import DICTIONARY_TYPE, compact_dictionary, is_supported_dictionary
from probbot.events.fields import FEATURES
from probbot.events.kinds import EVENT_SPECS
from probbot.events.validation import MIN_TIMESTAMP, get_byte_lengths

FRAME_START = b"\xff\xff\xff\xff"
"""The first bytes of an Arrow IPC stream. They are not valid UTF-8, so no JSON starts with them."""
MAX_FRAME_ROWS = 100_000
MAX_FRAME_COLUMNS = 256
MAX_DECODED_FRAME_BYTES = 64 << 20

_MAX_RECORD_BYTES = 900_000  # Kafka's default limit is 1 MB.
_MAX_DICTIONARY_BYTES = 50_000  # Every frame of a table repeats the whole dictionary.
_MAX_PRODUCER_NAME_LENGTH = 200
_CANONICAL_TYPES = {
    pa.string_view(): pa.string(),
    pa.large_string(): pa.string(),
    pa.float16(): pa.float64(),
}


@dataclass(frozen=True)
class Heartbeat:
    """A producer's watermark: it will send no event earlier than `ts` to this topic."""

    producer: str
    ts: int
    """In Unix microseconds."""
    ended: bool
    """Whether the producer will send nothing more."""


def encode_heartbeat(producer: str, ts_micros: int, ended: bool) -> bytes:
    return orjson.dumps({"heartbeat": producer, "ts": ts_micros, "ended": ended})


def decode_heartbeat(record: dict[str, Any], max_ts: int) -> Heartbeat:
    """Validate a parsed JSON record that has a `heartbeat` field. `max_ts` bounds its `ts`."""
    producer, ts, ended = record["heartbeat"], record.get("ts"), record.get("ended", False)
    has_name = isinstance(producer, str) and 0 < len(producer) <= _MAX_PRODUCER_NAME_LENGTH
    if not (has_name and isinstance(ended, bool)):
        raise InvalidInput("heartbeat must name its producer, and `ended` must be a boolean")
    micros = to_time(pa.array([str(ts)]))[0].value
    if micros is None or not MIN_TIMESTAMP <= micros <= max_ts:
        raise InvalidInput("heartbeat must have a ts from 1980 to now")
    return Heartbeat(producer, micros, ended)


def encode_frames(table: pa.Table) -> Iterator[bytes]:
    """Yield `table` as Arrow IPC streams, each of which fits in a Kafka record."""
    for index, field in enumerate(table.schema):
        if field.type == DICTIONARY_TYPE:
            column = compact_dictionary(table[index].combine_chunks())
            if column.dictionary.nbytes >= _MAX_DICTIONARY_BYTES:
                column = column.cast(pa.string())
            table = table.set_column(index, field.name, column)
    estimated_rows = int(0.9 * _MAX_RECORD_BYTES * len(table) / max(table.nbytes, 1))
    rows_per_frame = max(1, min(MAX_FRAME_ROWS, estimated_rows))
    start = 0
    while start < len(table):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.slice(start, rows_per_frame))
        if sink.tell() > _MAX_RECORD_BYTES and rows_per_frame > 1:
            rows_per_frame //= 2
        else:
            yield sink.getvalue().to_pybytes()
            start += rows_per_frame


def decode_frame(record: bytes) -> pa.Table:
    """Return the columns of a frame that any event kind declares.

    Raises `InvalidInput` if the frame is corrupt or exceeds a limit.
    """
    try:
        table = _read_declared_columns(record)
        _validate_columns(table)
        return _cast_to_canonical_types(table)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InvalidInput(f"frame cannot be read: {error!s:.200}") from None


def _read_declared_columns(record: bytes) -> pa.Table:
    # With Arrow's own compression, a small record could allocate any amount of memory.
    for message in pa.ipc.MessageReader.open_stream(record):
        if message.type != "schema" and _is_compressed(message):
            raise ValueError("its buffers are compressed; use Kafka's compression instead")
    source = pa.BufferReader(record)
    table = pa.ipc.open_stream(source).read_all()
    if source.tell() < len(record):
        raise ValueError("it has trailing bytes")
    if len(table) > MAX_FRAME_ROWS or table.num_columns > MAX_FRAME_COLUMNS:
        raise ValueError(f"it has over {MAX_FRAME_ROWS} rows or {MAX_FRAME_COLUMNS} columns")
    declared = {name for spec in EVENT_SPECS.values() for name in spec.column_names}
    return table.select(
        [index for index, name in enumerate(table.column_names) if name in declared]
    )


def _validate_columns(table: pa.Table) -> None:
    if not (len(table) and table.num_columns):
        raise ValueError("it has no events")
    table.validate(full=True)
    if any(pa.types.is_struct(field.type) and field.name != FEATURES for field in table.schema):
        raise ValueError(f"only `{FEATURES}` may be a struct")
    flattened = table.flatten()
    if len(set(flattened.column_names)) < flattened.num_columns:
        raise ValueError("two columns have the same name")
    for field in flattened.schema:
        if not is_scalar_type(field.type):
            raise ValueError(f"{field.name} is not text, a number or a time")
    if sum(map(_count_expanded_bytes, flattened.columns)) > MAX_DECODED_FRAME_BYTES:
        raise ValueError(f"its text exceeds {MAX_DECODED_FRAME_BYTES >> 20} MB when decoded")


def _cast_to_canonical_types(table: pa.Table) -> pa.Table:
    """Replace the types that pandas and Polars write but that some Arrow kernels do not support."""
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        stays_encoded = all(is_supported_dictionary(name, chunk) for chunk in column.chunks)
        if not stays_encoded and (data_type := _get_canonical_type(column.type)) != column.type:
            table = table.set_column(index, name, column.cast(data_type))
    return table


def _get_canonical_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, _get_canonical_type(field.type)) for field in data_type])
    if pa.types.is_dictionary(data_type):
        return _get_canonical_type(data_type.value_type)
    return _CANONICAL_TYPES.get(data_type, data_type)


def _is_compressed(message: pa.Message) -> bool:
    # pyarrow does not expose this, so the FlatBuffer is read as Arrow's Message.fbs defines it:
    # `header` is field 2 of a Message, `data` is field 1 of a DictionaryBatch, and `compression` is
    # field 3 of a RecordBatch. Arrow has already verified the FlatBuffer.
    metadata = message.metadata.to_pybytes()

    def read_integer(offset: int, size: int) -> int:
        return int.from_bytes(metadata[offset : offset + size], "little", signed=size == 4)

    table = read_integer(0, 4)
    for field_index in (2, 1, 3) if message.type == "dictionary" else (2, 3):
        vtable = table - read_integer(table, 4)
        entry, vtable_size = 4 + 2 * field_index, read_integer(vtable, 2)
        field_offset = read_integer(vtable + entry, 2) if entry < vtable_size else 0
        if not field_offset:
            return False
        table += field_offset + read_integer(table + field_offset, 4)
    return True


def _count_expanded_bytes(column: pa.ChunkedArray) -> int:
    """Return the size as plain strings of a column whose rows can share text; 0 for any other."""
    if pa.types.is_dictionary(column.type):
        chunks = [(chunk.dictionary.cast(pa.string()), chunk.indices) for chunk in column.chunks]
        return sum(
            int(get_byte_lengths(dictionary).take(indices.drop_null()).sum())
            for dictionary, indices in chunks
        )
    if column.type == pa.string_view():  # A view is four 32-bit words. The first is its length.
        views = (
            np.frombuffer(chunk.buffers()[1], np.uint32, 4 * len(chunk))
            for chunk in column.chunks
            if len(chunk)
        )
        return sum(int(view[::4].sum()) for view in views)
    return 0
