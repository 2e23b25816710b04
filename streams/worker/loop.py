"""The worker's loop for one assignment: process input, checkpoint, publish, and pause."""

from collections.abc import Callable
from dataclasses import dataclass

from streams.worker.assignment import PartitionAssignment
from streams.worker.checkpoint_policy import CheckpointPolicy
from streams.worker.checkpointer import Checkpointer
from streams.worker.clock import Clock
from streams.worker.control import WorkerControl
from streams.worker.exchange import PeerExchange
from streams.worker.monitor import Monitor
from streams.worker.outbox import OutboxSender
from streams.worker.posteriors import PosteriorPublisher
from streams.worker.store import Store

MAX_PAUSE_SECONDS = 0.1
_OUTPUT_PAUSE_SECONDS = 0.02
"""The longest pause while output awaits a checkpoint."""
_SHUTDOWN_SEND_TIMEOUT = 10


@dataclass
class WorkerLoop:
    """Runs until the partitions are reassigned, a stop is requested, or Redis raises an error."""

    store: Store
    assignment: PartitionAssignment
    exchange: PeerExchange
    checkpointer: Checkpointer
    policy: CheckpointPolicy
    publisher: PosteriorPublisher
    sender: OutboxSender
    monitor: Monitor
    control: WorkerControl
    clock: Clock
    take_arrival_count: Callable[[], int]

    async def run(self, until_idle: bool) -> None:
        assignment, checkpointer, control = self.assignment, self.checkpointer, self.control
        assigned, round_progressed_at = control.assigned, self.clock.get_monotonic_time()
        while control.assigned is assigned and not control.is_stopping:
            self.policy.record_arrivals(self.take_arrival_count())
            has_more_work = assignment.process_input()
            self.policy.record_step(timed_out=has_more_work)
            now = self.clock.get_monotonic_time()
            if until_idle and assignment.is_finished:
                checkpointer.write_checkpoint()
                if assignment.is_finished:  # also by the progress that the checkpoint has just read
                    control.request_stop()
                    await self._shut_down(send_timeout=None)
                    return
            if self.exchange.is_awaited:
                round_progressed_at = now
                self._checkpoint_if(is_due=True)
            else:
                is_due = self.policy.is_due(assignment.has_output)
                self._checkpoint_if(is_due)
                if not (is_due or assignment.owns_all) and self.exchange.receive_messages():
                    round_progressed_at, has_more_work = now, True
            pause = 0 if has_more_work else self._get_pause(now - round_progressed_at)
            await control.wait_for_wakeup(pause)
        checkpointer.write_checkpoint()
        if control.is_stopping:
            await self._shut_down(_SHUTDOWN_SEND_TIMEOUT)

    def _checkpoint_if(self, is_due: bool) -> None:
        # The final posteriors are computed from Redis, so a background write is too old for them.
        if self.checkpointer.finish_background_write(is_due) and not self.assignment.is_finished:
            self._publish_state()
        if not is_due:
            return
        self.policy.record_checkpoint()
        if self.policy.has_backlog and self.assignment.owns_all:
            self.checkpointer.start_background_write()
        else:
            self.checkpointer.write_checkpoint()
            self._publish_state()

    def _get_pause(self, seconds_since_progress: float) -> float:
        has_output = self.assignment.has_output or self.checkpointer.is_busy
        pause = _OUTPUT_PAUSE_SECONDS if has_output else MAX_PAUSE_SECONDS
        # Other workers are polled, with an interval that grows while the round makes no progress.
        return pause if self.assignment.owns_all else min(pause, seconds_since_progress / 4)

    def _publish_state(self) -> None:
        self.publisher.publish_changes()
        self.monitor.report_working(self.store, self.assignment)

    async def _shut_down(self, send_timeout: float | None) -> None:
        """What is still unsent after `send_timeout` stays in the outbox for the next worker."""
        await self.sender.wait_until_sent(0.2)
        self.checkpointer.write_checkpoint()
        self.publisher.publish_changes(ignore_budget=True)
        await self.sender.wait_until_sent(send_timeout)
        self.monitor.report_stopping(self.store, self.assignment)
        self.checkpointer.write_checkpoint()
