"""Deciding by the wall clock whether more input is to be expected on a partition."""

from collections import deque
from typing import NamedTuple

from streams.config.worker import WorkerSettings
from streams.worker.progress import Progress

_OUTAGE_SECONDS = 5.0
"""A longer gap between two responses means that the broker was unreachable."""


class Activity(NamedTuple):
    is_caught_up: bool
    """A recent response from the broker shows that every record has been processed."""
    is_idle: bool
    """It is caught up, and the log has not grown for `worker.idle_after`."""


class IdlenessDetector:
    """Tracks the growth of a log. It sets `idle_watermark`, and times producers out."""

    def __init__(self, progress: Progress, settings: WorkerSettings) -> None:
        self._progress, self._settings = progress, settings
        self._recent_log_ends: deque[tuple[float, int]] = deque()
        """The wall time at which each end offset was first seen, for the last `idle_after`."""
        self._fetches = deque([(progress.offset, progress.received_ts)])
        """Each fetch's end offset, with the newest event time before it."""
        self._aged_log_end = -1
        self._previous_response_at = 0.0
        self.response_at = 0.0
        """The wall time of the broker's last response."""
        self.log_end = -1

    def record_fetch(self, end_offset: int) -> None:
        self._fetches.append((end_offset, self._progress.received_ts))

    def record_log_end(self, log_end: int, response_at: float) -> None:
        if response_at > self.response_at:
            # A response may be older than its timestamp, but not older than the one before it.
            self._previous_response_at, self.response_at = self.response_at, response_at
            if response_at - self._previous_response_at > _OUTAGE_SECONDS:
                # No heartbeat could arrive during the outage, so the timeouts start again.
                for producer in self._progress.live_producers.values():
                    producer.heard_at = response_at
        if log_end != self.log_end:
            self.log_end = log_end
            self._recent_log_ends.append((response_at, log_end))

    def update_activity(self, processed_offset: int, wall_time: float) -> Activity:
        """Return the activity of the partition, given that it is processed up to an offset."""
        idle_after = self._settings.idle_after
        while self._recent_log_ends and self._recent_log_ends[0][0] <= wall_time - idle_after:
            self._aged_log_end = self._recent_log_ends.popleft()[1]
        while self._fetches and self._fetches[0][0] <= self._aged_log_end:
            self._progress.idle_watermark = self._fetches.popleft()[1]
        is_response_recent = wall_time - self._previous_response_at < 0.75 * idle_after
        is_caught_up = is_response_recent and processed_offset >= self.log_end
        if is_caught_up:
            for producer in self._progress.live_producers.values():
                producer.dead = wall_time - producer.heard_at > self._settings.producer_timeout
        return Activity(is_caught_up, is_caught_up and not self._recent_log_ends)
