"""The state that all shards read. Every worker holds a copy, which changes only in rounds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from probbot.engine.results import RECENT_RESULT, record_results
from probbot.engine.rounds import Delta, Observations
from probbot.engine.schedule import EpochSchedule
from probbot.model.evidence import Evidence
from probbot.model.scores import RunningScores
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows, concatenate_rows, define_row_type, take_rows
from probbot.runtime.state import ArrayState, StatePart, prefix_part_names
from probbot.runtime.table import (
    Slots,
    Table,
    delete_row,
    find_or_insert_row,
    find_slot,
    insert_row,
)
from probbot.schema.rows import CONTEXT, DAY, FILL, NEVER, TRIAL
from probbot.schema.shard_tables import EXPOSURE
from probbot.settings.engine import Settings
from probbot.trading.track_record import TrackRecord

_HOME_PARTITION = define_row_type(("key", "i8"), ("partition", "i4"))
"""The partition on which an event or a market was first seen."""
_COUNTER_NAMES = ("results", "late_results", "split_events")
_STATUS = define_row_type(
    *((name, "i8") for name in ("rounds", "boundary", "next_due", *_COUNTER_NAMES))
)


class SharedState:
    """The learned model, the track record, recent results, and the stake on each cluster."""

    def __init__(self, settings: Settings) -> None:
        self.evidence = Evidence(settings.model)
        self.scores = RunningScores(settings.model)
        self.record = TrackRecord(settings)
        self.recent_results = Table(RECENT_RESULT)
        self.clusters = Table(EXPOSURE)
        self._home_partitions = Table(_HOME_PARTITION)
        self._schedule = EpochSchedule(settings.time)
        self._status = ArrayState(np.zeros(1, _STATUS))
        self._status.array["next_due"] = NEVER

    @property
    def parts(self) -> dict[str, StatePart]:
        return {
            "status": self._status,
            "recent_results": self.recent_results,
            "clusters": self.clusters,
            "home_partitions": self._home_partitions,
            **prefix_part_names(
                evidence=self.evidence.parts, scores=self.scores.parts, record=self.record.parts
            ),
        }

    def reset_derived_state(self) -> None:
        """Recompute derived state after `parts` were loaded."""
        self.evidence.reset_derived_state()
        self.scores.reset_derived_state()
        self.record.reset_derived_state()

    @property
    def round_count(self) -> int:
        return self._get_status("rounds")

    @property
    def boundary(self) -> int:
        """The time of the last round."""
        return self._get_status("boundary")

    @property
    def next_due(self) -> int:
        """The earliest due time of an observation that is deferred until its market's close."""
        return self._get_status("next_due")

    def get_counts(self) -> dict[str, int]:
        """`split_events` counts the events and markets that had trades on several partitions."""
        return {name: self._get_status(name) for name in _COUNTER_NAMES}

    def apply_round(self, boundary: int, results: Rows, deltas: Sequence[Delta]) -> Observations:
        """Make the next snapshot from the deltas of all shards.

        Observations are merged by event key, so floating-point sums do not depend on partitioning.
        """
        ordered = sorted(deltas, key=lambda delta: delta.partition)
        deltas = [self._apply_bookkeeping(delta) for delta in ordered]
        trials = _merge_sorted([delta.trials for delta in deltas], TRIAL, "event")
        fills = _merge_sorted([delta.fills for delta in deltas], FILL, "event")
        contexts = _merge_sorted([delta.contexts for delta in deltas], CONTEXT, "key")
        if len(deltas) > 1 and len(contexts):
            contexts = take_rows(contexts, np.unique(contexts["key"], return_index=True)[1])
        labels = {code: label for delta in deltas for code, label in delta.labels.items()}
        self.evidence.update(boundary, trials, contexts, labels)
        self.scores.update(boundary, trials)
        self.record.update(boundary, fills)
        self._update_recent_results(boundary, results)

        status = self._status.array[0]
        status["rounds"] += 1
        status["boundary"] = boundary
        status["next_due"] = min(delta.next_due for delta in deltas)
        return Observations(trials, fills)

    def _get_status(self, column: str) -> int:
        value: int = self._status.array[column].item()
        return value

    def _update_recent_results(self, boundary: int, results: Rows) -> None:
        schedule, status = self._schedule, self._status.array[0]
        if len(results):
            previous_boundary = schedule.get_boundary(schedule.get_learning_epoch(boundary) - 1)
            slots = self.recent_results.reserve_capacity(len(results))
            changed, late = record_results(slots, results, previous_boundary, schedule.horizon)
            status["results"] += changed
            status["late_results"] += late
        if boundary // DAY > self.boundary // DAY:
            rows = self.recent_results.rows
            is_expired = (rows["key"] != 0) & (rows["result_ts"] + schedule.horizon < boundary)
            _delete_rows(self.recent_results.slots, np.flatnonzero(is_expired))

    def _apply_bookkeeping(self, delta: Delta) -> Delta:
        """Apply a delta's exposure, claims and releases, and return the delta to learn from.

        An event that is split over partitions is learned only from its home partition.
        """
        if len(delta.exposure):
            _add_exposure(self.clusters.reserve_capacity(len(delta.exposure)), delta.exposure)
        if len(delta.claims):
            homes = self._home_partitions.reserve_capacity(len(delta.claims))
            conflict_count = _claim_keys(homes, delta.claims["key"], delta.partition)
            self._status.array[0]["split_events"] += conflict_count
        if self._get_status("split_events"):
            trials, fills = (
                take_rows(rows, np.flatnonzero(self._find_owned(rows["event"], delta.partition)))
                for rows in (delta.trials, delta.fills)
            )
            delta = replace(delta, trials=trials, fills=fills)
        if len(delta.releases):
            slots = self._find_owned(delta.releases["key"], delta.partition)
            _delete_rows(self._home_partitions.slots, slots[slots != 0])
        return delta

    def _find_owned(self, keys: NDArray[np.int64], partition: int) -> NDArray[np.int64]:
        """Return the slot of each key whose home is `partition`, and 0 for the others."""
        slots = self._home_partitions.find_all(keys)
        return np.where(self._home_partitions.rows["partition"][slots] == partition, slots, 0)


def _merge_sorted(arrays: list[Rows], dtype: np.dtype[np.void], column: str) -> Rows:
    """Merge arrays that are each sorted by `column`."""
    rows = concatenate_rows(arrays, dtype)
    if sum(len(array) > 0 for array in arrays) > 1:
        return take_rows(rows, np.argsort(rows[column], kind="stable"))
    return rows


@compile_kernel
def _claim_keys(home_partitions: Slots, keys: NDArray[np.int64], partition: int) -> int:
    """Make `partition` the home of each new key. Return how many keys already had a home."""
    conflict_count = 0
    for key in keys:
        if find_slot(home_partitions, key):
            conflict_count += 1
        else:
            home_partitions.rows[insert_row(home_partitions, key)].partition = partition
    return conflict_count


@compile_kernel
def _add_exposure(clusters: Slots, changes: Rows) -> None:
    for change in changes:
        slot = find_or_insert_row(clusters, change.key)
        clusters.rows[slot].staked += change.staked
        if clusters.rows[slot].staked == 0:
            delete_row(clusters, slot)


@compile_kernel
def _delete_rows(table: Slots, slots: NDArray[np.int64]) -> None:
    for slot in slots:
        delete_row(table, slot)
