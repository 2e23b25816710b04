"""Detects rows that a data collector stored more than once."""

import numpy as np
import pyarrow as pa

from probbot.history.arrays import Mask, to_mask


def mask_first_occurrences(ids: pa.ChunkedArray) -> Mask:
    """Return True for the first row with each id, and for every row whose id is null.

    >>> mask_first_occurrences(pa.chunked_array([["a", None, "b", "a", None]])).tolist()
    [True, True, True, False, True]
    """
    # Dictionary codes are assigned in order of first appearance, so a new id raises their maximum.
    codes = ids.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
    is_first: Mask = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return is_first | to_mask(ids.is_null())
