"""Grouping of event times by calendar month."""

import numpy as np
from numpy.typing import NDArray

from probbot.schema.rows import DAY


def group_by_month(timestamps: NDArray[np.int64]) -> tuple[list[str], NDArray[np.intp]]:
    """Return the sorted UTC months of `timestamps` (Unix µs), and each one's index into them.

    >>> group_by_month(np.array([40, 0, 30]) * DAY)
    (['1970-01', '1970-02'], array([1, 0, 0]))
    """
    days, day_index = np.unique_inverse(timestamps // DAY)
    months, month_index = np.unique_inverse(days.astype("datetime64[D]").astype("datetime64[M]"))
    return months.astype(str).tolist(), month_index[day_index]
