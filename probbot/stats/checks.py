"""Argument validation. Each check returns a float array, or raises an error that names `name`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probbot.errors import InvalidInput

Floats: TypeAlias = NDArray[np.float64]
Numbers: TypeAlias = Any
"""A Python scalar for scalar input, and an array for array input."""


def unwrap_scalar(values: ArrayLike) -> Numbers:
    """Return a zero-dimensional value as a Python scalar, and anything else as an array."""
    array = np.asarray(values)
    return array if array.ndim else array.item()


def require_finite(name: str, values: ArrayLike) -> Floats:
    """Require numbers that are neither NaN nor infinite."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"{name} must be numbers") from None
    return _require_all(name, array, np.isfinite(array), "a finite number")


def require_positive(name: str, values: ArrayLike) -> Floats:
    array = require_finite(name, values)
    return _require_all(name, array, array > 0, "above 0")


def require_non_negative(name: str, values: ArrayLike) -> Floats:
    array = require_finite(name, values)
    return _require_all(name, array, array >= 0, "0 or more")


def require_exact_count(name: str, array: Floats) -> Floats:
    """Require counts small enough for a float64 to represent an increment of 1."""
    return _require_all(name, array, array <= 1e15, "at most 1e15")


def require_probability(name: str, values: ArrayLike) -> Floats:
    """Require values in the closed interval [0, 1]."""
    array = require_finite(name, values)
    return _require_all(name, array, (array >= 0) & (array <= 1), "from 0 to 1")


def require_open_probability(name: str, values: ArrayLike) -> Floats:
    """Require values in the open interval (0, 1)."""
    array = require_finite(name, values)
    requirement = "strictly between 0 and 1 (write 22% or 22 cents as 0.22)"
    return _require_all(name, array, (array > 0) & (array < 1), requirement)


def require_counts(
    wins: ArrayLike, trials: ArrayLike, names: tuple[str, str] = ("wins", "trials")
) -> tuple[Floats, Floats]:
    """Require 0 ≤ wins ≤ trials, and broadcast them. Decayed counts may be fractional."""
    wins_name, trials_name = names
    k = require_non_negative(wins_name, wins)
    n = require_exact_count(trials_name, require_non_negative(trials_name, trials))
    try:
        k, n = np.broadcast_arrays(k, n)
    except ValueError:
        raise InvalidInput(f"{wins_name} and {trials_name} must have the same length") from None
    is_invalid = k > n
    if is_invalid.any():
        raise InvalidInput(
            f"{wins_name} ({k[is_invalid][0]:.12g}) cannot be more than "
            f"{trials_name} ({n[is_invalid][0]:.12g})"
        )
    return k, n


def require_weights(weights: ArrayLike | None, row_count: int) -> Floats:
    """Require one non-negative weight per row. None gives every row a weight of 1."""
    if weights is None:
        return np.ones(row_count)
    array = require_non_negative("weights", weights).ravel()
    if len(array) != row_count:
        raise InvalidInput(f"weights has {len(array)} values; expected {row_count}")
    return array


def require_forecasts(
    prob: ArrayLike, won: ArrayLike, weights: ArrayLike | None
) -> tuple[Floats, Floats, Floats]:
    """Require probabilities, outcomes and weights of equal length, with a positive total weight."""
    p, y = require_probability("prob", prob).ravel(), require_probability("won", won).ravel()
    if len(p) != len(y):
        raise InvalidInput(f"prob has {len(p)} values and won has {len(y)}")
    w = require_weights(weights, len(p))
    if not w.any():
        raise InvalidInput("prob needs at least one forecast with a weight above 0")
    return p, y, w


def _require_all(name: str, array: Floats, is_valid: NDArray[np.bool_], requirement: str) -> Floats:
    if not is_valid.all():
        raise InvalidInput(f"{name} must be {requirement}, not {array[~is_valid][0]:.12g}")
    return array
