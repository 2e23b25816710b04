"""Operations on Arrow arrays that `pyarrow.compute` does not provide."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Mask = npt.NDArray[np.bool_]


def to_mask(booleans: pa.Array) -> Mask:
    """Convert Arrow booleans to a NumPy mask, with null as False."""
    filled = booleans.fill_null(False) if booleans.null_count else booleans
    mask: Mask = filled.to_numpy(zero_copy_only=False)
    return mask


def map_distinct(array: pa.Array, transform: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply the element-wise `transform` to `array`, evaluating each distinct value once."""
    encoded = array.dictionary_encode()
    return transform(encoded.dictionary).take(encoded.indices)


def trim_to_null(strings: pa.Array) -> pa.Array:
    """Strip surrounding whitespace, and replace empty strings with null."""
    strings = pc.utf8_trim_whitespace(strings)
    is_empty = pc.equal(pc.binary_length(strings), 0)
    return pc.if_else(is_empty, None, strings) if is_empty.true_count else strings


def is_text(array: pa.Array) -> bool:
    return bool(array.type == pa.string())


def is_numeric(array: pa.Array) -> bool:
    return bool(
        pa.types.is_integer(array.type)
        or pa.types.is_floating(array.type)
        or pa.types.is_decimal(array.type)
    )
