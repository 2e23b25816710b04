"""Schema evolution: matching stored parts and columns to the current ones by name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.state import Change, CheckpointError


@dataclass(frozen=True)
class Migrations:
    """The declared differences between released schemas and the current one.

    Any other difference is an error, so that no stored value is silently dropped or invented.
    """

    renamed_parts: Mapping[str, str] = field(default_factory=dict)
    """The current name for each earlier name."""
    added_parts: Collection[str] = ()
    """Parts that keep their initial state when a checkpoint lacks them."""
    renamed_columns: Mapping[np.dtype[Any], Mapping[str, str]] = field(default_factory=dict)
    """By current row type: the current name for each earlier name."""
    added_columns: Mapping[np.dtype[Any], Mapping[str, float]] = field(default_factory=dict)
    """By current row type: the default value of each column that a checkpoint may lack."""

    def convert_change(self, change: Change, dtypes: Mapping[str, np.dtype[Any]]) -> Change:
        """Return the arrays of a stored `change` with the types `dtypes`."""
        if change.keys() != dtypes.keys():
            raise CheckpointError(f"it has the arrays {sorted(change)}; expected {sorted(dtypes)}")
        return {name: self._convert_array(change[name], dtype) for name, dtype in dtypes.items()}

    def _convert_array(self, stored: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        if stored.dtype == dtype:
            return stored.view(dtype)
        if stored.dtype.names is None or dtype.names is None:
            raise CheckpointError(f"its type is {stored.dtype}; expected {dtype}")
        renames, defaults = self.renamed_columns.get(dtype, {}), self.added_columns.get(dtype, {})
        columns = {renames.get(name, name): stored[name] for name in stored.dtype.names}
        if unknown := columns.keys() - dtype.names:
            raise CheckpointError(f"it has the unknown column {min(unknown)!r}")
        rows = np.zeros(stored.shape, dtype)
        for name in dtype.names:
            if name in columns:
                _check_column(name, columns[name], rows[name])
                rows[name] = columns[name]
            elif name in defaults:
                rows[name] = defaults[name]
            else:
                raise CheckpointError(f"it lacks the column {name!r}, which has no default")
        return rows


def _check_column(name: str, stored: NDArray[Any], current: NDArray[Any]) -> None:
    """Allow only a wider type of the same kind, which holds every stored value exactly."""
    is_lossless = stored.dtype.kind == current.dtype.kind and np.can_cast(stored, current.dtype)
    if stored.shape != current.shape or not is_lossless:
        raise CheckpointError(
            f"its column {name!r} is {stored.dtype} of shape {stored.shape}; "
            f"expected {current.dtype} of shape {current.shape}"
        )
