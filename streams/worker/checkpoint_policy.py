"""When a worker checkpoints."""

from streams.worker.clock import Clock

_BACKLOG_EVENT_COUNT = 5000
"""More events than this between two steps mean that the worker is reading a backlog."""
_BACKLOG_HOLD_SECONDS = 0.1
"""How long after such a step the backlog is assumed to last."""


class CheckpointPolicy:
    """Checkpoints every `interval` seconds, and at once for output unless there is a backlog."""

    def __init__(self, interval: float, clock: Clock) -> None:
        self._interval, self._clock = interval, clock
        self._checkpointed_at = clock.get_monotonic_time()
        self._backlog_until = 0.0
        self.has_backlog = False

    def record_arrivals(self, event_count: int) -> None:
        """Call before each step with the number of events that arrived since the previous one."""
        now = self._clock.get_monotonic_time()
        if event_count > _BACKLOG_EVENT_COUNT:
            self._backlog_until = now + _BACKLOG_HOLD_SECONDS
        self.has_backlog = now < self._backlog_until

    def record_step(self, timed_out: bool) -> None:
        """A step that ran out of time also means a backlog."""
        self.has_backlog |= timed_out

    def record_checkpoint(self) -> None:
        self._checkpointed_at = self._clock.get_monotonic_time()

    def is_due(self, has_output: bool) -> bool:
        if has_output and not self.has_backlog:
            return True
        return self._clock.get_monotonic_time() - self._checkpointed_at >= self._interval
