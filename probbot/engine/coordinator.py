"""The round protocol, with no I/O and no clock. Backtests and workers both run it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from probbot.engine.engine import Engine
from probbot.engine.rounds import Delta, Observations, Plan
from probbot.engine.shard import Shard
from probbot.runtime.rows import Rows


class Watermarks(NamedTuple):
    """The progress of event time over all partitions. 0 means unknown."""

    trades: int
    """No earlier trade is still to be processed."""
    results: int
    """No earlier result is still to be passed to the leader's `add_results`."""
    event_time: int
    """The newest event time seen."""
    has_trades: bool


class ShardInput(Protocol):
    """The buffered trades of one shard."""

    def process_until(self, shard: Shard, end: int) -> None:
        """Pass the trades before `end` to `shard`."""

    def is_complete_before(self, end: int) -> bool:
        """Return whether every trade before `end` has arrived and been processed.

        To find out, it may consume buffered heartbeats.
        """


class EpochCoordinator:
    """Advances an engine through its epochs, in step with the engines that have the other shards.

    A round has four steps:

    1. The leader plans the last epoch of the current snapshot, and the results that follow it.
    2. Every shard prices its trades up to the end of that epoch.
    3. Every shard joins those results to its markets and emits a delta.
    4. Every engine applies the deltas of all shards to its copy of the model.

    The caller moves messages between engines: results to the leader, the leader's `plan` to the
    followers, and deltas to everyone. An engine with all `shard_count` shards exchanges nothing.
    """

    def __init__(self, engine: Engine, shard_count: int = 1, *, is_leader: bool = True) -> None:
        self.engine, self.shard_count, self.is_leader = engine, shard_count, is_leader
        self.plan = engine.planner.plan
        self._deltas: dict[int, Delta] = {}
        self.outgoing_results: list[Rows] = []
        """On a follower, results that the caller must send to the leader and then clear."""
        self.outgoing_deltas: list[tuple[int, Delta]] = []
        """Round numbers and deltas that the caller must send to the others and then clear."""

    @property
    def round_number(self) -> int:
        """The number of the round in progress, from 0."""
        return self.engine.model.round_count

    @property
    def missing_partitions(self) -> list[int]:
        """The shards whose delta for the round in progress has not arrived."""
        return [index for index in range(self.shard_count) if index not in self._deltas]

    def add_results(self, results: Rows) -> None:
        if self.is_leader:
            self.engine.planner.pending_results.push_rows(results)
        else:
            self.outgoing_results.append(results)

    def receive_plan(self, plan: Plan) -> None:
        """On a follower, adopt the leader's plan if it is for the round in progress.

        A follower with no shards runs no rounds, and tracks every plan.
        """
        if plan.round_number == self.round_number or not self.engine.shards:
            self.plan = plan

    def receive_delta(self, delta: Delta) -> None:
        """Accept another engine's delta for the round in progress."""
        self._deltas[delta.partition] = delta

    def advance_round(
        self, watermarks: Watermarks, inputs: Mapping[int, ShardInput]
    ) -> Observations | None:
        """Price as far as the plan allows. If that completes a round, return what it learned.

        None means that nothing more can be done until more input or another message arrives.
        """
        self._update_plan(watermarks)
        plan, engine = self.plan, self.engine
        if plan is None or not engine.shards:
            return None
        # After a restart, a shard may already have emitted its delta for this round.
        shards = [
            shard for shard in engine.shards.values() if shard.round_count == plan.round_number
        ]
        end = engine.schedule.get_start(plan.last_epoch + 1)
        for shard in shards:
            inputs[shard.partition].process_until(shard, end)
        is_complete = (inputs[shard.partition].is_complete_before(end) for shard in shards)
        if plan.results is None or not all(is_complete):
            return None
        boundary = engine.schedule.get_boundary(plan.last_epoch + 1)
        return self._run_round(boundary, plan.results, shards)

    def has_reached(self, event_time: int) -> bool:
        """Return whether every round up to `event_time` is complete."""
        plan = self.plan
        if plan is None or plan.results is not None:
            return False
        is_current = plan.round_number == self.round_number or not self.engine.shards
        return is_current and plan.last_epoch >= self.engine.schedule.get_epoch(event_time)

    def run_final_round(
        self, event_time: int, shards: Iterable[Shard] | None = None
    ) -> Observations | None:
        """Learn all that is due by `event_time`, without waiting for a boundary.

        The engine must not be advanced afterwards. `shards` defaults to the engine's own, and may
        be a generator that loads one at a time. Returns None if one of them is in another round.
        """
        results = self.engine.planner.pending_results.pop_until(event_time)
        shards = self.engine.shards.values() if shards is None else shards
        current = (shard for shard in shards if shard.round_count == self.round_number)
        observations = self._run_round(event_time, results, current)
        self.engine.renderer.take_signals()  # withdrawals dated after the end of the input
        return observations

    def _update_plan(self, watermarks: Watermarks) -> None:
        planner = self.engine.planner
        if self.is_leader:
            start = min(watermarks.trades, watermarks.results)
            if planner.plan is None and watermarks.has_trades and start:
                planner.create_first_plan(start)
            planner.update_plan(self.engine.model, watermarks.results, watermarks.event_time)
            self.plan = planner.plan
        elif self.plan and self.plan.round_number < self.round_number:
            # The leader's next plan has not arrived, but a new snapshot always serves one epoch.
            self.plan = Plan(self.round_number, self.plan.last_epoch + 1)

    def _run_round(
        self, boundary: int, results: Rows, shards: Iterable[Shard]
    ) -> Observations | None:
        for shard in shards:
            delta = self._deltas[shard.partition] = shard.emit_delta(boundary, results)
            if len(self.engine.shards) < self.shard_count:
                self.outgoing_deltas.append((self.round_number, delta))
        if len(self._deltas) < self.shard_count:
            return None
        deltas, self._deltas = list(self._deltas.values()), {}
        return self.engine.model.apply_round(boundary, results, deltas)
