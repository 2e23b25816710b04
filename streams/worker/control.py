"""The events that wake the worker's loop: input, a rebalance, a stop request or a failure."""

import asyncio
import contextlib
from collections.abc import Collection, Mapping

from faust.types import TP

from probbot.errors import ProbbotError
from streams.kafka.client import Topic

_YIELDS_PER_PAUSE = 12
"""Iterations of the event loop between two steps. A send or a fetch needs several, and would
otherwise wait for a whole step at each."""
_STEP_END_TIMEOUT = 0.01


class WorkerControl:
    """Shared by Faust's callbacks, the signal handlers and the loop, all on one event loop."""

    def __init__(self, topics: Mapping[str, Topic]) -> None:
        self._partition_counts = {topic.name: topic.partitions for topic in topics.values()}
        self._wakeup, self._step_ended = asyncio.Event(), asyncio.Event()
        self.assigned: frozenset[TP] | None = None
        """None during a rebalance. Each assignment is a new object, even if it is an equal set."""
        self.is_stopping = False
        self.failure: ProbbotError | None = None

    def assign_partitions(self, assigned: Collection[TP] | None) -> None:
        self.assigned = None if assigned is None else frozenset(assigned)
        if any(tp.partition >= self._partition_counts[tp.topic] for tp in assigned or ()):
            self.request_exit("an input topic has gained partitions: run `probbot rebuild`")
        self.wake_loop()

    def request_stop(self) -> None:
        """Make the worker checkpoint, send its outbox, and return."""
        self.is_stopping = True
        self.wake_loop()

    def request_exit(self, message: str) -> None:
        """Like `request_stop`, and then raise an error with `message`."""
        self.failure = ProbbotError(message)
        self.request_stop()

    def wake_loop(self) -> None:
        self._wakeup.set()

    async def wait_for_wakeup(self, timeout: float) -> None:
        """Pause between two steps, for at most `timeout` seconds."""
        self._step_ended.set()
        if timeout >= 0.001 and not self._wakeup.is_set():
            timer = asyncio.get_running_loop().call_later(timeout, self._wakeup.set)
            await self._wakeup.wait()
            timer.cancel()
        for _ in range(_YIELDS_PER_PAUSE):
            await asyncio.sleep(0)
        self._wakeup.clear()

    async def wait_for_step_end(self) -> None:
        """Wait briefly for the loop's next pause."""
        self._step_ended.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STEP_END_TIMEOUT):
                await self._step_ended.wait()
