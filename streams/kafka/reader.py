"""Reading a whole topic, outside any consumer group."""

import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from typing import NamedTuple, Self

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaTimeoutError

from streams.config import Config
from streams.kafka.client import build_client_options, ensure_topics, translate_errors

_STALL_TIMEOUT_SECONDS = 15


class Record(NamedTuple):
    """A Kafka record. A tombstone has an empty value."""

    offset: int
    value: bytes


class TopicReader:
    """Reads every partition of one topic, from its start or from its current end.

    With `from_start`, `since` skips the records written before that time, in Unix seconds, and
    `last` skips all but that many records of each partition.
    """

    def __init__(
        self,
        config: Config,
        topic: str,
        *,
        from_start: bool = True,
        since: float = 0,
        last: int | None = None,
    ) -> None:
        name, partition_count, _ = ensure_topics(config, [topic])[topic]
        self._partitions = [TopicPartition(name, index) for index in range(partition_count)]
        self._settings = config.kafka
        with translate_errors(config.kafka), ExitStack() as on_failure:
            self._consumer = KafkaConsumer(
                **build_client_options(config.kafka),
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                # An offset request waits for any pending fetch on the same connection.
                fetch_max_wait_ms=100,
                max_poll_records=2000,
                metrics_enabled=False,
            )
            on_failure.callback(self.close)
            self._consumer.assign(self._partitions)
            end_offsets = self._fetch_end_offsets()
            start_offsets = self._fetch_offsets_since(since) if from_start else {}
            for partition, end in end_offsets.items():
                start = start_offsets.get(partition, end)
                self._consumer.seek(partition, start if last is None else max(start, end - last))
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def poll(self) -> list[Record]:
        """Return the next records, or none after 200 ms. Reconnects after an outage."""
        with translate_errors(self._settings):
            fetched = self._consumer.poll(timeout_ms=200)
        return [
            Record(record.offset, record.value or b"")
            for records in fetched.values()
            for record in records
        ]

    def read_batches(self, until_idle: bool) -> Iterator[list[Record]]:
        """Yield polled records indefinitely, or with `until_idle` up to the current end offsets."""
        while not until_idle:
            yield self.poll()
        with translate_errors(self._settings):
            end_offsets = self._fetch_end_offsets()
            last_record_time = time.monotonic()
            while any(
                self._get_position(partition) < end for partition, end in end_offsets.items()
            ):
                if records := self.poll():
                    yield records
                    last_record_time = time.monotonic()
                elif time.monotonic() - last_record_time > _STALL_TIMEOUT_SECONDS:
                    raise KafkaTimeoutError

    def close(self) -> None:
        self._consumer.close()

    def _get_position(self, partition: TopicPartition) -> int:
        return self._consumer.position(partition, timeout_ms=1000) or 0

    def _fetch_end_offsets(self) -> dict[TopicPartition, int]:
        return dict(self._consumer.end_offsets(self._partitions, _STALL_TIMEOUT_SECONDS * 1000))

    def _fetch_offsets_since(self, since: float) -> dict[TopicPartition, int]:
        timestamps_ms = dict.fromkeys(self._partitions, max(0, int(since * 1000)))
        matches = self._consumer.offsets_for_times(timestamps_ms, _STALL_TIMEOUT_SECONDS * 1000)
        return {partition: match.offset for partition, match in matches.items() if match}


class RecentKeys:
    """The last `capacity` distinct keys, for deduplication in bounded memory."""

    def __init__(self, capacity: int = 250_000) -> None:
        self._capacity = capacity
        self._keys: OrderedDict[Hashable, None] = OrderedDict()

    def add_if_new(self, key: Hashable) -> bool:
        """Add `key` and return True, or return False if it is a duplicate."""
        if key in self._keys:
            return False
        self._keys[key] = None
        if len(self._keys) > self._capacity:
            self._keys.popitem(last=False)
        return True
