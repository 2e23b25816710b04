"""A container for named byte strings: a 4-byte index length, a JSON index, then the contents."""

from collections.abc import Mapping

import orjson

from probbot.runtime.state import CheckpointError

Buffer = bytes | memoryview


def pack_sections(sections: Mapping[str, Buffer]) -> bytes:
    index = orjson.dumps({name: len(section) for name, section in sections.items()})
    return b"".join([len(index).to_bytes(4, "little"), index, *sections.values()])


def unpack_sections(data: Buffer) -> dict[str, memoryview]:
    """Invert `pack_sections`, without copying the contents."""
    view = memoryview(data)
    offset = 4 + int.from_bytes(view[:4], "little")
    try:
        lengths = orjson.loads(view[4:offset])
    except orjson.JSONDecodeError:
        raise CheckpointError("the section index is not JSON") from None
    sections = {}
    for name, length in lengths.items():
        sections[name] = view[offset : offset + length]
        offset += length
    if offset != len(view):
        raise CheckpointError(f"an entry has {len(view)} bytes; its index describes {offset}")
    return sections
