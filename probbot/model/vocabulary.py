"""The bounded set of feature values that have buckets, and the trend group of each."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.hashing import Key, mix_keys
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.state import ArrayState, JsonStateMap, StatePart
from probbot.runtime.table import Slots, Table, find_slot, insert_row
from probbot.schema.rows import MAX_FEATURES

MAX_VALUES_PER_FEATURE = 1000
"""A value beyond this limit has no buckets, so its trades are priced by the parent bucket."""

_MAX_GROUPS, _MAX_GROUPS_PER_FEATURE = 96, 48
"""A group is a value with its own trend coefficients. Group 0 contains every trade."""

_VALUE = define_row_type(("key", "i8"), ("group", "i8"))

CONTEXT_GROUPS = define_row_type(
    ("groups", "i2", (MAX_FEATURES,)),  # by feature; 0 if the context's value has no group
    ("depth", "i2"),  # the number of leading features whose values are in the vocabulary
)


class FeatureVocabulary:
    """Adds values in the order in which their first trials are observed, and never removes one."""

    def __init__(self, feature_count: int, price_index: int) -> None:
        self._feature_count, self._price_index = feature_count, price_index
        self.table = Table(_VALUE)
        self.labels: JsonStateMap[str] = JsonStateMap()
        # The number of values of each feature, followed by the highest group number.
        self._counts = ArrayState(np.zeros(MAX_FEATURES + 1, np.int64))
        self._groups = ArrayState(np.full((_MAX_GROUPS, 2), -1, np.int64))
        self.parts: dict[str, StatePart] = {
            "table": self.table,
            "labels": self.labels,
            "counts": self._counts,
            "groups": self._groups,
        }

    @property
    def group_count(self) -> int:
        return int(self._counts.array[-1]) + 1

    @property
    def groups(self) -> NDArray[np.int64]:
        """A row (feature index, code) for each group; (-1, -1) for group 0."""
        return self._groups.array[: self.group_count]

    def add_contexts(self, contexts: Rows, labels: Mapping[Key, str]) -> Rows:
        """Add the new values in `contexts`, and return a CONTEXT_GROUPS row for each context."""
        context_groups = np.zeros(len(contexts), CONTEXT_GROUPS)
        new_codes = np.zeros(len(contexts) * self._feature_count, np.int64)
        new_count = _add_values(
            self.table.reserve_capacity(
                min(len(new_codes), MAX_VALUES_PER_FEATURE * self._feature_count)
            ),
            self._counts.array,
            self._groups.array,
            self._feature_count,
            self._price_index,
            contexts,
            context_groups,
            new_codes,
        )
        if new_count:
            codes = new_codes[:new_count].tolist()
            self.labels.put((code, labels[code]) for code in codes if code in labels)
        return context_groups


@compile_inline
def find_group(values: Slots, feature_index: int, code: int) -> int:
    """Return the group of a feature's value, or 0 if it has none."""
    return values.rows[find_slot(values, mix_keys(feature_index, code))].group  # type: ignore[no-any-return]


@compile_kernel
def _add_values(
    values: Slots,
    counts: NDArray[np.int64],
    groups: NDArray[np.int64],
    feature_count: int,
    price_index: int,
    contexts: Rows,
    context_groups: Rows,
    new_codes: NDArray[np.int64],
) -> int:
    """Fill in `context_groups` and `new_codes`, and return the number of new codes."""
    new_count = 0
    for row in range(len(contexts)):
        context_groups[row].depth = feature_count
        for feature_index in range(feature_count):
            if feature_index == price_index:
                continue
            code = contexts[row].codes[feature_index]
            slot = find_slot(values, mix_keys(feature_index, code))
            if slot == 0 and counts[feature_index] < MAX_VALUES_PER_FEATURE:
                slot = insert_row(values, mix_keys(feature_index, code))
                counts[feature_index] += 1
                new_codes[new_count] = code
                new_count += 1
                if (
                    counts[feature_index] <= _MAX_GROUPS_PER_FEATURE
                    and counts[-1] + 1 < _MAX_GROUPS
                ):
                    counts[-1] += 1
                    group = values.rows[slot].group = counts[-1]
                    groups[group, 0], groups[group, 1] = feature_index, code
            if slot == 0:
                context_groups[row].depth = min(feature_index, context_groups[row].depth)
            context_groups[row].groups[feature_index] = values.rows[slot].group
    return new_count
