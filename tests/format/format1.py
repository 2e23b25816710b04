"""A reader of the workers' format 1, independent of the product's, for inspecting fixtures."""

import json

import lz4.frame
import numpy as np

ROW_BITS = 20
"""A position is `offset << ROW_BITS | row`, where `row` is an index into an Arrow frame."""

# Only the fields that the tests inspect, at their format 1 offsets.
SIGNAL_ROW = np.dtype({"key": ("i8", 0), "stake": ("f8", 144), "filled": ("?", 152)}, align=True)
FILL_ROW = np.dtype({"key": ("i8", 0), "contracts": ("f8", 120)})
EXPOSURE_ROW = np.dtype([("key", "i8"), ("staked", "i8")])
RESULT_ROW_SIZE = 32

_LAYOUT_DIGEST_SIZE = 4
_PLANNER_COUNT_SIZE = 7


def unpack_sections(data):
    """Split `data`: a 4-byte length, a JSON index of section sizes, and the sections."""
    start = 4 + int.from_bytes(data[:4], "little")
    sections = {}
    for name, size in json.loads(data[4:start]).items():
        sections[name] = data[start : start + size]
        start += size
    return sections


def read_progress(keys):
    """Return the `progress` hash of `keys`, parsed, by partition."""
    return {name: json.loads(text) for name, text in keys["progress"]["value"].items()}


def read_offsets(keys):
    """Return the offset at which each partition resumes."""
    return {name: entry["place"] >> ROW_BITS for name, entry in read_progress(keys).items()}


def read_plan(data):
    """Return a plan's round number, and how many results that round learns."""
    sections = unpack_sections(data)
    round_number, _ = json.loads(sections["head"])
    return round_number, len(sections.get("rows", b"")) // RESULT_ROW_SIZE


def read_log(keys, name):
    """Return the entries of the log `name`: a full dump, then incremental ones, each by part."""
    return [unpack_sections(lz4.frame.decompress(entry)) for entry in keys[name]["value"]]


def read_table(log, part, row_type):
    """Return the rows of the table `part` that are in use after the last entry of `log`."""
    rows_by_slot = {}
    for data in (entry[part][_LAYOUT_DIGEST_SIZE:] for entry in log if part in entry):
        row_count, remainder = divmod(len(data), 4 + row_type.itemsize)
        assert remainder == 0, f"the rows of {part} do not have {row_type.itemsize} bytes"
        slots = np.frombuffer(data, np.int32, row_count)
        rows = np.frombuffer(data, row_type, offset=slots.nbytes)
        rows_by_slot.update(zip(slots.tolist(), rows, strict=True))
    return [row for row in rows_by_slot.values() if row["key"]]


def count_pending_results(model_log):
    """Return how many results the planner has added and not yet assigned to a round."""
    pending_count = 0
    for entry in model_log:
        journal = unpack_sections(entry["planner"]) if "planner" in entry else {}
        journal.pop("plan", None)
        for step in journal.values():
            if len(step) == _PLANNER_COUNT_SIZE:
                pending_count -= int.from_bytes(step)
            else:
                pending_count += len(step) // RESULT_ROW_SIZE
    return pending_count


def read_outbox(keys, section):
    """Return the parsed "signals" or "letters" (dead letters) of all outbox entries."""
    entries = (lz4.frame.decompress(data) for data in keys["outbox"]["value"].values())
    lines = (line for data in entries for line in unpack_sections(data)[section].splitlines())
    return [json.loads(line) for line in lines]
