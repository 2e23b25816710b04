"""A checkpoint log: a schema, one entry with the full state, then incremental entries."""

from collections.abc import Iterable, Mapping

from probbot.checkpoint.codec import decode_entry, decode_schema, encode_entry, encode_schema
from probbot.checkpoint.evolution import Migrations
from probbot.checkpoint.migrations import MIGRATIONS
from probbot.runtime.state import Change, CheckpointError, StatePart

Parts = Mapping[str, StatePart]
Entry = Mapping[str, Change]
"""The change of each part that has one."""


def describe_parts(parts: Parts) -> bytes:
    """Return the encoded schema of the entries that `take_entry` makes from `parts`."""
    return encode_schema({name: part.dtypes for name, part in parts.items()})


def take_entry(parts: Parts, full: bool) -> bytes:
    """Encode the full state, or else what changed since the last entry: b"" if nothing did."""
    changes = {name: change for name, part in parts.items() if (change := part.take_change(full))}
    return encode_entry(changes) if changes else b""


def decode_log(schema: bytes, entries: Iterable[bytes]) -> list[Entry]:
    """Decode `entries` with the `schema` that was stored with them."""
    return [decode_entry(decode_schema(schema), entry) for entry in entries if entry]


def restore_parts(parts: Parts, entries: list[Entry], migrations: Migrations = MIGRATIONS) -> None:
    """Load decoded `entries` into `parts`, matching parts and columns by name."""
    if not entries:
        raise CheckpointError("the log has no entries")
    changes: dict[str, list[Change]] = {}
    for entry in entries:
        for name, change in entry.items():
            changes.setdefault(migrations.renamed_parts.get(name, name), []).append(change)
    if unknown := changes.keys() - parts.keys():
        raise CheckpointError(f"it has the unknown part {min(unknown)!r}")
    in_full_entry = {migrations.renamed_parts.get(name, name) for name in entries[0]}
    if missing := parts.keys() - in_full_entry - set(migrations.added_parts):
        raise CheckpointError(f"it lacks the part {min(missing)!r}")
    for name, stored in changes.items():
        part = parts[name]
        try:
            part.load([migrations.convert_change(change, part.dtypes) for change in stored])
        except CheckpointError as error:
            raise CheckpointError(f"part {name!r}: {error}") from None
