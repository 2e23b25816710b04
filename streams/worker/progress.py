"""The checkpointed progress of each input partition, and the watermarks that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import orjson

from probbot.engine.coordinator import Watermarks
from streams.codec.decoder import get_offset
from streams.codec.wire import Heartbeat
from streams.worker.partitions import is_priced_partition

_MAX_PRODUCERS = 64
_JSON_NAMES = {
    "position": "place",
    "processed_ts": "last",
    "received_ts": "newest",
    "idle_watermark": "aged",
    "watermark": "frontier",
    "is_finished": "done",
}
"""The released JSON name of each field of `Progress` where it differs. Users' scripts read them."""
_FIELD_NAMES = {json_name: name for name, json_name in _JSON_NAMES.items()}


@dataclass
class Producer:
    """A producer's last heartbeat."""

    ts: int
    heard_at: float
    """The wall time at which it was processed."""
    ended: bool
    dead: bool = False
    """Whether `worker.producer_timeout` has passed since."""

    @property
    def is_live(self) -> bool:
        return not (self.ended or self.dead)


@dataclass
class Progress:
    """What is checkpointed for a partition and read by other workers. Times are event times."""

    position: int = 0
    """The position of the first event that has not been processed."""
    processed_ts: int = 0
    """The newest event processed."""
    received_ts: int = 0
    """The newest event or heartbeat fetched."""
    idle_watermark: int = 0
    """The newest event or heartbeat that has been in Kafka for `worker.idle_after`.

    Idle partitions may advance their watermarks to it."""
    watermark: int = 0
    """No earlier event is still to be processed."""
    has_events: bool = False
    is_finished: bool = False
    """Whether the partition has no input left and expects none."""
    producers: dict[str, Producer] = field(default_factory=dict)
    dead_letters: dict[str, int] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        stored = orjson.loads(text)
        stored["producers"] = {
            name: Producer(**values) for name, values in stored["producers"].items()
        }
        return cls(**{_FIELD_NAMES.get(key, key): value for key, value in stored.items()})

    def to_json(self) -> bytes:
        return orjson.dumps({_JSON_NAMES.get(key, key): value for key, value in vars(self).items()})

    @property
    def offset(self) -> int:
        return get_offset(self.position)

    @property
    def live_producers(self) -> dict[str, Producer]:
        """The producers that hold the watermark back."""
        return {name: producer for name, producer in self.producers.items() if producer.is_live}

    def record_heartbeat(self, heartbeat: Heartbeat, wall_time: float) -> None:
        """Beyond `_MAX_PRODUCERS`, evict the oldest producer, preferring one that is not live."""
        self.producers.pop(heartbeat.producer, None)
        self.producers[heartbeat.producer] = Producer(heartbeat.ts, wall_time, heartbeat.ended)
        if len(self.producers) > _MAX_PRODUCERS:
            del self.producers[min(self.producers, key=lambda name: self.producers[name].is_live)]

    def get_producer_watermark(self) -> int:
        """Return the watermark of a partition that has no buffered events and is not idle."""
        if live_producers := self.live_producers:
            return min(producer.ts for producer in live_producers.values())
        return max([self.processed_ts, *(producer.ts for producer in self.producers.values())])


def parse_progress(fields: Mapping[bytes, bytes]) -> dict[str, Progress]:
    """Parse the Redis hash `progress`, by partition name."""
    return {name.decode(): Progress.from_json(text) for name, text in fields.items()}


def compute_watermarks(progress: Mapping[str, Progress]) -> Watermarks:
    priced = [partition for name, partition in progress.items() if is_priced_partition(name)]
    learned = [partition for name, partition in progress.items() if not is_priced_partition(name)]
    return Watermarks(
        trades=min((partition.watermark for partition in priced), default=0),
        results=min((partition.watermark for partition in learned), default=0),
        event_time=max(partition.received_ts for partition in progress.values()),
        has_trades=any(partition.has_events for partition in priced),
    )
