"""Starting a loop from the last checkpoint after each rebalance and each Redis error."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import redis
from faust.types import TP

from streams.config import Config
from streams.kafka.client import Topic
from streams.redis import connect_without_retry
from streams.worker.assignment import PartitionAssignment, list_input_partitions
from streams.worker.checkpoint_policy import CheckpointPolicy
from streams.worker.checkpointer import Checkpointer
from streams.worker.clock import Clock
from streams.worker.control import WorkerControl
from streams.worker.exchange import PeerExchange
from streams.worker.loop import MAX_PAUSE_SECONDS, WorkerLoop
from streams.worker.metadata import FORMAT, ensure_metadata
from streams.worker.migration import migrate_state
from streams.worker.monitor import Monitor
from streams.worker.outbox import OutboxSender
from streams.worker.partitions import is_priced_partition
from streams.worker.posteriors import PosteriorPublisher
from streams.worker.recovery import load_checkpoint
from streams.worker.router import FetchRouter
from streams.worker.state_log import MODEL_LOG
from streams.worker.store import FencedError, Store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_MEMBERSHIP_TIMEOUT = 5


def start_assignment(
    store: Store,
    config: Config,
    topics: Mapping[str, Topic],
    assigned: frozenset[TP],
    sender: OutboxSender,
    clock: Clock,
) -> tuple[PartitionAssignment, PeerExchange, Checkpointer]:
    """Claim the `assigned` partitions, load their checkpoint, and queue its unsent output."""
    partitions = list_input_partitions(topics)
    owned = [name for name, tp in partitions.items() if tp in assigned]
    if ensure_metadata(store, config, topics).format != FORMAT:
        migrate_state(store)  # Redis has lost the migration that the worker made at its start
    store.claim_partitions(owned)
    shard_indices = [partitions[name].partition for name in owned if is_priced_partition(name)]
    checkpoint = load_checkpoint(store, config, shard_indices)
    assignment = PartitionAssignment(checkpoint, partitions, owned, config.worker, clock)
    exchange = PeerExchange(store, assignment)
    exchange.receive_messages()
    for entry in checkpoint.outbox:
        sender.queue.put_nowait(entry)
    is_leader = assignment.coordinator.is_leader
    writers = [
        writer for name, writer in checkpoint.log_writers.items() if is_leader or name != MODEL_LOG
    ]
    return assignment, exchange, Checkpointer(store, assignment, exchange, writers, sender, clock)


@dataclass
class Supervisor:
    """The one recovery path: whatever ends a loop, the next starts from the last checkpoint."""

    config: Config
    topics: Mapping[str, Topic]
    control: WorkerControl
    router: FetchRouter
    sender: OutboxSender
    monitor: Monitor
    clock: Clock
    until_idle: bool = False
    checkpointed_offsets: dict[TP, int] = field(default_factory=dict)

    async def run(self, is_member: Callable[[], Awaitable[bool]]) -> None:
        """Run until a stop is requested. `is_member` asks Kafka if the assignment is current."""
        control, unconfirmed = self.control, None
        while not control.is_stopping:
            assigned = control.assigned
            if not assigned:
                self.monitor.report_waiting("rebalancing" if assigned is None else "no partitions")
                await control.wait_for_wakeup(MAX_PAUSE_SECONDS)
            elif assigned is unconfirmed:
                # A worker that Kafka has evicted must not reclaim partitions from its successor.
                await self.clock.sleep_for(_RETRY_SECONDS)
                self.monitor.report_waiting()
                with contextlib.suppress(TimeoutError):
                    if await asyncio.wait_for(is_member(), _MEMBERSHIP_TIMEOUT):
                        unconfirmed = None
            elif problem := await self._run_assignment(assigned):
                log.warning("%s; restarting from the last checkpoint", problem)
                self.monitor.report_waiting(problem)
                unconfirmed = assigned
        if control.failure:
            raise control.failure

    async def _run_assignment(self, assigned: frozenset[TP]) -> str | None:
        """Return the problem that ended the loop, if there was one."""
        try:
            with contextlib.closing(connect_without_retry(self.config.redis)) as client:
                await self._run_loop(Store(client, self.config.namespace), assigned)
        except FencedError:
            return "another worker has claimed these partitions, or Redis lost the last write"
        except redis.RedisError as error:
            return f"Redis failed ({type(error).__name__}: {error})"
        finally:
            self.router.assignment = None
        return None

    async def _run_loop(self, store: Store, assigned: frozenset[TP]) -> None:
        assignment, exchange, checkpointer = start_assignment(
            store, self.config, self.topics, assigned, self.sender, self.clock
        )
        self.router.assignment, self.checkpointed_offsets = assignment, checkpointer.offsets
        log.info("working on %s", ", ".join(assignment.buffers))
        with checkpointer:
            await WorkerLoop(
                store,
                assignment,
                exchange,
                checkpointer,
                CheckpointPolicy(self.config.worker.save_every, self.clock),
                PosteriorPublisher(store, assignment, self.clock),
                self.sender,
                self.monitor,
                self.control,
                self.clock,
                self.router.take_arrival_count,
            ).run(self.until_idle)
