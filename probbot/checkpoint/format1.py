"""The reader for format 1, which stored raw rows with no schema.

The row types below are frozen copies of those that the format had. They must never change.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import orjson

from probbot.checkpoint.log import Entry
from probbot.checkpoint.messages import encode_message
from probbot.checkpoint.sections import Buffer, unpack_sections
from probbot.runtime.rows import concatenate_rows
from probbot.runtime.state import Change, CheckpointError


def _parse_row_type(text: str) -> np.dtype[Any]:
    """Parse columns written as "name:type", where the type is a NumPy type string."""
    return np.dtype([tuple(column.split(":")) for column in text.split()], align=True)


_OUTCOME = "result:i1 results_seen:i1 result_ts:i8 resolved_at:i8"
_OBSERVATION = "key:i8 event:i8 cluster:i8 ts:i8 closes_at:i8 at:i8 next:i4 result:i1 sign:i1"
_ORDER = "side:i1 role:i1 venue:i8 category:i8 limit:f8 fee:f8 claimed:f8 expected:f8 stake:f8"
_CLUSTER = "key:i8 at:i8 events:9f8 misses:(2,9)f8 cross:2f8 square:2f8 stretches:f8"
_TABLE_COLUMNS = {
    "markets": "key:i8 venue:i8 ts:i8 id:i8 more_ids:i4 event:i4 signal:i4 trials:i4 fills:i4 "
    f"lessons:i4 signals:i4 band:u1 taker:i1 {_OUTCOME} context:i8 price:f8 bid:f8 ask:f8 prob:f8 "
    "low:f8 high:f8 recent_price:f8 last_price:f8 born:i8 closes_at:i8 signalled_at:2i8 staked:i8",
    "events": "key:i8 cluster:i8 staked:i8 markets:i4 trials:i4 touches:i4 price_sum:f8",
    "ids": "key:i8 next:i4",
    "touches": "key:i8 bands:i8 next:i4",
    "trials": f"{_OBSERVATION} levels:u2 context:i8 price:f8 prob:f8 band:u1",
    "contexts": "key:i8 codes:10i8 trials:i8",
    "signals": "key:i8 withdraws:i8 market:i8 ts:i8 price:f8 prob:f8 low:f8 high:f8 edge:f8 n:f8 "
    f"bucket:i8 {_ORDER} filled:b1",
    "fills": f"{_OBSERVATION} {_ORDER} price:f8 contracts:f8",
    "waiting": "key:i8 due:i8 market:i4",
    "exposure": "key:i8 staked:i8",
    "claims": "key:i8",
    "recent": f"key:i8 venue:i8 {_OUTCOME}",
    "clusters": "key:i8 staked:i8",
    "homes": "key:i8 partition:i4",
    "evidence.values.table": "key:i8 group:i8",
    "evidence.buckets": "key:i8 code:i8 parent:i4 level:i1 odd:b1 group:i2 n:f8 wins:f8 paid:f8 "
    "crowd:f8 lift:f8 doubt:f8",
    "evidence.trend.days": "key:i8 day:i4 group:i4 events:f8 score:4f8 information:4f8 square:4f8 "
    "cross:4f8",
    "evidence.trend.cells": "key:i8 profile:i4 bucket:i4 n:f8 wins:f8 paid:f8 firsts:11f8",
    "evidence.trend.profiles": "key:i8 groups:10i2",
    "evidence.pooling.clusters": _CLUSTER,
    "scores.days": "key:i8 day:i8 events:f8 miss:2f8 information:2f8 square:2f8",
    "scores.clusters": _CLUSTER,
    "record.lines": "key:i8 sums:18f8",
    "record.groups": "key:i8 since:i8 until:i8 size:f8 profit:f8",
}
_TABLES = {name: _parse_row_type(columns) for name, columns in _TABLE_COLUMNS.items()}
_COUNTERS = {
    "counts": "trades stale repeated late_trades signals withdrawals fills",
    "numbers": "rounds boundary next_due results late_results split_events",
}
"""Integer arrays whose elements are now the columns of one row."""
_INTEGER_ARRAYS = (
    "rounds evidence.values.counts evidence.values.groups evidence.clock scores.clock record.day"
)
_FLOAT_ARRAYS = (
    "evidence.trend.squares evidence.trend.mean evidence.trend.covariance evidence.trend.unseen "
    "evidence.pooling.levels evidence.pooling.dispersion evidence.pooling.since scores.bins"
)
_ARRAYS: dict[str, np.dtype[Any]] = {
    **dict.fromkeys([*_INTEGER_ARRAYS.split(), *_COUNTERS], np.dtype("i8")),
    **dict.fromkeys(_FLOAT_ARRAYS.split(), np.dtype("f8")),
    "record.beliefs": _parse_row_type(
        "key:i8 intercept:f8 slope:f8 intercept_variance:f8 covariance:f8 slope_variance:f8 "
        "proven:b1"
    ),
}
_JSON_MAPS = {"names": "markets", "labels": "markets", "evidence.values.labels": "numbers"}
"""An empty map was left out of the log, so each is listed with a part that its log always has."""
_RESULT = _parse_row_type("name:i8 venue:i8 ts:i8 result:i1")
_PLAN_HEADER = _parse_row_type("round_number:i8 last_epoch:i8 has_round:b1")
_DELTA_TABLES = ("trials", "fills", "contexts", "exposure", "claims")
_POP_COUNT_BYTES = 7
"""The size that tells a count of popped results from pushed rows, which never have that size."""


def decode_log(entries: Iterable[bytes]) -> list[Entry]:
    """Decode a log of format 1 into the entries that `restore_parts` takes."""
    decoded = [_decode_entry(entry) for entry in entries]
    for full_entry in decoded[:1]:
        for name, companion in _JSON_MAPS.items():
            if companion in full_entry:
                full_entry.setdefault(name, {"json": np.frombuffer(b"[]", np.uint8)})
        if "planner.pending" in full_entry:
            no_plan = {"header": np.zeros(0, _PLAN_HEADER), "results": np.zeros(0, _RESULT)}
            full_entry.setdefault("planner.plan", no_plan)
    return list(decoded)


def upgrade_results(data: bytes) -> bytes:
    """Convert an element of the `results` list to a current message."""
    return encode_message({"results": np.frombuffer(data, _RESULT)})


def upgrade_plan(data: bytes) -> bytes:
    """Convert the value of `plan` to a current message."""
    return encode_message(_decode_plan(data))


def upgrade_delta(data: bytes) -> bytes:
    """Convert a stored delta to a current message."""
    sections = unpack_sections(data)
    dtypes = {name: _TABLES[name] for name in _DELTA_TABLES} | {"releases": _TABLES["claims"]}
    arrays = {name: np.frombuffer(sections[name], dtype) for name, dtype in dtypes.items()}
    return encode_message({"header": np.frombuffer(sections["head"], np.uint8), **arrays})


def _decode_entry(entry: bytes) -> dict[str, Change]:
    changes: dict[str, Change] = {}
    for name, data in unpack_sections(entry).items():
        if name in _TABLES:
            changes[name] = _decode_table(name, data)
        elif name in _ARRAYS:
            changes[name] = _decode_array(name, data)
        elif name in _JSON_MAPS:
            changes[name] = {"json": np.frombuffer(data, np.uint8)}
        elif name == "planner":
            changes |= _decode_planner(data)
        else:
            raise CheckpointError(f"it has the unknown part {name!r}")
    return changes


def _decode_table(name: str, data: memoryview) -> Change:
    """The encoding is a layout checksum, the int32 slots, then their rows."""
    dtype = _TABLES[name]
    _check_layout(name, dtype, data[:4])
    slots = np.frombuffer(data, np.int32, (len(data) - 4) // (4 + dtype.itemsize), offset=4)
    return {"slots": slots, "rows": np.frombuffer(data[4 + slots.nbytes :], dtype)}


def _decode_array(name: str, data: memoryview) -> Change:
    sections = unpack_sections(data)
    _check_layout(name, _ARRAYS[name], sections["layout"])
    values = np.frombuffer(sections["data"], _ARRAYS[name]).reshape(orjson.loads(sections["shape"]))
    if name in _COUNTERS:
        values = values.view([(column, "i8") for column in _COUNTERS[name].split()])
    return {"values": values}


def _decode_planner(data: memoryview) -> dict[str, Change]:
    """The sections are the operations of the queue's journal, and the plan if it changed."""
    sections = unpack_sections(data)
    changes = {"planner.plan": _decode_plan(sections.pop("plan"))} if "plan" in sections else {}
    pushed, operations = [], []
    for section in sections.values():
        if len(section) == _POP_COUNT_BYTES:
            operations.append(-int.from_bytes(section))
        else:
            pushed.append(np.frombuffer(section, _RESULT))
            operations.append(len(pushed[-1]))
    changes["planner.pending"] = {
        "rows": concatenate_rows(pushed, _RESULT),
        "operations": np.array(operations, np.int64),
    }
    return changes


def _decode_plan(data: Buffer) -> Change:
    sections = unpack_sections(data)
    header = np.array([(*orjson.loads(sections["head"]), "rows" in sections)], _PLAN_HEADER)
    return {"header": header, "results": np.frombuffer(sections.get("rows", b""), _RESULT)}


def _check_layout(name: str, dtype: np.dtype[Any], stored_checksum: memoryview) -> None:
    fields = dtype.fields or {"": (dtype, 0)}
    columns = [
        (key, type_.base.str, type_.shape, offset) for key, (type_, offset, *_) in fields.items()
    ]
    if zlib.crc32(orjson.dumps([dtype.itemsize, columns])).to_bytes(4) != stored_checksum:
        raise CheckpointError(f"part {name!r} does not have the layout of format 1")
