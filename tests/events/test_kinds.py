"""Declaring an `EventSpec` is enough to validate, describe, decode and partition a new kind."""

import operator
import subprocess
import sys

import numpy as np
import orjson
import pyarrow as pa
import pytest
from aiokafka.partitioner import DefaultPartitioner
from jsonschema import Draft202012Validator

from probbot.events.fields import ChoiceField, CrossFieldRule, NumberField, TextField, TimeField
from probbot.events.kinds import (
    EVENT_SPECS,
    TRADE_SPEC,
    EventSpec,
    WatermarkRole,
    list_input_topics,
)
from probbot.events.schema import TIME
from probbot.events.validation import check_events
from streams.codec.decoder import Decoder, get_offset
from streams.codec.wire import encode_frames
from streams.json_schemas import build_json_schemas
from streams.kafka.partitioning import split_by_partition

NOW = 1_800 * 10**12
TS = 1_700_000_000

RATING_SPEC = EventSpec(
    name="ratings",
    title="Rating",
    fields=(
        TextField("market", "The rated market.", required=True),
        TextField("author", "The author of the rating.", lowercase=True),
        TimeField("ts", "The time of the rating.", required=True),
        NumberField("score", "The score.", required=True, exclusive_minimum=0, maximum=5),
        ChoiceField("outlook", "The expected change.", choices=("up", "down")),
        TimeField("valid_until", "The expiry of the rating."),
    ),
    rules=(CrossFieldRule(("valid_until", "ts"), operator.lt, "valid_until is before ts"),),
    key_fields=("author", "market"),
    watermark_role=WatermarkRole.LEARNED,
)
RATING = {"market": "m", "ts": TS, "score": 5}
FIELD_VIOLATIONS = [("score", 0), ("score", 6), ("score", None), ("outlook", "x"), ("market", "")]

DEPTH_SPEC = EventSpec(
    name="depths",
    title="Depth",
    fields=tuple(
        TRADE_SPEC.fields_by_name[name] for name in ("market", "ts", "bid_size", "ask_size")
    ),
    rules=(
        CrossFieldRule(
            ("bid_size", "ask_size"),
            lambda bid_size, ask_size: np.isnan(bid_size) & np.isnan(ask_size),
            "bid_size or ask_size is required",
        ),
    ),
    key_fields=("market",),
    watermark_role=WatermarkRole.PRICED,
    shared_topic=TRADE_SPEC.name,
)


@pytest.fixture(autouse=True)
def declared_specs(monkeypatch):
    for spec in (RATING_SPEC, DEPTH_SPEC):
        monkeypatch.setitem(EVENT_SPECS, spec.name, spec)


def decode_events(topic, events, wire_format):
    """Return the valid rows, and the kind of each dead letter, by offset."""
    if wire_format == "json":
        values = [orjson.dumps(event) for event in events]
    else:
        columns = {name: [event.get(name) for event in events] for name in set().union(*events)}
        table = pa.table(columns)
        values = [next(encode_frames(table.slice(row, 1))) for row in range(len(table))]
    decoded = Decoder(topic).decode(values, np.arange(len(values)), NOW)
    rows = {
        get_offset(int(position)): row
        for table, positions in decoded.events
        for position, row in zip(positions, table.to_pylist(), strict=True)
    }
    return rows, {get_offset(position): item.kind for position, item in decoded.non_events}


def test_a_valid_event_is_normalized_and_cast_to_the_arrow_schema():
    event = RATING | {"author": "Ann", "outlook": " UP", "valid_until": TS}
    events = check_events("ratings", pa.Table.from_pylist([event])).events
    assert events.select(RATING_SPEC.schema.names).schema == RATING_SPEC.schema
    assert RATING_SPEC.schema.field("valid_until").type == TIME
    assert (events["author"][0].as_py(), events["outlook"][0].as_py()) == ("ann", "up")


@pytest.mark.parametrize(("field", "value"), [*FIELD_VIOLATIONS, ("valid_until", TS - 1)])
def test_validation_enforces_the_declared_constraints(field, value):
    result = check_events("ratings", pa.Table.from_pylist([RATING | {field: value}, RATING]))
    assert [(row, reason.split()[0]) for row, reason in result.rejected] == [(0, field)]


def test_a_cross_field_rule_treats_a_missing_column_as_absent_values():
    result = check_events("depths", pa.table({"market": ["a", "b"], "ts": [TS, TS]}))
    assert result.rejected == [(row, "bid_size or ask_size is required") for row in (0, 1)]


def test_the_json_schema_has_the_declared_constraints():
    schema = build_json_schemas()["rating.json"]
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    assert schema["required"] == ["market", "ts", "score"]
    assert validator.is_valid(RATING | {"outlook": "up", "author": None})
    assert not any(validator.is_valid(RATING | {name: value}) for name, value in FIELD_VIOLATIONS)


@pytest.mark.parametrize("wire_format", ["json", "frames"])
def test_the_decoder_extracts_and_validates_the_declared_fields(wire_format):
    events = [RATING | {"outlook": "down", "undeclared": 1}, RATING | {"score": 9}]
    rows, dead_letters = decode_events("ratings", events, wire_format)
    assert list(rows) == [0]
    assert set(rows[0]) == {"market", "ts", "score", "outlook"}
    assert (rows[0]["score"], rows[0]["outlook"]) == (5, "down")
    assert dead_letters == {1: "score"}


@pytest.mark.parametrize("wire_format", ["json", "frames"])
def test_kinds_that_share_a_topic_are_decoded_in_log_order(wire_format):
    fields = [{"bid_size": 3}, {"price": 0.5}, {}, {"price": 22.0}, {"ask_size": 4}]
    events = [{"market": "m", "ts": TS} | extra for extra in fields]
    rows, dead_letters = decode_events("trades", events, wire_format)
    assert [(offset, row["price"], row["ask_size"]) for offset, row in rows.items()] == [
        (0, None, None),
        (1, 0.5, None),
        (4, None, 4),
    ]
    assert dead_letters == {2: "bid_size", 3: "price"}


def test_only_a_kind_without_a_shared_topic_adds_an_input_topic():
    assert list_input_topics() == ["trades", "resolutions", "ratings"]


def test_events_are_partitioned_by_the_first_key_field_that_is_not_empty():
    rows = [{"market": f"m{n}", "author": (None, "", f"a{n}")[n % 3]} for n in range(60)]
    expected = {}
    for row in rows:
        key = (row["author"] or row["market"]).encode()
        expected.setdefault(DefaultPartitioner()(key, range(4), None), []).append(row)
    partitions = split_by_partition(RATING_SPEC, pa.Table.from_pylist(rows), 4)
    assert {partition: events.to_pylist() for partition, events in partitions} == expected


def test_the_subscriber_loads_the_specs_without_heavy_libraries():
    code = "import sys, streams.subscriber, streams.kafka.overrides; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "probbot.events.kinds" in modules
    assert not modules & {"pyarrow", "numpy", "numba", "faust", "aiokafka"}
