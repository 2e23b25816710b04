"""Running sums of settled fills, and the cluster-robust variance of their profit.

Fills are dependent within an event (one result), within a settlement day (the same news), and
within a cluster while they are open together (one underlying). The variance is therefore estimated
between groups, for each of these three groupings.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.hashing import Key, mix_keys
from probbot.runtime.jit import Row, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.state import StatePart
from probbot.runtime.table import (
    Slots,
    Table,
    delete_row,
    find_or_insert_row,
    get_slot_count,
    mark_dirty,
)
from probbot.schema.rows import DAY

Floats = NDArray[np.float64]

# The columns of `sums`. All of the first seven but FILLS are weighted by contracts.
FILLS, CONTRACTS, PROFIT, EXPECTED, CLAIMED, CLAIMED_SQUARED, CLAIMED_PROFIT = range(7)
# The sum of the fills' squared profits, and its expectation if prices are fair.
_OBSERVED_SQUARES, _IMPLIED_SQUARES = 7, 8
# The first of each grouping's three sums over groups: profit², profit × size and size².
_BY_EVENT, _BY_DAY, _BY_CLUSTER = 9, 12, 15
_COLUMN_COUNT = 18

_SEGMENT = define_row_type(("key", "i8"), ("sums", "f8", (_COLUMN_COUNT,)))
_GROUP = define_row_type(
    ("key", "i8"), ("since", "i8"), ("until", "i8"), ("size", "f8"), ("profit", "f8")
)


class ProfitVariance(NamedTuple):
    """Each field has one value per segment."""

    variance: Floats
    """Of the total profit, with no small-sample correction."""
    events: Floats
    """The effective number of events, (Σ size)² / Σ size²."""
    periods: Floats
    """The effective number of days or of cluster periods, whichever is smaller."""


class FillAggregator:
    """Sums fills by segment. The caller chooses the segment keys."""

    def __init__(self) -> None:
        self._segments = Table(_SEGMENT)
        self._groups = Table(_GROUP)
        self.parts: dict[str, StatePart] = {"segments": self._segments, "groups": self._groups}

    def __len__(self) -> int:
        return len(self._segments)

    def add(self, fills: Rows, keys: NDArray[np.int64], weights: Floats) -> None:
        """Add each fill to the segment in `keys`. `fills` are roughly sorted by `effective_at`."""
        segments = self._segments.reserve_capacity(
            len(np.unique(keys)) if len(keys) > 1000 else len(keys)
        )
        _add_fills(segments, self._groups.reserve_capacity(3 * len(fills)), fills, keys, weights)

    def apply_decay(self, factor: float, expire_before: int) -> None:
        """Multiply all sums by `factor`, and delete groups that ended before `expire_before`."""
        _apply_decay(self._segments.slots, self._groups.slots, factor, expire_before)

    def get_sums(self) -> tuple[NDArray[np.int64], Floats]:
        """Return the sorted segment keys, and a row of sums for each."""
        rows = self._segments.rows[1:]
        order = np.argsort(rows["key"])
        return rows["key"][order], rows["sums"][order]


def estimate_profit_variance(sums: Floats) -> ProfitVariance:
    """Return the clustered variance of the profit, and the group counts, for each row of `sums`."""
    contracts = np.maximum(sums[:, CONTRACTS, None], 1e-100)
    mean = sums[:, PROFIT, None] / contracts
    # Each of these has a column per grouping: event, day, cluster.
    profit_squares, products, size_squares = (sums[:, _BY_EVENT + k :: 3] for k in range(3))
    centred_squares = profit_squares - 2 * mean * products + mean**2 * size_squares
    # A run of wins by favourites has almost no sample variance, so the variance between events is
    # scaled up by the ratio of the price-implied squares to the observed ones.
    observed_squares = np.maximum(sums[:, _OBSERVED_SQUARES], 1e-100)
    inflation = np.maximum(1, sums[:, _IMPLIED_SQUARES] / observed_squares)
    excess = np.maximum(0, centred_squares[:, 1:] - centred_squares[:, :1]).sum(axis=1)
    group_counts = np.where(size_squares > 1e-9, contracts**2 / np.maximum(size_squares, 1e-9), 0)
    variance = np.maximum(profit_squares[:, 0], 0) * inflation + excess
    return ProfitVariance(variance, group_counts[:, 0], group_counts[:, 1:].min(axis=1))


@compile_kernel
def _add_fills(segments: Slots, groups: Slots, fills: Rows, keys: Any, weights: Floats) -> None:
    for row in range(len(fills)):
        fill, key, weight = fills[row], keys[row], weights[row]
        sums = segments.rows[find_or_insert_row(segments, key)].sums
        cost = min(fill.price + fill.fee, 1.0)
        unit_profit = (fill.result == fill.side) - fill.price - fill.fee
        size = fill.sign * fill.contracts
        sums[FILLS] += weight * fill.sign
        sums[CONTRACTS] += weight * size
        sums[PROFIT] += weight * size * unit_profit
        sums[EXPECTED] += weight * size * fill.expected
        sums[CLAIMED] += weight * size * fill.claimed
        sums[CLAIMED_SQUARED] += weight * size * fill.claimed**2
        sums[CLAIMED_PROFIT] += weight * size * fill.claimed * unit_profit
        sums[_OBSERVED_SQUARES] += weight * size * fill.contracts * unit_profit**2
        sums[_IMPLIED_SQUARES] += weight * size * fill.contracts * cost * (1 - cost)
        for grouping in range(_BY_EVENT, _COLUMN_COUNT, 3):
            group_key = mix_keys(mix_keys(key, grouping), _get_group_id(fill, grouping))
            group = groups.rows[find_or_insert_row(groups, group_key)]
            _extend_group(group, fill, grouping == _BY_CLUSTER and fill.cluster != 0)
            new_profit, new_size = group.profit + size * unit_profit, group.size + size
            sums[grouping] += weight * (new_profit**2 - group.profit**2)
            sums[grouping + 1] += weight * (new_profit * new_size - group.profit * group.size)
            sums[grouping + 2] += weight * (new_size**2 - group.size**2)
            group.profit, group.size = new_profit, new_size


@compile_kernel
def _get_group_id(fill: Row, grouping: int) -> Key:
    """Return the fill's event, day or cluster. An event with no cluster is its own cluster."""
    group_id: Key = fill.event
    if grouping == _BY_DAY:
        group_id = fill.effective_at // DAY
    elif grouping == _BY_CLUSTER and fill.cluster:
        group_id = fill.cluster
    return group_id


@compile_kernel
def _extend_group(group: Row, fill: Row, has_periods: bool) -> None:
    """Extend the time span of `group` for `fill`.

    With `has_periods`, a group lasts for its longest holding time, and a later fill restarts it.
    """
    if not has_periods:
        group.until = max(group.until, fill.effective_at)
        return
    holding_time = max(fill.effective_at - fill.ts, 0)
    if fill.effective_at > max(group.until, group.since + holding_time):
        group.since, group.size, group.profit = fill.effective_at, 0.0, 0.0
    group.until = max(group.until, group.since + holding_time)


@compile_kernel
def _apply_decay(segments: Slots, groups: Slots, factor: float, expire_before: int) -> None:
    for slot in range(1, get_slot_count(segments)):
        mark_dirty(segments, slot)
        for column in range(_COLUMN_COUNT):
            segments.rows[slot].sums[column] *= factor
    for slot in range(1, get_slot_count(groups)):
        if groups.rows[slot].key and groups.rows[slot].until < expire_before:
            delete_row(groups, slot)
