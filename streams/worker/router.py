"""The link between the Kafka consumer and the buffers of the current assignment."""

import logging
from typing import Any

from faust.types import TP

from streams.kafka.overrides.consumer import Fetch, FetchRequest, PollResult
from streams.worker.assignment import PartitionAssignment
from streams.worker.buffers import PartitionBuffer
from streams.worker.control import WorkerControl
from streams.worker.outbox import OutboxSender

log = logging.getLogger(__name__)


class FetchRouter:
    """The consumer's `FetchHandler`. It drops fetches of partitions that are no longer owned."""

    def __init__(self, control: WorkerControl, sender: OutboxSender, skip_lost: bool) -> None:
        self._control, self._sender, self._skip_lost = control, sender, skip_lost
        self.assignment: PartitionAssignment | None = None
        self._arrival_count = 0

    @property
    def _buffers(self) -> dict[TP, PartitionBuffer[Any]]:
        return self.assignment.buffers_by_tp if self.assignment else {}

    def build_fetch_requests(self) -> dict[TP, FetchRequest]:
        if self.assignment is None or self._sender.is_behind:
            return {}
        return self.assignment.build_fetch_requests()

    def handle_poll(self, result: PollResult) -> list[Fetch]:
        buffers = self._buffers
        for tp in result.log_ends.keys() & buffers.keys():
            buffers[tp].idleness.record_log_end(*result.log_ends[tp])
        fetches = [fetch for fetch in result.fetches if fetch.tp in buffers]
        for fetch in fetches:
            buffers[fetch.tp].expect_fetch(fetch)
        return fetches

    def handle_out_of_range(self, tp: TP, offset: int, earliest_offset: int) -> None:
        buffer = self._buffers.get(tp)
        if buffer is None or buffer.end_offset != offset:
            return  # requested by an earlier assignment, or earlier records are still in flight
        partition = f"{tp.topic} partition {tp.partition}"
        last_offset = earliest_offset - 1
        loss = f"{partition} has lost offsets {offset} to {last_offset}, to retention or deletion"
        if earliest_offset <= offset:
            self._control.request_exit(
                f"{partition} ends before the checkpointed offset {offset}: run `probbot rebuild`"
            )
        elif not self._skip_lost:
            self._control.request_exit(
                f"{loss}: replay into a new namespace, or continue without them with --skip-lost"
            )
        else:
            log.error("%s: continuing without them", loss)
            buffer.skip_to(earliest_offset)

    async def wait_for_step_end(self) -> None:
        await self._control.wait_for_step_end()

    def deliver_fetches(self, fetches: list[Fetch]) -> None:
        """Buffer what an agent has received.

        An agent must never wait for a watermark: one loop fetches all topics, so it would deadlock.
        """
        buffers = self._buffers
        for fetch in fetches:
            if fetch.tp in buffers:
                self._arrival_count += buffers[fetch.tp].append_fetch(fetch)
        self._control.wake_loop()

    def take_arrival_count(self) -> int:
        """Return the number of events buffered since the previous call."""
        count, self._arrival_count = self._arrival_count, 0
        return count
