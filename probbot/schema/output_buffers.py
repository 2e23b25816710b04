"""The buffers to which the passes append their output."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.rows import Rows, define_row_type
from probbot.schema.rows import FILL, SIGNAL

_LENGTHS = define_row_type(("signals", "i8"), ("fills", "i8"), ("new_contexts", "i8"))


class OutputBuffers(NamedTuple):
    """Preallocated lists. A trade is identified by its index in the trades of the call."""

    counts: Rows
    """One row, with the used length of each list."""
    signals: Rows
    causes: NDArray[np.int64]
    """The index of the trade that caused each signal."""
    fills: Rows
    new_contexts: NDArray[np.int64]
    """The indices of the trades whose context the shard did not have."""


def allocate_output_buffers(trade_count: int) -> OutputBuffers:
    """Each trade produces at most one fill, one withdrawal and one signal."""
    return OutputBuffers(
        np.zeros(1, _LENGTHS),
        np.zeros(2 * trade_count, SIGNAL),
        np.zeros(2 * trade_count, np.int64),
        np.zeros(trade_count + 1, FILL),
        np.zeros(trade_count, np.int64),
    )
