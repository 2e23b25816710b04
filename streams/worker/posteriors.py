"""Publishing the posteriors, scores and track record to Redis, as JSON for people and scripts."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import orjson

from probbot.engine.coordinator import EpochCoordinator
from probbot.engine.shared_state import SharedState
from probbot.events.encode import encode_json_lines
from streams.worker.assignment import PartitionAssignment
from streams.worker.clock import Clock
from streams.worker.progress import compute_watermarks
from streams.worker.recovery import load_checkpoint, load_shard
from streams.worker.store import Command, Store

_BUCKETS_PER_WRITE = 200
_TIME_FRACTION = 0.05
"""Of the leader's time. It is also the largest budget, in seconds, that can accumulate."""


class _Version(NamedTuple):
    """Identifies what was published."""

    round_count: int
    final_input: tuple[int, int] | None
    """If a final round was included: the event time and the number of pending results."""


class PosteriorPublisher:
    """Keeps the published keys current in small writes, within a budget of the leader's time."""

    def __init__(self, store: Store, assignment: PartitionAssignment, clock: Clock) -> None:
        self._store, self._assignment, self._clock = store, assignment, clock
        self._returned_at = clock.get_monotonic_time()
        self._budget_seconds = 0.0
        self._version: _Version | None = None
        self._pending_writes: Iterator[list[Command]] = iter(())

    def publish_changes(self, ignore_budget: bool = False) -> None:
        """Call while no checkpoint is in progress and, if the input is finished, just after one."""
        if not self._assignment.coordinator.is_leader:
            return
        started_at = self._clock.get_monotonic_time()
        accrued = (started_at - self._returned_at) * _TIME_FRACTION
        budget = min(self._budget_seconds + accrued, _TIME_FRACTION)
        ignore_budget = ignore_budget or (budget > 0 and self._assignment.is_finished)
        while ignore_budget or self._clock.get_monotonic_time() - started_at < budget:
            if (writes := next(self._pending_writes, None)) is not None:
                self._store.execute_fenced(writes)
            elif not self._prepare_writes():
                break
        self._returned_at = self._clock.get_monotonic_time()
        self._budget_seconds = budget - (self._returned_at - started_at)

    def _prepare_writes(self) -> bool:
        """Return False if there is nothing new to publish."""
        engine = self._assignment.engine
        event_time = compute_watermarks(self._assignment.progress).event_time
        # When the input ends, no later event brings the next boundary. The last results are then
        # learned on a copy of the model, so that trades are still priced from the snapshot.
        is_final = (
            self._assignment.is_finished
            and engine.planner.get_next_learning_time(engine.model) <= event_time
        )
        final_input = (event_time, len(engine.planner.pending_results)) if is_final else None
        version = _Version(engine.model.round_count, final_input)
        if version == self._version:
            return False
        model = self._compute_final_model(event_time) if is_final else engine.model
        if model is None:
            return False
        is_incremental = (
            not is_final and self._version is not None and not self._version.final_input
        )
        self._pending_writes, self._version = self._build_writes(model, is_incremental), version
        return True

    def _compute_final_model(self, event_time: int) -> SharedState | None:
        """Run the final round on the checkpoint, loading one shard at a time to bound memory."""
        shard_count = self._assignment.coordinator.shard_count
        engine = load_checkpoint(self._store, self._assignment.engine.settings, ()).engine
        shards = (load_shard(self._store, engine, index) for index in range(shard_count))
        is_complete = EpochCoordinator(engine, shard_count).run_final_round(event_time, shards)
        return engine.model if is_complete else None

    def _build_writes(self, model: SharedState, is_incremental: bool) -> Iterator[list[Command]]:
        table = model.evidence.get_posteriors(changed_only=is_incremental)
        for start in range(0, len(table), _BUCKETS_PER_WRITE):
            rows = table.slice(start, _BUCKETS_PER_WRITE)
            fields = zip(rows["bucket"].to_pylist(), encode_json_lines(rows), strict=True)
            yield [("HSET", "posteriors", *chain.from_iterable(fields))]
        yield [
            ("SET", "scores", orjson.dumps(model.scores.get_summary())),
            ("SET", "record", orjson.dumps(model.record.get_summary())),
            ("SET", "published", round(self._clock.get_wall_time() * 1e9)),
        ]
