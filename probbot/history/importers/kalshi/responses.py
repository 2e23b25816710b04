"""Extracts JSON objects and their fields from files of API responses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.formats.sources import JSON_LINES_SUFFIXES, get_format_suffix, open_text

JsonObject = dict[str, Any]


def read_responses(path: Path, encoding: str) -> Iterator[object]:
    """Yield each line of a JSON Lines file, or the single document of any other file."""
    with open_text(path, encoding) as stream:
        documents = stream if get_format_suffix(path) in JSON_LINES_SUFFIXES else [stream.read()]
        for line_offset, document in enumerate(documents):
            try:
                yield orjson.loads(document.rstrip() or "{}")
            except orjson.JSONDecodeError as error:
                location = f"{path}, line {line_offset + error.lineno}"
                raise InvalidInput(f"{location}: is not valid JSON: {error.msg}") from None


def walk_objects(response: object) -> Iterator[JsonObject]:
    """Yield every object at any depth in document order, without descending into trades."""
    stack = [response]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            yield node
            if "trade_id" not in node:
                stack += reversed(node.values())
        elif isinstance(node, list):
            stack += reversed(node)


def extract_strings(objects: list[JsonObject], *keys: str) -> pa.Array:
    """Return each object's first non-empty value among `keys` as a string, or null."""
    columns = [
        pa.array(
            [None if item.get(key) in (None, "") else str(item[key]) for item in objects],
            pa.string(),
        )
        for key in keys
    ]
    return pc.coalesce(*columns)
