"""Parsing of Kafka record batches into one Arrow column, with no Python object for a record.

The layout is that of "Message Format" in Kafka's documentation. `_FetchedBytes` and `_SpanRecords`
replace private classes of aiokafka 0.14, so that version is pinned.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import lz4.frame
import numpy as np
import pyarrow as pa
from aiokafka import codec
from aiokafka.consumer import fetcher
from crc32c import crc32c
from numpy.typing import NDArray

from probbot.errors import ProbbotError
from probbot.runtime.intrinsics import copy_bytes
from probbot.runtime.jit import compile_inline, compile_kernel

_BATCH_HEADER = struct.Struct(">qi4xbIhi16xq6xi")
"""baseOffset, batchLength, magic, crc, attributes, lastOffsetDelta, producerId, recordsCount."""
_LENGTH_START, _LENGTH_END = 8, 12
"""The byte range of batchLength, which counts the bytes that follow it."""
_CRC_END = 21
"""The checksum covers a batch from this byte on."""
_CODEC_MASK, _TRANSACTIONAL_FLAG, _CONTROL_FLAG = 7, 16, 32
_DECOMPRESSORS: Any = (
    lambda data: data,
    codec.gzip_decode,
    codec.snappy_decode,
    lz4.frame.decompress,
    codec.zstd_decode,
)
_MAX_SPAN_BYTES = 16 << 20
"""Once a span has this many decompressed bytes, the remaining batches are fetched again."""

_Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Span:
    """The committed records of one partition, from offset `start` up to but excluding `end`."""

    start: int
    end: int
    batches: list[tuple[int, int, _Bytes]]
    """The base offset, record count and decompressed payload of each batch."""
    size: int
    """The total size of the payloads, in bytes."""


def extract_values(spans: Sequence[Span]) -> tuple[pa.Array, NDArray[np.int64], list[int]]:
    """Return the value and offset of every record in `spans`, and the spans' boundaries.

    Span i has the rows from `boundaries[i]` up to `boundaries[i + 1]`. A tombstone has an empty
    value.
    """
    max_count = sum(count for span in spans for _, count, _ in span.batches)
    data = np.empty(sum(span.size for span in spans), np.uint8)
    value_ends, offsets = np.zeros(max_count + 1, np.int32), np.empty(max_count, np.int64)
    count, boundaries = 0, [0]
    for span in spans:
        for base_offset, record_count, payload in span.batches:
            count = _append_values(
                payload, record_count, base_offset, span.start, data, value_ends, offsets, count
            )
            if count < 0:
                raise ProbbotError(f"Kafka sent a malformed batch at offset {base_offset}")
        boundaries.append(count)
    buffers = [None, pa.py_buffer(value_ends), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), count, buffers), offsets[:count], boundaries


def install_span_fetcher() -> None:
    """Patch aiokafka so that every consumer in this process returns one `Span` per partition."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _FetchedBytes, _SpanRecords


class _FetchedBytes:
    """Replaces `aiokafka.record.memory_records.MemoryRecords` in `aiokafka.consumer.fetcher`.

    It holds one partition's bytes from a fetch response, unparsed: complete batches, possibly
    followed by a truncated one. The fetcher calls `size_in_bytes` and `has_next`.
    """

    def __init__(self, data: bytes) -> None:
        self.data = memoryview(data or b"")

    def size_in_bytes(self) -> int:
        return len(self.data)

    def has_next(self, index: int = 0) -> bool:
        """Return whether a complete batch starts at byte `index`."""
        length = int.from_bytes(self.data[index + _LENGTH_START : index + _LENGTH_END])
        return index + max(_LENGTH_END + length, _BATCH_HEADER.size) <= len(self.data)


class _SpanRecords:
    """Replaces `aiokafka.consumer.fetcher.PartitionRecords`.

    The original yields a `ConsumerRecord` for each record; this class yields a single `Span`. It
    verifies checksums and omits control batches and aborted transactions, as the isolation level
    `read_committed` requires. The fetcher then sets its position to `next_fetch_offset`.
    """

    def __init__(
        self, tp: Any, fetched: _FetchedBytes, aborted: list[Any] | None, offset: int, *_: object
    ) -> None:
        self._tp, self._fetched, self.next_fetch_offset = tp, fetched, offset
        # (producer id, first offset) pairs, with the lowest offset last.
        self._aborted_transactions = sorted(aborted or (), key=lambda transaction: -transaction[1])
        self._aborted_producers: set[int] = set()

    def __iter__(self) -> Iterator[Span]:
        start, data = self.next_fetch_offset, self._fetched.data
        batches, index, size = [], 0, 0
        while size < _MAX_SPAN_BYTES and self._fetched.has_next(index):
            header = _BATCH_HEADER.unpack_from(data, index)
            base_offset, length, magic, crc, attributes, last_delta, producer_id, count = header
            batch = data[index : index + _LENGTH_END + length]
            index += _LENGTH_END + length
            if magic != 2 or crc32c(batch[_CRC_END:]) != crc:
                raise ProbbotError(
                    f"{self._tp.topic} partition {self._tp.partition} has a corrupt batch at "
                    f"offset {base_offset}, or one in a format older than Kafka 0.11"
                )
            if self._is_committed_data(base_offset, attributes, producer_id):
                payload = np.frombuffer(
                    _DECOMPRESSORS[attributes & _CODEC_MASK](batch[_BATCH_HEADER.size :]), np.uint8
                )
                payload.flags.writeable = False
                batches.append((base_offset, count, payload))
                size += len(payload)
            self.next_fetch_offset = max(self.next_fetch_offset, base_offset + last_delta + 1)
        yield Span(start, self.next_fetch_offset, batches, size)

    def _is_committed_data(self, base_offset: int, attributes: int, producer_id: int) -> bool:
        """Return whether a batch holds committed records. Call it for every batch, in order.

        An aborted transaction extends from the first offset that the broker lists for it to its
        producer's next control batch.
        """
        while self._aborted_transactions and self._aborted_transactions[-1][1] <= base_offset:
            self._aborted_producers.add(self._aborted_transactions.pop()[0])
        if attributes & _CONTROL_FLAG:
            self._aborted_producers.discard(producer_id)
            return False
        return not (attributes & _TRANSACTIONAL_FLAG and producer_id in self._aborted_producers)


@compile_kernel
def _append_values(
    payload: _Bytes,
    record_count: int,
    base_offset: int,
    min_offset: int,
    data: _Bytes,
    value_ends: NDArray[np.int32],
    offsets: NDArray[np.int64],
    count: int,
) -> int:
    """Append to `data`, `value_ends` and `offsets` the batch's records from `min_offset` on.

    Those arrays hold `count` records so far. Returns the new count, or -1 for a malformed batch.
    """
    record_end = 0
    for _ in range(record_count):
        length, index = _read_varint(payload, record_end)
        record_end = index + length
        _, index = _read_varint(payload, index + 1)  # Skip attributes and timestampDelta.
        offset_delta, index = _read_varint(payload, index)
        key_size, index = _read_varint(payload, index)
        size, index = _read_varint(payload, index + min(max(key_size, 0), len(payload)))
        size = max(size, 0)
        if not 0 < length <= len(payload) or record_end > len(payload) or size > record_end - index:
            return -1
        if base_offset + offset_delta >= min_offset:
            copy_bytes(data, value_ends[count], payload, index, size)
            offsets[count], value_ends[count + 1] = (
                base_offset + offset_delta,
                value_ends[count] + size,
            )
            count += 1
    return count


@compile_inline
def _read_varint(payload: _Bytes, index: int) -> tuple[int, int]:
    """Return the zigzag varint at `index`, and the index after it."""
    value = shift = 0
    byte = 0x80
    while byte & 0x80 and index < len(payload) and shift < 64:
        byte = payload[index]
        value |= (byte & 0x7F) << shift
        index, shift = index + 1, shift + 7
    return value >> 1 ^ -(value & 1), index
