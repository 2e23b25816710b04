"""Operations on NumPy structured arrays that copy whole rows instead of field by field."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]
"""A one-dimensional structured array."""


def define_row_type(*columns: tuple[Any, ...]) -> np.dtype[Any]:
    """Return an aligned structured type. A column is (name, type) or (name, type, shape)."""
    return np.dtype(list(columns), align=True)


def view_as_opaque(rows: Rows) -> Rows:
    """View `rows` as fixed-size byte strings, which NumPy copies many times faster."""
    return rows.view(f"V{rows.itemsize}")


def take_rows(rows: Rows, indices: NDArray[Any]) -> Rows:
    """Return `rows[indices]`, without the field-by-field copy that indexing makes."""
    return rows.take(indices)


def concatenate_rows(arrays: Sequence[Rows], dtype: np.dtype[Any]) -> Rows:
    """Concatenate arrays of type `dtype`. If only one is not empty, return it without a copy."""
    arrays = [rows for rows in arrays if len(rows)]
    if len(arrays) < 2:
        return arrays[0] if arrays else np.zeros(0, dtype)
    return np.frombuffer(bytearray().join(rows.tobytes() for rows in arrays), dtype)
