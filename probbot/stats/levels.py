"""Encoding of feature values as categorical levels, from which bucket names are built."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from probbot.errors import InvalidInput
from probbot.stats import checks

Features: TypeAlias = Mapping[str, Any]
"""A column or a scalar for each feature, coarsest feature first."""
Cuts: TypeAlias = Mapping[str, Sequence[float]]
"""Increasing cut points for each numeric feature that is binned into ranges."""

ROOT = "all"
_MISSING = "(missing)"


def bucket_keys(features: Features, cuts: Cuts | None = None) -> Any:
    """Return the name of each row's finest bucket. A cut point belongs to the range above it.

    >>> bucket_keys({"league": "major", "odds": [1.5, 2, 7]}, cuts={"odds": [2, 3]}).tolist()
    ['league=major/odds=<2', 'league=major/odds=2..3', 'league=major/odds=3+']
    """
    if not features:
        return ROOT
    parts = []
    for name, values in zip(features, to_arrow_columns(features), strict=True):
        level_names, level_index = encode_levels(name, values, cuts or {})
        parts.append(pc.binary_join_element_wise(name, level_names, "=").take(level_index))
    keys = pc.binary_join_element_wise(*parts, "/").to_numpy(zero_copy_only=False)
    return keys[0] if is_single_row(features) else keys


def is_single_row(features: Features) -> bool:
    """Return whether every feature is a scalar."""
    return all(map(_is_scalar, features.values()))


def to_arrow_columns(features: Features) -> list[pa.ChunkedArray]:
    """Return the features as Arrow columns of equal length, with scalars broadcast."""
    lengths = {len(values) for values in features.values() if not _is_scalar(values)} or {1}
    if len(lengths) > 1:
        raise InvalidInput(f"the features {', '.join(features)} must have the same length")
    return [_to_arrow_column(name, values, max(lengths)) for name, values in features.items()]


def encode_levels(
    name: str, values: pa.ChunkedArray, cuts: Cuts
) -> tuple[pa.Array, NDArray[np.int64]]:
    """Return the level names of feature `name`, and each row's index into them."""
    try:
        if name in cuts:
            return _encode_ranges(
                name, values.cast(pa.float64(), safe=False).to_numpy(), cuts[name]
            )
        distinct = pc.unique(values)
        level_names = distinct.cast(pa.string()).fill_null(_MISSING)
    except pa.ArrowException:
        expected = "numbers, as it has cut points" if name in cuts else "text, numbers or booleans"
        raise InvalidInput(f"the feature {name!r} must hold {expected}") from None
    return level_names, pc.index_in(values, distinct).to_numpy().astype(np.int64)


def _encode_ranges(
    name: str, values: NDArray[np.float64], cuts: Sequence[float]
) -> tuple[pa.Array, NDArray[np.int64]]:
    points = checks.require_finite(f"the cut points of {name!r}", cuts)
    if points.ndim != 1 or not points.size or (np.diff(points) <= 0).any():
        raise InvalidInput(
            f"the cut points of {name!r} must be a strictly increasing list of numbers"
        )
    bounds = [repr(point).removesuffix(".0") for point in points.tolist()]
    inner_names = [f"{lower}..{upper}" for lower, upper in pairwise(bounds)]
    level_names = [f"<{bounds[0]}", *inner_names, f"{bounds[-1]}+", _MISSING]
    index = np.searchsorted(points, values, side="right")
    return pa.array(level_names), np.where(np.isnan(values), len(level_names) - 1, index)


def _to_arrow_column(name: str, values: Any, row_count: int) -> pa.ChunkedArray:
    try:
        if _is_scalar(values):
            values = pa.repeat(values, row_count)
        elif not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        raise InvalidInput(f"the feature {name!r} must hold scalars of one type") from None
    column = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _is_scalar(values: Any) -> bool:
    return isinstance(values, str) or not hasattr(values, "__len__")
