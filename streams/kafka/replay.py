"""Publishing historical events to Kafka, merged in event-time order."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streams.kafka.publisher import Publisher

_MIN_SLEEP_SECONDS, _MAX_SLEEP_SECONDS = 0.05, 1.0


@dataclass
class ReplayProgress:
    """What a replay has sent. Times are in Unix microseconds, and None before the first event."""

    counts: dict[str, int]
    """The number of events sent, by kind."""
    first_ts: int | None = None
    watermark: int | None = None


class _EventBuffer:
    """The unsent rows of the current batch of a time-ordered stream."""

    def __init__(self, batches: Iterator[pa.Table]) -> None:
        self._batches = batches
        self._rows = pa.table({})
        self.timestamps = np.empty(0, np.int64)

    async def load_rows(self) -> bool:
        """Read the next batch if the buffer is empty. Return False at the end of the stream."""
        while not len(self.timestamps):
            # Reading in a thread lets the publisher's heartbeats continue.
            rows = await asyncio.to_thread(next, self._batches, None)
            if rows is None:
                return False
            self._rows, self.timestamps = rows, rows["ts"].cast(pa.int64()).to_numpy()
        return True

    def pop_rows(self, max_ts: int) -> pa.Table:
        """Remove and return the rows whose `ts` is at most `max_ts`."""
        row_count = int(np.searchsorted(self.timestamps, max_ts, "right"))
        rows, self._rows = self._rows.slice(0, row_count), self._rows.slice(row_count)
        self.timestamps = self.timestamps[row_count:]
        return rows


async def replay_events(
    publisher: Publisher,
    batches_by_kind: Mapping[str, Iterator[pa.Table]],
    speed: float | None = None,
    on_progress: Callable[[ReplayProgress], None] = lambda _: None,
) -> ReplayProgress:
    """Send a time-ordered stream of each kind under one watermark, then end `publisher`.

    With `speed`, event time advances at that multiple of the wall clock.
    """
    buffers = {kind: _EventBuffer(batches) for kind, batches in batches_by_kind.items()}
    progress = ReplayProgress(dict.fromkeys(buffers, 0))
    try:
        while active := [buffer for buffer in buffers.values() if await buffer.load_rows()]:
            next_ts = min(int(buffer.timestamps[0]) for buffer in active)
            # No unread row is earlier than the last buffered row of its stream.
            watermark = min(int(buffer.timestamps[-1]) for buffer in active)
            if progress.first_ts is None:
                progress.first_ts, start_time = next_ts, time.monotonic()
                await publisher.send_heartbeat(next_ts)
            if speed is not None:
                due_time = start_time + (next_ts - progress.first_ts) / 1e6 / speed
                delay = due_time - time.monotonic()
                await asyncio.sleep(min(max(delay, _MIN_SLEEP_SECONDS), _MAX_SLEEP_SECONDS))
                elapsed_micros = (time.monotonic() - start_time) * 1e6 * speed
                watermark = progress.first_ts + int(
                    min(elapsed_micros, watermark - progress.first_ts)
                )
            for kind, buffer in buffers.items():
                events = buffer.pop_rows(watermark)
                await publisher.send_events(kind, events)
                progress.counts[kind] += len(events)
            await publisher.send_heartbeat(watermark)
            progress.watermark = watermark
            on_progress(progress)
    finally:
        await publisher.end_stream()
    return progress
