"""64-bit hashes of strings, identical in every process. The key 0 means "none".

Keys are stored in checkpoints and determine signal ids, so the hash functions must not change.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.runtime.intrinsics import load_int64
from probbot.runtime.jit import compile_inline, compile_kernel

Key = int
"""An int64 hash."""


class StringBuffers(NamedTuple):
    """The buffers of an Arrow string column. Both are empty if the column is all null."""

    offsets: NDArray[np.int32]
    data: NDArray[np.uint8]


def get_string_buffers(column: pa.Array) -> StringBuffers:
    """Return a read-only view of `column` for compiled code. A null reads as an empty string."""
    if column.null_count == len(column):
        return StringBuffers(np.frombuffer(b"", np.int32), np.frombuffer(b"", np.uint8))
    if column.type != pa.string():
        column = column.cast(pa.string())
    if column.null_count:
        column = column.fill_null("")
    _, offsets, data = column.buffers()
    buffers = StringBuffers(
        np.frombuffer(offsets, np.int32, len(column) + 1, column.offset * 4),
        np.frombuffer(data or b"", np.uint8),
    )
    buffers.offsets.flags.writeable = buffers.data.flags.writeable = False
    return buffers


def hash_column(column: pa.Array) -> NDArray[np.int64]:
    """Return the key of each string in `column`, which may be dictionary-encoded."""
    if isinstance(column, pa.DictionaryArray) and len(column.dictionary) < len(column):
        indices = column.indices.fill_null(-1) if column.null_count else column.indices
        dictionary_indices: NDArray[np.int32] = indices.to_numpy()
        return np.append(hash_column(column.dictionary), 0).take(dictionary_indices)
    keys = np.zeros(len(column), np.int64)
    _hash_strings(get_string_buffers(column), keys)
    return keys


def hash_text(text: str) -> Key:
    """Return the key of one string.

    >>> hash_text("") == 0 and hash_text("a") != hash_text("b")
    True
    """
    return int(hash_column(pa.array([text], pa.string()))[0])


@compile_inline
def mix_keys(first: Key, second: Key) -> Key:
    """Return a nonzero key for an ordered pair. The constants are those of SplitMix64."""
    z = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second) + np.uint64(1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31))) or 1  # type: ignore[return-value]


@compile_inline
def hash_bytes(data: NDArray[np.uint8], start: int, end: int) -> Key:
    """Return the key of `data[start:end]`."""
    key = end - start
    if key == 0:
        return 0
    if key < 8:
        word = 0
        for index in range(start, end):
            word = word << 8 | data[index]
        return mix_keys(key, word)
    for index in range(start, end - 8, 8):
        key = mix_keys(key, load_int64(data, index))
    return mix_keys(key, load_int64(data, end - 8))


@compile_kernel
def _hash_strings(strings: StringBuffers, keys: NDArray[np.int64]) -> None:
    for row in range(len(strings.offsets) - 1):
        keys[row] = hash_bytes(strings.data, strings.offsets[row], strings.offsets[row + 1])
