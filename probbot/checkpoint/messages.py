"""What workers exchange during a round: plans, deltas and results. Each carries its schema."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from probbot.checkpoint.codec import decode_entry, decode_schema, encode_entry, encode_schema
from probbot.checkpoint.migrations import MIGRATIONS
from probbot.checkpoint.sections import pack_sections, unpack_sections
from probbot.engine.rounds import DELTA_DTYPES, PLAN_DTYPES, Delta, Plan
from probbot.runtime.rows import Rows, view_as_opaque
from probbot.runtime.state import Change
from probbot.schema.rows import RESULT

_RESULTS_DTYPES = {"results": RESULT}


def encode_message(arrays: Change) -> bytes:
    schema = encode_schema({"message": {name: array.dtype for name, array in arrays.items()}})
    return pack_sections({"schema": schema, "entry": encode_entry({"message": arrays})})


def encode_results(results: Rows) -> bytes:
    return encode_message({"results": results})


def decode_results(data: bytes) -> Rows:
    return _decode_message(data, _RESULTS_DTYPES)["results"]


def encode_plan(plan: Plan) -> bytes:
    return encode_message(plan.to_arrays())


def decode_plan(data: bytes) -> Plan:
    return Plan.from_arrays(_decode_message(data, PLAN_DTYPES))


def encode_delta(delta: Delta) -> bytes:
    header = orjson.dumps([delta.partition, delta.next_due, list(delta.labels.items())])
    arrays = {name: getattr(delta, name) for name in DELTA_DTYPES}
    return encode_message({"header": np.frombuffer(header, np.uint8), **arrays})


def decode_delta(data: bytes) -> Delta:
    arrays = _decode_message(data, {"header": np.dtype(np.uint8), **DELTA_DTYPES})
    partition, next_due, labels = orjson.loads(arrays.pop("header").data)
    return Delta(partition, next_due, dict(labels), **arrays)


def _decode_message(data: bytes, dtypes: Mapping[str, np.dtype[Any]]) -> Change:
    """Return copies, because Numba compiles again for a read-only or unaligned array."""
    sections = unpack_sections(data)
    stored = decode_entry(decode_schema(bytes(sections["schema"])), sections["entry"])["message"]
    arrays = MIGRATIONS.convert_change(stored, dtypes)
    return {name: view_as_opaque(array).copy().view(array.dtype) for name, array in arrays.items()}
