"""A dictionary-encoded column must behave like the equivalent string column."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probbot.engine.batch import Batch
from probbot.events.dictionary import LOW_CARDINALITY_FIELDS
from probbot.events.kinds import TRADE_SPEC
from probbot.events.validation import check_events
from probbot.features.hierarchy import Features
from probbot.settings.engine import ModelSettings
from streams.codec.wire import decode_frame, encode_frames
from streams.kafka.partitioning import split_by_partition

ROW_COUNT = 8
TEXTS = ["yes", "no", "YES ", "", "Kalshi", "kalshi", "é", "x" * 3000]


@st.composite
def generate_trades(draw):
    """Generate trades whose dictionaries may have unused, duplicate, empty and invalid values."""
    columns = {"ts": 1.7e9 + np.arange(ROW_COUNT), "price": np.full(ROW_COUNT, 0.5)}
    for name in ("market", *draw(st.sets(st.sampled_from(LOW_CARDINALITY_FIELDS), max_size=3))):
        texts = draw(st.lists(st.sampled_from(TEXTS), max_size=4))
        index = st.sampled_from([*range(len(texts)), *[None] * (not texts or draw(st.booleans()))])
        indices = pa.array(
            draw(st.lists(index, min_size=ROW_COUNT, max_size=ROW_COUNT)), pa.int32()
        )
        columns[name] = pa.DictionaryArray.from_arrays(indices, pa.array(texts, pa.string()))
    return pa.table(columns).slice(draw(st.integers(0, 2)))


def decode_dictionaries(table):
    fields = [
        (field.name, pa.string() if field.name in LOW_CARDINALITY_FIELDS else field.type)
        for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def validate_rows(table):
    result = check_events("trades", table)
    return result.events.to_pylist(), result.rejected


def pack_batch(table):
    events = check_events("trades", table).events
    trades = Batch.from_table(events, Features(ModelSettings())).trades if len(events) else None
    names = ("name", "venue", "event", "cluster", "category", "taker", "id")
    return trades is not None and [trades[name].tolist() for name in names]


def partition_rows(table):
    events = check_events("trades", table).events
    return [
        (partition, rows.to_pylist())
        for partition, rows in split_by_partition(TRADE_SPEC, events, 4)
    ]


def round_trip_frames(table):
    return [row for frame in encode_frames(table) for row in decode_frame(frame).to_pylist()]


@pytest.mark.parametrize(
    "operation", [validate_rows, pack_batch, partition_rows, round_trip_frames]
)
@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(generate_trades())
def test_dictionary_encoding_does_not_change_the_result(operation, table):
    assert operation(table) == operation(decode_dictionaries(table))
