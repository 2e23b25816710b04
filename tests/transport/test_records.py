"""The record batch parser, on batches that kafka-python builds."""

import pytest
from kafka import TopicPartition
from kafka.record.default_records import DefaultRecordBatchBuilder

from probbot.errors import ProbbotError
from streams.kafka.overrides.records import _FetchedBytes, _SpanRecords, extract_values

VALUES = [b"a", None, b"", b"x" * 70_000, b"last"]


def build_batch(base_offset, codec=0, offset_step=1):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20)
    for index, value in enumerate(VALUES):
        builder.append(
            index * offset_step,
            1_700_000_000_000 - index,
            b"k" * index or None,
            value,
            [("h", b"v")],
        )
    return base_offset.to_bytes(8) + bytes(builder.build())[8:]


def read_span(data, offset):
    (span,) = _SpanRecords(TopicPartition("t", 0), _FetchedBytes(data), None, offset)
    values, offsets, _ = extract_values([span])
    return values.to_pylist(), offsets.tolist(), span.end


@pytest.mark.parametrize("codec", [0, 1, 3], ids=["plain", "gzip", "lz4"])
def test_a_span_starts_at_the_seek_offset_and_omits_a_truncated_batch(codec):
    data = build_batch(10, codec) + build_batch(15, codec) + build_batch(20, codec)[:-1]
    assert read_span(data, 12) == (
        [value or b"" for value in (VALUES * 2)[2:]],
        [*range(12, 20)],
        20,
    )


def test_records_keep_their_offsets_across_gaps():
    assert read_span(build_batch(0, offset_step=3), 0)[1:] == ([0, 3, 6, 9, 12], 13)


def test_a_corrupt_batch_is_an_error():
    with pytest.raises(ProbbotError, match="corrupt batch at offset 5"):
        read_span(build_batch(5).replace(b"last", b"lost"), 5)
