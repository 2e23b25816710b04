"""Moving a coordinator's messages, and the partitions' progress, between workers through Redis."""

from probbot.checkpoint.messages import (
    decode_delta,
    decode_plan,
    decode_results,
    encode_delta,
    encode_plan,
    encode_results,
)
from probbot.runtime.rows import concatenate_rows
from probbot.schema.rows import RESULT
from streams.worker.assignment import PartitionAssignment
from streams.worker.partitions import is_priced_partition
from streams.worker.progress import parse_progress
from streams.worker.state_log import get_shard_log_name
from streams.worker.store import Command, Store


class PeerExchange:
    """Messages are sent only as part of a checkpoint, so a peer never sees uncommitted state."""

    def __init__(self, store: Store, assignment: PartitionAssignment) -> None:
        self._store, self._assignment = store, assignment
        self._coordinator = assignment.coordinator
        self._sent_plan = self._coordinator.plan
        self._sent_summary: object = None
        self._consumed_result_count = 0
        """Elements of the list `results` that the leader has read but not yet trimmed."""

    @property
    def is_awaited(self) -> bool:
        """Whether another worker may be blocked until this one checkpoints."""
        if self._assignment.owns_all:
            return False
        has_messages = self._coordinator.outgoing_results or self._coordinator.outgoing_deltas
        return bool(has_messages) or self._summarize_progress() != self._sent_summary

    def take_writes(self) -> list[Command]:
        """Return the commands that send the pending messages."""
        coordinator, plan = self._coordinator, self._coordinator.plan
        writes: list[Command] = [
            ("RPUSH", "results", encode_results(rows)) for rows in coordinator.outgoing_results
        ]
        for round_number, delta in coordinator.outgoing_deltas:
            name = _get_delta_key_name(round_number, delta.partition)
            writes += ("DEL", name), ("HSET", name, round_number, encode_delta(delta))
        if coordinator.is_leader and plan is not None and plan is not self._sent_plan:
            writes.append(("SET", "plan", encode_plan(plan)))
        if self._consumed_result_count:
            writes.append(("LTRIM", "results", self._consumed_result_count, -1))
        coordinator.outgoing_results.clear()
        coordinator.outgoing_deltas.clear()
        self._sent_plan, self._sent_summary = plan, self._summarize_progress()
        self._consumed_result_count = 0
        return writes

    def commit_writes(self, writes: list[Command]) -> None:
        """Write a checkpoint, and receive the peers' messages in the same round trip.

        With no peers it touches only Redis, and so may run in another thread.
        """
        if self._assignment.owns_all:
            self._store.execute_fenced(writes)
        else:
            self._write_and_receive(writes)

    def receive_messages(self) -> bool:
        """Read what other workers have checkpointed. Return whether the round has progressed."""
        before = self._summarize_progress(), self._coordinator.missing_partitions
        self._write_and_receive([])
        return before != (self._summarize_progress(), self._coordinator.missing_partitions)

    def _write_and_receive(self, writes: list[Command]) -> None:
        coordinator, assignment = self._coordinator, self._assignment
        round_number = coordinator.round_number
        delta_names = [
            _get_delta_key_name(round_number, index) for index in coordinator.missing_partitions
        ]
        reads: list[Command] = [
            ("HGETALL", "progress"),
            ("LRANGE", "results", self._consumed_result_count, -1)
            if coordinator.is_leader
            else ("GET", "plan"),
            *(("HGET", name, round_number) for name in delta_names),
        ]
        fields, results_or_plan, *deltas = self._store.execute_fenced(writes, reads)
        stored = parse_progress(dict(zip(fields[::2], fields[1::2], strict=True)))
        assignment.progress |= {name: stored[name] for name in stored.keys() - assignment.buffers}
        for name, data in zip(delta_names, deltas, strict=True):
            if data:
                with self._store.translate_checkpoint_errors(name):
                    coordinator.receive_delta(decode_delta(data))
        if results_or_plan and coordinator.is_leader:
            with self._store.translate_checkpoint_errors("results"):
                batches = [decode_results(data) for data in results_or_plan]
            coordinator.add_results(concatenate_rows(batches, RESULT))
            self._consumed_result_count += len(batches)
        elif results_or_plan:
            with self._store.translate_checkpoint_errors("plan"):
                coordinator.receive_plan(decode_plan(results_or_plan))

    def _summarize_progress(self) -> object:
        """Return a value that changes only when something that other workers act on does."""
        schedule, plan = self._assignment.engine.schedule, self._coordinator.plan
        partitions = [
            (
                schedule.get_epoch(progress.received_ts),
                schedule.get_epoch(progress.idle_watermark),
                # Once there is a plan, only a shard's own worker needs its watermark.
                0
                if plan and is_priced_partition(name)
                else schedule.get_learning_epoch(progress.watermark),
                progress.has_events,
                progress.is_finished,
            )
            for name, progress in self._assignment.progress.items()
        ]
        return plan and (plan.round_number, plan.last_epoch, plan.results is None), partitions


def _get_delta_key_name(round_number: int, partition: int) -> str:
    """Workers lag by at most one round, so delta keys alternate on `round_number % 2`."""
    return f"{get_shard_log_name(partition)}:delta:{round_number % 2}"
