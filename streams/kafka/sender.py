"""An idempotent Kafka producer that sends records in order, in large batches."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError

from probbot.errors import ProbbotError
from streams.config.connections import KafkaSettings
from streams.kafka.client import build_aiokafka_options
from streams.kafka.overrides.producer import abort_producer, install_fast_lz4

_MAX_BATCH_BYTES = 900_000  # A broker's default limit is 1 MiB.


class Sender:
    """An idempotent producer for one task at a time.

    After a failure, every call but `stop` raises `ProbbotError`, so no record follows a lost one.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        install_fast_lz4()
        self._settings = settings
        self._unacknowledged: deque[asyncio.Future[object]] = deque()
        self._failure_message: str | None = None
        self._producer = AIOKafkaProducer(
            **build_aiokafka_options(settings),
            enable_idempotence=True,
            acks="all",
            compression_type="lz4",
            max_batch_size=_MAX_BATCH_BYTES,
            request_timeout_ms=round(settings.send_timeout * 1000),
        )

    async def start(self) -> None:
        async with self._track_failure():
            await self._producer.start()

    async def send(
        self, topic: str, partition: int, records: Iterable[tuple[bytes | None, bytes]]
    ) -> None:
        """Enqueue (key, value) `records` after all earlier ones, waiting under backpressure."""
        # Retention uses the record's timestamp, so a past event time could delete it at once.
        now_ms = time.time_ns() // 1_000_000
        batch = self._producer.create_batch()
        for key, value in records:
            if batch.append(key=key, value=value, timestamp=now_ms) is None:
                await self._enqueue_batch(batch, topic, partition)
                batch = self._producer.create_batch()
                batch.append(key=key, value=value, timestamp=now_ms)  # A first record always fits.
        await self._enqueue_batch(batch, topic, partition)

    async def flush(self) -> None:
        """Wait until Kafka has acknowledged every record."""
        async with self._track_failure():
            if self._unacknowledged:
                await asyncio.wait(self._unacknowledged)
            self._drain_acknowledged()

    async def stop(self) -> None:
        """Disconnect, and discard the records that Kafka has not acknowledged."""
        await abort_producer(self._producer)
        for acknowledgement in self._unacknowledged:
            if not acknowledgement.cancel() and not acknowledgement.cancelled():
                acknowledgement.exception()  # Prevents asyncio's "never retrieved" warning.

    async def _enqueue_batch(self, batch: Any, topic: str, partition: int) -> None:
        batch.close()
        async with self._track_failure():
            self._drain_acknowledged()
            acknowledgement = await self._producer.send_batch(batch, topic, partition=partition)
            self._unacknowledged.append(acknowledgement)

    def _drain_acknowledged(self) -> None:
        """Remove the finished futures at the head of the queue, and raise any error of theirs."""
        while self._unacknowledged and self._unacknowledged[0].done():
            self._unacknowledged.popleft().result()

    @asynccontextmanager
    async def _track_failure(self) -> AsyncIterator[None]:
        """Apply `send_timeout`, and record a failure so that later calls raise it too."""
        broker = f"Kafka at {self._settings.servers}"
        if self._failure_message:
            raise ProbbotError(self._failure_message)
        try:
            async with asyncio.timeout(self._settings.send_timeout):
                yield
        except (TimeoutError, KafkaTimeoutError):
            self._failure_message = (
                f"{broker} did not respond within kafka.send_timeout "
                f"({self._settings.send_timeout:g} s): start it, then run the command again"
            )
        except KafkaError as error:
            self._failure_message = (
                f"{broker} rejected records ({type(error).__name__}): see its log"
            )
        if self._failure_message:
            raise ProbbotError(self._failure_message)
