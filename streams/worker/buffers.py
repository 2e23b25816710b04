"""The records of one input partition that have been fetched but not yet processed."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, TypeVar

import numpy as np
from faust.types import TP
from numpy.typing import NDArray

from probbot.engine.batch import Batch
from probbot.engine.shard import Shard
from probbot.runtime.rows import Rows
from probbot.schema.rows import NEVER
from streams.codec.decoder import DeadLetter, Position, get_offset, make_position
from streams.codec.wire import Heartbeat
from streams.config.worker import WorkerSettings
from streams.kafka.overrides.consumer import Fetch
from streams.worker.clock import Clock
from streams.worker.idleness import IdlenessDetector
from streams.worker.progress import Progress

T = TypeVar("T")

_IN_FLIGHT_TIMEOUT = 2
"""Seconds after which a fetch that has not reached its agent counts as dropped."""


class PartitionBuffer(ABC, Generic[T]):
    """Batches of type T, heartbeats and dead letters, which are processed strictly in log order."""

    def __init__(self, tp: TP, progress: Progress, settings: WorkerSettings, clock: Clock) -> None:
        self.tp, self.progress = tp, progress
        self.end_offset = progress.offset
        """The offset after the last record that has arrived."""
        self.idleness = IdlenessDetector(progress, settings)
        self.dead_letters: list[bytes] = []
        """Processed dead letters, as JSON, that await a checkpoint."""
        self._clock = clock
        self._in_flight_offset, self._in_flight_deadline = self.end_offset, 0.0
        self._batches: deque[tuple[T, NDArray[np.int64]]] = deque()
        self._non_events: deque[tuple[Position, Heartbeat | DeadLetter]] = deque()
        self._ends_with_final_heartbeat = False
        self._idle_watermark = 0

    @property
    def fetch_offset(self) -> int:
        """The offset to fetch next. A rebalance makes Faust drop the fetches in its queues."""
        is_in_flight = self._clock.get_monotonic_time() < self._in_flight_deadline
        return self._in_flight_offset if is_in_flight else self.end_offset

    def expect_fetch(self, fetch: Fetch) -> None:
        """Note that `fetch` is on its way to the agent."""
        if fetch.start == self.fetch_offset:
            self._in_flight_offset = fetch.end
            self._in_flight_deadline = self._clock.get_monotonic_time() + _IN_FLIGHT_TIMEOUT

    def append_fetch(self, fetch: Fetch) -> int:
        """Buffer `fetch` and return its event count. After a gap, it is dropped and refetched."""
        if fetch.start != self.end_offset:
            self._in_flight_offset = self.end_offset
            return 0
        progress, event_count = self.progress, 0
        for batch, positions in fetch.decoded.events:
            # A checkpoint can fall in the middle of a frame.
            processed_count = int(positions.searchsorted(progress.position))
            if processed_count < len(positions):
                self._batches.append((batch[processed_count:], positions[processed_count:]))
                progress.received_ts = max(progress.received_ts, self._get_max_ts(batch))
                progress.has_events = True
                event_count += len(positions) - processed_count
        for position, record in fetch.decoded.non_events:
            if position >= progress.position:
                self._non_events.append((position, record))
                if isinstance(record, Heartbeat):
                    progress.received_ts = max(progress.received_ts, record.ts)
        self._ends_with_final_heartbeat = any(
            isinstance(record, Heartbeat)
            and record.ended
            and position == make_position(fetch.end - 1)
            for position, record in fetch.decoded.non_events[-1:]
        )
        self.end_offset, self._in_flight_offset = fetch.end, max(self._in_flight_offset, fetch.end)
        self.idleness.record_fetch(fetch.end)
        return event_count

    def skip_to(self, offset: int) -> None:
        """Give up the records before `offset`."""
        self.end_offset = self._in_flight_offset = offset

    def update_watermark(self, idle_watermark: int) -> None:
        """Process the non-events before the first buffered event, and update `progress`.

        An idle partition advances to `idle_watermark`: an event time that other partitions reached
        so long ago that any earlier event would have arrived here.
        """
        progress, wall_time = self.progress, self._clock.get_wall_time()
        self._idle_watermark = idle_watermark
        position, ts = (
            self._get_head() if self._batches else (make_position(self.end_offset), NEVER)
        )
        while self._non_events and self._non_events[0][0] < position:
            record_position, record = self._non_events.popleft()
            if isinstance(record, Heartbeat):
                progress.record_heartbeat(record, wall_time)
            else:
                self.dead_letters.append(record.to_json(*self.tp, get_offset(record_position)))
                progress.dead_letters[record.kind] = progress.dead_letters.get(record.kind, 0) + 1
        progress.position = max(progress.position, position)
        activity = self.idleness.update_activity(
            -1 if self._batches else self.end_offset, wall_time
        )
        is_drained = activity.is_caught_up and not progress.live_producers
        progress.is_finished = is_drained and (activity.is_idle or self._ends_with_final_heartbeat)
        progress.watermark = ts if self._batches else progress.get_producer_watermark()
        if is_drained and activity.is_idle:
            progress.watermark = max(progress.watermark, idle_watermark)

    @abstractmethod
    def _get_max_ts(self, batch: T) -> int: ...

    @abstractmethod
    def _get_head(self) -> tuple[Position, int]:
        """Return the position of the first unprocessed event, and the watermark that it implies."""


class TradeBuffer(PartitionBuffer[Batch]):
    """A partition that feeds a shard: the worker's `ShardInput`."""

    @property
    def record_count(self) -> int:
        """The number of buffered trades, dead letters and heartbeats."""
        trade_count = sum(len(batch) - batch.processed_count for batch, _ in self._batches)
        return trade_count + len(self._non_events)

    def process_until(self, shard: Shard, end: int) -> None:
        while self._batches:
            batch = self._batches[0][0]
            shard.process_batch(batch, end)
            if batch.processed_count:
                ts = int(batch.max_ts[batch.processed_count - 1])
                self.progress.processed_ts = max(self.progress.processed_ts, ts)
            if batch.processed_count < len(batch):
                return
            self._batches.popleft()

    def is_complete_before(self, end: int) -> bool:
        if self._batches:
            return self._get_head()[1] >= end
        self.update_watermark(self._idle_watermark)
        return self.progress.watermark >= end

    def _get_max_ts(self, batch: Batch) -> int:
        return int(batch.max_ts[-1])

    def _get_head(self) -> tuple[Position, int]:
        batch, positions = self._batches[0]
        return int(positions[batch.processed_count]), int(batch.max_ts[batch.processed_count])


class ResultBuffer(PartitionBuffer[Rows]):
    """A partition that feeds the planner."""

    def take_results(self) -> list[Rows]:
        """Remove and return all buffered results."""
        batches = [results for results, _ in self._batches]
        self._batches.clear()
        self.progress.processed_ts = max(
            [self.progress.processed_ts, *map(self._get_max_ts, batches)]
        )
        return batches

    def _get_max_ts(self, batch: Rows) -> int:
        return int(batch["ts"].max())

    def _get_head(self) -> tuple[Position, int]:
        results, positions = self._batches[0]
        return int(positions[0]), int(results["ts"].min())
