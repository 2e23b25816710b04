"""Exponential decay of trial weights."""

import numpy as np
from numpy.typing import ArrayLike

from probbot.stats import checks
from probbot.stats.checks import Numbers, unwrap_scalar


def decay_factor(age: ArrayLike, half_life: float | None) -> Numbers:
    """Return the weight 2^(−age / half_life), or 1 if `half_life` is None.

    >>> 28 * decay_factor([0, 180, 360], half_life=180)
    array([28., 14.,  7.])
    """
    elapsed = checks.require_non_negative("age", age)
    if half_life is None:
        return unwrap_scalar(np.ones_like(elapsed))
    return unwrap_scalar(np.exp2(-elapsed / checks.require_positive("half_life", half_life)))
