"""The record of one destination's deliveries, stored in a Redis hash."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self, cast

import orjson
from redis import Redis, RedisError
from redis.exceptions import LockError


class DeliveryRecord(NamedTuple):
    """The outcome for a signal or a health check that needs no further delivery attempt."""

    recorded_at: float
    """Unix seconds."""
    is_open: bool
    """Whether the destination has received the alert, and not yet its withdrawal or recovery."""
    stake: float = 0.0
    """The bankroll fraction that counts towards `alerts.max_total_stake`."""

    def encode(self) -> bytes:
        """Return the stored JSON form, whose field names are a released format."""
        return orjson.dumps({"at": self.recorded_at, "stands": self.is_open, "stake": self.stake})

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        """Invert `encode`."""
        fields = orjson.loads(encoded)
        return cls(fields["at"], fields["stands"], fields.get("stake", 0.0))


class DeliveryLog:
    """Delivery records by key, and the lease that restricts a destination to one process.

    During a Redis outage the lease holder continues from memory, and flushes its writes afterwards.
    """

    def __init__(self, redis: Redis, namespace: str, address: str, lease_timeout: float) -> None:
        address_hash = hashlib.sha256(address.encode()).hexdigest()[:16]
        self._redis = redis
        self._redis_key = f"probbot:{namespace}:alerts:{address_hash}"
        self._lease = redis.lock(
            f"{self._redis_key}:lease", timeout=lease_timeout, thread_local=False
        )
        self._pending_writes: dict[str, DeliveryRecord | None] = {}
        self._has_lease = False
        self.records: dict[str, DeliveryRecord] = {}
        self.lease_generation = 0
        """Incremented whenever the lease is newly acquired, which replaces `records`."""

    def acquire_lease(self) -> bool:
        """Renew or acquire the lease without blocking, and return whether this process may send."""
        with suppress(RedisError):
            try:
                self._lease.reacquire()
            except LockError:
                self._has_lease = False
                if not self._lease.acquire(blocking=False):
                    self.records = {}
                    return False
            self._flush()
            if not self._has_lease:
                self._load()
        return self._has_lease

    def renew_lease(self) -> None:
        """Reset the lease's timeout, if it is held. Any thread may call this."""
        with suppress(RedisError):
            self._lease.reacquire()

    def release_lease(self) -> None:
        """Flush pending writes and release the lease, so that a standby can take over at once."""
        with suppress(RedisError):
            self._flush()
            self._lease.release()

    def write(self, changes: Mapping[str, DeliveryRecord | None]) -> None:
        """Apply `changes` atomically. A value of None deletes the record."""
        for key, record in changes.items():
            if record is None:
                self.records.pop(key, None)
            else:
                self.records[key] = record
        self._pending_writes.update(changes)
        with suppress(RedisError):
            self._flush()

    def _flush(self) -> None:
        with self._redis.pipeline() as transaction:
            for key, record in self._pending_writes.items():
                if record is None:
                    transaction.hdel(self._redis_key, key)
                else:
                    transaction.hset(self._redis_key, key, record.encode())
            transaction.execute()
        self._pending_writes.clear()

    def _load(self) -> None:
        stored = cast("dict[bytes, bytes]", self._redis.hgetall(self._redis_key))
        records = {key.decode(): DeliveryRecord.decode(value) for key, value in stored.items()}
        # If Redis has lost its data, restore it from memory so that no alert is repeated.
        missing = {key: record for key, record in self.records.items() if key not in records}
        self.records = records
        self.write(missing)
        self._has_lease = True
        self.lease_generation += 1
