"""The binary encoding of named arrays, and the JSON schema that gives their types."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from probbot.checkpoint.sections import Buffer, pack_sections, unpack_sections
from probbot.runtime.state import Change, CheckpointError

Schema = Mapping[str, Mapping[str, np.dtype[Any]]]
"""The type of each array of each part."""


def encode_schema(schema: Schema) -> bytes:
    """Encode `schema` as JSON. A row type lists each column's name, type, shape and offset."""
    return orjson.dumps(
        {
            part: {name: _describe_dtype(dtype) for name, dtype in dtypes.items()}
            for part, dtypes in schema.items()
        }
    )


@functools.lru_cache(maxsize=16)
def decode_schema(data: bytes) -> Schema:
    try:
        return {
            part: {name: np.dtype(_restore_tuples(layout)) for name, layout in layouts.items()}
            for part, layouts in orjson.loads(data).items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise CheckpointError(f"the schema cannot be parsed ({error})") from None


def encode_entry(changes: Mapping[str, Change]) -> bytes:
    """Encode the changes of several parts as the arrays' shapes and raw memory."""
    shapes = {
        part: {name: array.shape for name, array in change.items()}
        for part, change in changes.items()
    }
    sections = {
        f"{part}/{name}": np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        for part, change in changes.items()
        for name, array in change.items()
    }
    return pack_sections({"shapes": orjson.dumps(shapes), **sections})


def decode_entry(schema: Schema, data: Buffer) -> dict[str, Change]:
    """Invert `encode_entry`. The arrays are read-only, possibly unaligned views of `data`."""
    sections = unpack_sections(data)
    try:
        return {
            part: {
                name: np.frombuffer(sections[f"{part}/{name}"], schema[part][name]).reshape(shape)
                for name, shape in shapes.items()
            }
            for part, shapes in orjson.loads(sections["shapes"]).items()
        }
    except (KeyError, ValueError) as error:
        raise CheckpointError(f"an entry does not match its schema ({error})") from None


@functools.cache
def _describe_dtype(dtype: np.dtype[Any]) -> str | dict[str, Any]:
    """Return a JSON value from which `np.dtype` rebuilds `dtype`."""
    if dtype.fields is None:
        return dtype.str
    return {
        "names": list(dtype.fields),
        "formats": [(column.base.str, column.shape) for column, *_ in dtype.fields.values()],
        "offsets": [offset for _, offset, *_ in dtype.fields.values()],
        "itemsize": dtype.itemsize,
    }


def _restore_tuples(layout: Any) -> Any:
    if isinstance(layout, str):
        return layout
    return layout | {"formats": [(base, tuple(shape)) for base, shape in layout["formats"]]}
