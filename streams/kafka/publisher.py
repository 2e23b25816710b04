"""Publishing events and heartbeats to the input topics."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal, Self

import pyarrow as pa

from probbot.errors import ProbbotError
from probbot.events.encode import encode_json_lines
from probbot.events.kinds import (
    EVENT_SPECS,
    RESOLUTION_SPEC,
    TRADE_SPEC,
    EventSpec,
    list_input_topics,
)
from streams.codec.wire import encode_frames, encode_heartbeat
from streams.config import Config
from streams.kafka.client import ensure_topics
from streams.kafka.partitioning import compute_keys, split_by_partition
from streams.kafka.sender import Sender

WireFormat = Literal["frames", "json"]


class Publisher:
    """A producer named `name`, as an async context manager. Several tasks may share it.

    Call `send_heartbeat` first. Leaving the block flushes, but only `end_stream` tells workers
    to stop waiting for this producer. A background task repeats the last heartbeat every
    `heartbeat_interval` seconds, so do not block the event loop.
    """

    def __init__(
        self,
        config: Config,
        name: str,
        wire_format: WireFormat = "frames",
        heartbeat_interval: float = 3.0,
    ) -> None:
        self._config = config
        self._name = name
        self._wire_format = wire_format
        self._heartbeat_interval = heartbeat_interval
        self._topics = list_input_topics()
        self._watermarks: dict[str, int] = {}
        self._has_ended = False
        # asyncio's lock is first in, first out, so no heartbeat overtakes earlier events.
        self._send_lock = asyncio.Lock()
        self.partition_counts: dict[str, int] = {}
        """The partition count of each input topic, set on entering the context."""

    async def __aenter__(self) -> Self:
        topics = await asyncio.to_thread(ensure_topics, self._config, self._topics)
        self.partition_counts = {topic: metadata.partitions for topic, metadata in topics.items()}
        self._sender = Sender(self._config.kafka)
        try:
            await self._sender.start()
        except BaseException:
            await self._sender.stop()
            raise
        self._heartbeat_task = asyncio.create_task(self._repeat_heartbeats())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._heartbeat_task.cancel()
        try:
            await self.flush()
        finally:
            await self._sender.stop()

    async def send_events(self, kind: str, events: pa.Table) -> None:
        """Send the declared columns of validated `events` of the kind named `kind`.

        Events with the same key go to the same partition, in their original order.
        """
        spec = EVENT_SPECS[kind]
        async with self._send_lock:
            self._raise_if_ended()
            if len(self._watermarks) < len(self._topics):
                raise RuntimeError("send a heartbeat to every input topic before any event")
            if len(events) == 0:
                return
            events = events.select(
                [name for name in spec.column_names if name in events.column_names]
            )
            partition_count = self.partition_counts[spec.topic]
            for partition, rows in split_by_partition(spec, events, partition_count):
                records = self._encode_records(spec, rows)
                await self._sender.send(self._config.get_topic_name(spec.topic), partition, records)

    async def send_trades(self, events: pa.Table) -> None:
        await self.send_events(TRADE_SPEC.name, events)

    async def send_resolutions(self, events: pa.Table) -> None:
        await self.send_events(RESOLUTION_SPEC.name, events)

    async def send_heartbeat(self, ts_micros: int, topics: Collection[str] | None = None) -> None:
        """Advance the watermark of `topics` (by default, all) to `ts_micros`, and publish it.

        The caller must send no earlier event afterwards. A watermark never decreases.
        """
        topics = self._topics if topics is None else topics
        watermark = int(ts_micros)
        async with self._send_lock:
            self._raise_if_ended()
            is_first = any(topic not in self._watermarks for topic in topics)
            for topic in topics:
                self._watermarks[topic] = max(watermark, self._watermarks.get(topic, watermark))
            await self._publish_watermarks(topics)
            if is_first:
                # Every partition must have this producer's heartbeat before any has its events.
                await self._sender.flush()

    async def flush(self) -> None:
        """Wait until Kafka has acknowledged every record."""
        async with self._send_lock:
            await self._sender.flush()

    async def end_stream(self) -> None:
        """Send a final heartbeat, with `ended` set, at the current watermarks, and flush."""
        async with self._send_lock:
            self._has_ended = True
            await self._publish_watermarks(self._watermarks)
            await self._sender.flush()

    def _encode_records(
        self, spec: EventSpec, events: pa.Table
    ) -> Iterable[tuple[bytes | None, bytes]]:
        if self._wire_format == "frames":
            return ((None, frame) for frame in encode_frames(events))
        keys = compute_keys(spec, events).dictionary_decode().cast(pa.binary())
        return zip(keys.to_pylist(), encode_json_lines(events), strict=True)

    async def _publish_watermarks(self, topics: Iterable[str]) -> None:
        for topic in topics:
            value = encode_heartbeat(self._name, self._watermarks[topic], self._has_ended)
            for partition in range(self.partition_counts[topic]):
                await self._sender.send(
                    self._config.get_topic_name(topic), partition, [(None, value)]
                )

    async def _repeat_heartbeats(self) -> None:
        # The sender records a failure, and raises it again in the caller's next call.
        with suppress(ProbbotError):
            while True:
                await asyncio.sleep(self._heartbeat_interval)
                async with self._send_lock:
                    if self._has_ended:
                        return
                    await self._publish_watermarks(self._watermarks)

    def _raise_if_ended(self) -> None:
        if self._has_ended:
            raise RuntimeError(f"publisher {self._name!r} has ended")
