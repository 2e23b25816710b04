"""The decoder, compared with other JSON parsers and given corrupt records."""

import json
import random

import numpy as np
import orjson
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streams.codec import json_scanner
from streams.codec.decoder import DeadLetter, Decoder, get_offset
from streams.codec.wire import Heartbeat, encode_frames, encode_heartbeat

NOW = 1_800 * 10**12
VALID_TRADE = {"market": "a", "ts": 1_700_000_000, "price": 0.5}


def decode_values(values, features=("league",)):
    return Decoder("trades", features).decode(values, np.arange(len(values)), NOW)


def list_rows(decoded):
    return [row for table, _ in decoded.events for row in table.to_pylist()]


def encode_frame(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["price", "features", ""]), inner)
    ),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.text(min_size=1),
    st.floats(1e-9, 0.999),
    json_values,
    st.booleans(),
    st.sampled_from([None, 2]),
)
def test_json_values_round_trip(text, price, extra, ascii_only, indent):
    event = {"x": extra, **VALID_TRADE, "title": text, "price": price, "features": {"league": text}}
    (row,) = list_rows(
        decode_values([json.dumps(event, ensure_ascii=ascii_only, indent=indent).encode()])
    )
    assert (row["title"], row["price"], row["features"]) == (text, price, {"league": text})


def corrupt_bytes(original, rng, alphabet):
    data = bytearray(original)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(data))
        data[index : index + rng.randint(0, 2)] = rng.choices(alphabet, k=rng.randint(0, 2))
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def test_the_scanner_accepts_the_same_records_as_orjson():
    original = (
        rb'{"a":"x\u00e9\ud83d\ude00\n long enough","b":[-1.5e+3,0,{},[true,false]],"c":null}'
    )
    rng = random.Random(1)
    texts = [
        corrupt_bytes(original, rng, b'{}[]",:\\ u0dE19.-+tn\n\x00').decode() for _ in range(50_000)
    ]

    def is_object(text):
        try:
            return isinstance(orjson.loads(text), dict)
        except orjson.JSONDecodeError as error:
            return None if "infinity" in str(error) else False

    _, statuses = json_scanner.Scanner({"z": json_scanner.ANY_SCALAR}, []).scan_records(
        pa.array(texts)
    )
    results = [
        (text, is_object(text), status == json_scanner.OK)
        for text, status in zip(texts, statuses, strict=True)
    ]
    assert sum(actual for _, _, actual in results) > 1000
    assert [text for text, expected, actual in results if expected not in (None, actual)] == []


@pytest.mark.parametrize("wire_format", ["json", "frame"])
def test_a_corrupt_record_is_accounted_for_and_shifts_no_other_offset(wire_format):
    event = VALID_TRADE | {
        "taker": "yes",
        "ts": "2024-01-01T00:00:00Z",
        "features": {"league": "x"},
    }
    table = pa.Table.from_pylist([event] * 3)
    table = table.append_column("title", pa.array(["t"] * 3).dictionary_encode())
    original = orjson.dumps(event) if wire_format == "json" else encode_frame(table)
    rng, values = random.Random(2), []
    for index in range(3000):
        if wire_format == "json":
            values.append(corrupt_bytes(original, rng, range(256)))
        else:
            data = bytearray(original)
            data[rng.randrange(len(data))] = rng.randrange(256)
            values.append(bytes(data))
        values.append(orjson.dumps(VALID_TRADE | {"market": f"good{index}"}))
    decoded = decode_values(values)
    markets = {
        get_offset(int(position)): market
        for events, positions in decoded.events
        for position, market in zip(positions, events["market"].to_pylist(), strict=True)
    }
    assert all(markets[2 * index + 1] == f"good{index}" for index in range(3000))
    assert {*markets, *(get_offset(position) for position, _ in decoded.non_events)} == set(
        range(len(values))
    )


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b"[]", "json"),
        (orjson.dumps(VALID_TRADE) * 2, "json"),
        (b'{"market":"a","ts":1700000000,"price":NaN}', "json"),
        (b'{"x":' + b"[" * 50_000, "json"),
        (orjson.dumps(VALID_TRADE | {"x": "y" * 200_000}), "json"),
        (b'{"market":"\xe9"}', "json"),
        (orjson.dumps(VALID_TRADE | {"price": [0.5]}), "price"),
        (orjson.dumps(VALID_TRADE | {"market": True}), "market"),
        (orjson.dumps(VALID_TRADE | {"features": 3}), "features"),
        (orjson.dumps(VALID_TRADE | {"ts": NOW + 10**9}), "ts"),
        (encode_heartbeat("feed", NOW + 10**9, False), "heartbeat"),
        (encode_frame(pa.Table.from_pylist([VALID_TRADE]))[:-40], "frame"),
        (encode_frame(pa.Table.from_pylist([VALID_TRADE]), compression="zstd"), "frame"),
        (encode_frame(pa.table({"ts": pa.nulls(200_000)})), "frame"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_record_becomes_a_dead_letter_of_the_expected_kind(value, kind):
    decoded = decode_values([orjson.dumps(VALID_TRADE), value, orjson.dumps(VALID_TRADE)])
    ((position, dead_letter),) = decoded.non_events
    assert (get_offset(position), dead_letter.kind, len(list_rows(decoded))) == (1, kind, 2)


def test_json_frames_and_heartbeats_keep_their_order():
    table = pa.Table.from_pylist(
        [
            VALID_TRADE | {"market": market, "price": price}
            for market, price in (("b", 0.1), ("c", 7))
        ]
    )
    heartbeat = encode_heartbeat("feed", NOW, True)
    decoded = decode_values(
        [orjson.dumps(VALID_TRADE), *encode_frames(table), heartbeat, orjson.dumps(VALID_TRADE)]
    )
    assert [row["market"] for row in list_rows(decoded)] == ["a", "b", "a"]
    (_, dead_letter), (_, decoded_heartbeat) = decoded.non_events
    assert isinstance(dead_letter, DeadLetter)
    assert (dead_letter.row, decoded_heartbeat) == (1, Heartbeat("feed", NOW, True))


def test_frames_with_pandas_and_polars_types_are_decoded():
    def make_table(first_index):
        names = pa.array([f"m{first_index + index}" for index in range(100)]).dictionary_encode()
        return pa.table(
            {
                "market": names.cast(pa.dictionary(pa.int8(), pa.string())),
                "ts": pa.array(["2024-01-01T00:00:00Z"] * 99 + ["soon"], pa.string_view()),
                "price": [0.5] * 100,
                "features": pa.StructArray.from_arrays([np.ones(100, np.float16)], ["league"]),
            }
        )

    decoded = decode_values([encode_frame(make_table(0)), encode_frame(make_table(100))])
    assert [dead_letter.kind for _, dead_letter in decoded.non_events] == ["ts", "ts"]
    assert len(list_rows(decoded)) == 198
    assert (list_rows(decoded)[-1]["market"], list_rows(decoded)[-1]["features"]) == (
        "m198",
        {"league": 1},
    )


def test_a_pack_error_rejects_only_the_frame_that_caused_it():
    def pack_table(table):
        if "unsupported" in table["market"].to_pylist():
            raise pa.ArrowNotImplementedError("no kernel")
        return table

    frames = [
        encode_frame(pa.Table.from_pylist([VALID_TRADE | {"market": name}]))
        for name in ("a", "unsupported", "b")
    ]
    decoded = Decoder("trades", pack=pack_table).decode(frames, np.arange(3), NOW)
    assert [row["market"] for row in list_rows(decoded)] == ["a", "b"]
    assert [get_offset(position) for position, _ in decoded.non_events] == [1]


def test_every_tombstone_in_a_batch_becomes_a_dead_letter():
    assert len(decode_values([None] * 20_000).non_events) == 20_000
