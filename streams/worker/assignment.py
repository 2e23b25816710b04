"""The partitions that a worker owns: their buffers, and the engine that consumes them."""

from collections.abc import Collection, Mapping
from typing import Any

from faust.types import TP

from probbot.engine.coordinator import EpochCoordinator, Watermarks
from probbot.events.kinds import list_input_topics
from streams.config.worker import WorkerSettings
from streams.kafka.client import Topic
from streams.kafka.overrides.consumer import FetchRequest
from streams.worker.buffers import PartitionBuffer, ResultBuffer, TradeBuffer
from streams.worker.clock import Clock
from streams.worker.partitions import LEADER_PARTITION, format_partition_name, is_priced_partition
from streams.worker.progress import Progress, compute_watermarks
from streams.worker.recovery import Checkpoint

_MAX_BUFFERED_TRADES = 100_000
"""Over all partitions. Fetching pauses beyond it."""
_MAX_STEP_SECONDS = 0.5


def list_input_partitions(topics: Mapping[str, Topic]) -> dict[str, TP]:
    """Return every partition of the input topics, by name."""
    return {
        format_partition_name(name, index): TP(topics[name].name, index)
        for name in list_input_topics()
        for index in range(topics[name].partitions)
    }


class PartitionAssignment:
    """Feeds the buffered input of the `owned` partitions to an engine. It does no I/O.

    After a rebalance or an error it is discarded, and a new one starts from the last checkpoint.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        partitions: Mapping[str, TP],
        owned: Collection[str],
        settings: WorkerSettings,
        clock: Clock,
    ) -> None:
        self.engine, self._clock = checkpoint.engine, clock
        self.coordinator = EpochCoordinator(
            self.engine,
            sum(map(is_priced_partition, partitions)),
            is_leader=LEADER_PARTITION in owned,
        )
        self.owns_all = len(owned) == len(partitions)
        self.progress = {name: checkpoint.progress.get(name, Progress()) for name in partitions}
        """Of all partitions. Those of other workers are as of their last checkpoints."""
        self.buffers: dict[str, PartitionBuffer[Any]] = {
            name: (TradeBuffer if is_priced_partition(name) else ResultBuffer)(
                partitions[name], self.progress[name], settings, clock
            )
            for name in owned
        }
        buffers = self.buffers.values()
        self.buffers_by_tp = {buffer.tp: buffer for buffer in buffers}
        self._trade_buffers = {
            buffer.tp.partition: buffer for buffer in buffers if isinstance(buffer, TradeBuffer)
        }
        self._result_buffers = [buffer for buffer in buffers if isinstance(buffer, ResultBuffer)]

    @property
    def has_output(self) -> bool:
        """Whether signals or dead letters await a checkpoint."""
        buffers = self.buffers.values()
        return self.engine.renderer.has_signals or any(buffer.dead_letters for buffer in buffers)

    @property
    def is_finished(self) -> bool:
        """Whether all input of all workers has been processed."""
        if not all(progress.is_finished for progress in self.progress.values()):
            return False
        watermarks = compute_watermarks(self.progress)
        if self.coordinator.plan is None:
            return not watermarks.has_trades
        return self.coordinator.has_reached(watermarks.event_time)

    def build_fetch_requests(self) -> dict[TP, FetchRequest]:
        """Apply backpressure to a partition that is far ahead of the others."""
        quota = _MAX_BUFFERED_TRADES // max(1, len(self._trade_buffers))
        has_capacity = {
            buffer.tp: buffer.record_count < quota for buffer in self._trade_buffers.values()
        }
        schedule, plan = self.engine.schedule, self.coordinator.plan
        limit = plan and schedule.get_start(
            schedule.get_next_day_epoch(schedule.get_next_day_epoch(plan.last_epoch))
        )
        for buffer in self._result_buffers:
            has_capacity[buffer.tp] = not limit or buffer.progress.watermark <= limit
        return {
            tp: FetchRequest(buffer.fetch_offset, has_capacity[tp])
            for tp, buffer in self.buffers_by_tp.items()
        }

    def process_input(self) -> bool:
        """Price and learn as far as the input allows. Return True if it stopped for time."""
        deadline = self._clock.get_monotonic_time() + _MAX_STEP_SECONDS
        for buffer in self._result_buffers:
            for results in buffer.take_results():
                self.coordinator.add_results(results)
        watermarks, timed_out = self._update_watermarks(), False
        while not timed_out and self.coordinator.advance_round(watermarks, self._trade_buffers):
            timed_out = self._clock.get_monotonic_time() >= deadline
        self._update_watermarks()
        return timed_out

    def update_counts(self) -> None:
        """Copy the engine's counters to `progress`, where `probbot status` reads them."""
        for partition, buffer in self._trade_buffers.items():
            buffer.progress.counts = self.engine.shards[partition].get_counts()
        if self.coordinator.is_leader:
            self.progress[LEADER_PARTITION].counts |= self.engine.model.get_counts()

    def _update_watermarks(self) -> Watermarks:
        idle_watermark = max(progress.idle_watermark for progress in self.progress.values())
        for buffer in self.buffers.values():
            buffer.update_watermark(idle_watermark)
        return compute_watermarks(self.progress)
