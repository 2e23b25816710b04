"""Writing checkpoints, one at a time, and releasing their output to Kafka afterwards."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Self

from faust.types import TP

from probbot.engine.render import SignalBatch
from streams.worker.assignment import PartitionAssignment
from streams.worker.clock import Clock
from streams.worker.exchange import PeerExchange
from streams.worker.outbox import OutboxEntry, OutboxSender
from streams.worker.state_log import LogWriter
from streams.worker.store import Command, Store


class Checkpointer:
    """Writes the state of an assignment. Nothing else may write to Redis while it `is_busy`."""

    def __init__(
        self,
        store: Store,
        assignment: PartitionAssignment,
        exchange: PeerExchange,
        log_writers: list[LogWriter],
        sender: OutboxSender,
        clock: Clock,
    ) -> None:
        self._store, self._assignment, self._exchange = store, assignment, exchange
        self._log_writers, self._sender, self._clock = log_writers, sender, clock
        self.offsets: dict[TP, int] = {}
        """The offsets of the last completed checkpoint. The dict is updated in place."""
        self._pending_offsets: dict[TP, int] = {}
        self._written_progress: dict[str, bytes] = {}
        self._executor = ThreadPoolExecutor(1, "checkpointer")
        self._background_write: Future[OutboxEntry | None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()

    @property
    def is_busy(self) -> bool:
        return self._background_write is not None

    def write_checkpoint(self) -> None:
        """Write a checkpoint, and return once Redis has it."""
        self._complete_checkpoint(self._prepare_checkpoint()())

    def start_background_write(self) -> None:
        """Write a checkpoint in another thread. The assignment must own all partitions."""
        self._background_write = self._executor.submit(self._prepare_checkpoint())

    def finish_background_write(self, wait: bool) -> bool:
        """Return whether a background write has now completed. Raises what that write raised."""
        future = self._background_write
        if future is None or not (wait or future.done()):
            return False
        self._background_write = None
        self._complete_checkpoint(future.result())
        return True

    def _prepare_checkpoint(self) -> Callable[[], OutboxEntry | None]:
        """Capture the state as it is now. Return the function that writes it atomically."""
        self.finish_background_write(wait=True)
        # 1. What changed in the shards, and in the model if this worker is the leader.
        logs = [writer.take_commands() for writer in self._log_writers]
        # 2. The input positions that this state corresponds to.
        writes = self._take_progress_writes()
        # 3. The messages that other workers need for the round.
        writes += self._exchange.take_writes()
        # 4. The outbox: delete what Kafka has confirmed, and add new signals and dead letters.
        writes += [("HDEL", "outbox", name) for name in self._sender.take_confirmed()]
        build_entry = self._take_output()

        def write_commands() -> OutboxEntry | None:
            if entry := build_entry():
                writes.append(("HSET", "outbox", entry.name, entry.to_bytes()))
            self._exchange.commit_writes([*chain(*logs), *writes])
            return entry

        return write_commands

    def _complete_checkpoint(self, entry: OutboxEntry | None) -> None:
        # 5. Only now may the output be sent.
        if entry:
            self._sender.queue.put_nowait(entry)
        self.offsets.update(self._pending_offsets)

    def _take_progress_writes(self) -> list[Command]:
        self._assignment.update_counts()
        writes: list[Command] = []
        for name, buffer in self._assignment.buffers.items():
            self._pending_offsets[buffer.tp] = buffer.progress.offset
            if (text := buffer.progress.to_json()) != self._written_progress.get(name):
                writes.append(("HSET", "progress", name, text))
                self._written_progress[name] = text
        return writes

    def _take_output(self) -> Callable[[], OutboxEntry | None]:
        """Take the output now. It is rendered when the result is called, in any thread."""
        renderer = self._assignment.engine.renderer
        renderer.take_fills()  # workers publish only their track record
        if not self._assignment.has_output:
            return lambda: None
        dead_letters = []
        for buffer in self._assignment.buffers.values():
            dead_letters += buffer.dead_letters
            buffer.dead_letters.clear()
        return partial(self._build_entry, renderer.take_signals(), dead_letters)

    def _build_entry(self, signals: SignalBatch, dead_letters: list[bytes]) -> OutboxEntry:
        name = f"{round(self._clock.get_wall_time() * 1e9):020}:{self._store.token}"
        return OutboxEntry(name.encode(), signals.to_json_lines(), dead_letters)
