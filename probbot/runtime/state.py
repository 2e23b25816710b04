"""State parts: containers that report their changes as arrays, for incremental checkpoints.

`Table` and `SortedQueue` are state parts too. `probbot.checkpoint` serializes the changes.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from probbot.runtime.hashing import Key

V = TypeVar("V")

Change = dict[str, NDArray[Any]]
"""Named arrays that describe a part's whole state, or how it differs from the previous change."""


class CheckpointError(ValueError):
    """Stored state is corrupt, or does not match the parts that it is loaded into."""


class StatePart(Protocol):
    """A named piece of checkpointed state."""

    @property
    def dtypes(self) -> Mapping[str, np.dtype[Any]]:
        """The name and type of each array in a `Change`."""

    @property
    def size_bytes(self) -> int:
        """The approximate size of a full `Change`."""

    def take_change(self, full: bool) -> Change | None:
        """Return the whole state if `full`, else what changed since the last call, or None.

        The arrays may be views, which are valid only until the part is next modified.
        """

    def load(self, changes: list[Change]) -> None:
        """Replace the state by applying a full change and then the incremental ones."""


class ArrayState:
    """A small array that is checkpointed whole whenever it differs. Modify or replace `array`.

    Compiled code does not check bounds, so `load` refuses another shape unless `resizable`.
    """

    def __init__(self, array: NDArray[Any], *, resizable: bool = False) -> None:
        self.array = array
        self.dtypes = {"values": array.dtype}
        self._resizable = resizable
        self._last_taken: tuple[tuple[int, ...], bytes] | None = None

    @property
    def size_bytes(self) -> int:
        return self.array.nbytes

    def take_change(self, full: bool) -> Change | None:
        contents = self.array.shape, self.array.tobytes()
        if contents == self._last_taken and not full:
            return None
        self._last_taken = contents
        return {"values": self.array}

    def load(self, changes: list[Change]) -> None:
        values, expected = changes[-1]["values"], self.array
        if values.shape != expected.shape and not (
            self._resizable and values.ndim == expected.ndim
        ):
            raise CheckpointError(f"the stored shape is {values.shape}; expected {expected.shape}")
        self.array = values.copy()


class JsonStateMap(Generic[V]):
    """JSON values by key. Read `values`; modify it only through `put` and `remove`."""

    def __init__(self) -> None:
        self.values: dict[Key, V] = {}
        self.dtypes = {"json": np.dtype(np.uint8)}
        self._dirty_keys: set[Key] = set()
        self._bytes_per_item = 0

    def put(self, items: Iterable[tuple[Key, V]]) -> None:
        new_values = dict(items)
        self.values.update(new_values)
        self._dirty_keys.update(new_values)

    def remove(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if self.values.pop(key, None) is not None:
                self._dirty_keys.add(key)

    @property
    def size_bytes(self) -> int:
        return self._bytes_per_item * len(self.values)

    def take_change(self, full: bool) -> Change | None:
        """The change is a JSON list of [key, value] pairs. A null value removes its key."""
        items = [(key, self.values.get(key)) for key in (self.values if full else self._dirty_keys)]
        self._dirty_keys.clear()
        if not (items or full):
            return None
        data = orjson.dumps(items)
        if items:
            self._bytes_per_item = max(self._bytes_per_item, len(data) // len(items))
        return {"json": np.frombuffer(data, np.uint8)}

    def load(self, changes: list[Change]) -> None:
        items = dict(item for change in changes for item in orjson.loads(change["json"].data))
        self.values = {key: value for key, value in items.items() if value is not None}


def prefix_part_names(**groups: Mapping[str, StatePart]) -> dict[str, StatePart]:
    """Merge groups of parts into one mapping, with names of the form "GROUP.PART"."""
    return {
        f"{group}.{name}": part for group, parts in groups.items() for name, part in parts.items()
    }
