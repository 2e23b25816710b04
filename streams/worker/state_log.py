"""Checkpoint logs as Redis lists: the JSON schema, then each entry as an LZ4 frame in chunks."""

from collections.abc import Iterator
from typing import Protocol

import lz4.frame

from probbot.checkpoint import format1
from probbot.checkpoint.log import Parts, decode_log, describe_parts, restore_parts, take_entry
from probbot.runtime.state import CheckpointError
from streams.worker.store import Command

MODEL_LOG = "model"

_CHUNK_BYTES = 32 << 20
_ENTRY_OVERHEAD_BYTES = 256
"""Added to the size of each entry, so that a log of many tiny entries is compacted too."""
_COMPACTION_SLACK_BYTES = 1 << 20


class LogOwner(Protocol):
    """The engine, whose log holds the model, or a shard."""

    @property
    def parts(self) -> Parts: ...

    def reset_derived_state(self) -> None: ...


def get_shard_log_name(partition: int) -> str:
    return f"shard:{partition}"


def restore_log(owner: LogOwner, elements: list[bytes], format_version: int) -> None:
    """Load the `elements` of a Redis list into `owner`. An empty list leaves it as it is."""
    if not elements:
        return
    if format_version == 1:
        entries = format1.decode_log(_decompress_entries(elements))
    else:
        entries = decode_log(elements[0], _decompress_entries(elements[1:]))
    restore_parts(owner.parts, entries)
    owner.reset_derived_state()


def encode_full_log(parts: Parts) -> list[bytes]:
    """Return the elements of a log that holds the full state of `parts`."""
    return [describe_parts(parts), *_compress_entry(take_entry(parts, full=True))]


class LogWriter:
    """Appends changes to one log, and compacts it once the appended entries outgrow the state."""

    def __init__(self, name: str, parts: Parts, stored_elements: list[bytes]) -> None:
        self._name, self._parts, self._schema = name, parts, describe_parts(parts)
        # A log with another schema is replaced, because new entries would not match its header.
        can_append = stored_elements[:1] == [self._schema]
        self._stored_bytes = sum(map(len, stored_elements)) if can_append else 0
        self._appended_bytes, self._compaction_threshold = self._stored_bytes, 0

    def take_commands(self) -> Iterator[Command]:
        """Take the changes now. They are compressed during iteration, which any thread may do."""
        if self._appended_bytes > self._compaction_threshold:
            state_bytes = sum(part.size_bytes for part in self._parts.values())
            self._compaction_threshold = state_bytes + _COMPACTION_SLACK_BYTES
        full = self._stored_bytes == 0 or self._appended_bytes > self._compaction_threshold
        entry = take_entry(self._parts, full)
        return self._build_commands(entry, full) if entry else iter(())

    def _build_commands(self, entry: bytes, full: bool) -> Iterator[Command]:
        elements = _compress_entry(entry)
        if full:
            self._stored_bytes = self._appended_bytes = self._compaction_threshold = 0
            elements.insert(0, self._schema)
            yield "DEL", self._name
        else:
            self._appended_bytes += len(entry) + _ENTRY_OVERHEAD_BYTES
        self._stored_bytes += sum(map(len, elements))
        yield "RPUSH", self._name, *elements
        yield "HSET", "sizes", self._name, self._stored_bytes


def _compress_entry(entry: bytes) -> list[bytes]:
    frame = lz4.frame.compress(entry, compression_level=-4, block_checksum=True)
    return [frame[start : start + _CHUNK_BYTES] for start in range(0, len(frame), _CHUNK_BYTES)]


def _decompress_entries(chunks: list[bytes]) -> Iterator[bytes]:
    decompressor, decompressed = lz4.frame.LZ4FrameDecompressor(), []
    for chunk in chunks:
        try:
            decompressed.append(decompressor.decompress(chunk))
        except RuntimeError:
            raise CheckpointError("an entry fails its checksum") from None
        if decompressor.eof:
            yield b"".join(decompressed)
            decompressor, decompressed = lz4.frame.LZ4FrameDecompressor(), []
