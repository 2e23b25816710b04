"""The Redis lock that allows one feed for each venue and namespace."""

import asyncio
from contextlib import suppress
from typing import Self

from redis.asyncio import Redis
from redis.exceptions import LockError

from probbot.errors import ProbbotError
from streams.venues.feed.checkpoint import build_key

_LEASE_SECONDS = 6
_ACQUIRE_TIMEOUT_SECONDS = _LEASE_SECONDS + 1
"""Longer than the lease, so that a restart outlasts the lock of a killed feed."""


class FeedLock:
    """An async context manager that holds the lock. Run `renew_forever` inside the block."""

    def __init__(self, redis: Redis, namespace: str, venue_name: str) -> None:
        self._lock = redis.lock(build_key(namespace, venue_name, "lock"), _LEASE_SECONDS)
        self._conflict_message = (
            f"another {venue_name} feed is running in namespace {namespace}: "
            "stop it, or give this one another --namespace"
        )

    async def __aenter__(self) -> Self:
        if not await self._lock.acquire(blocking_timeout=_ACQUIRE_TIMEOUT_SECONDS):
            raise ProbbotError(self._conflict_message)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(LockError):
            await self._lock.release()

    async def renew_forever(self) -> None:
        """Renew the lease periodically. Raise `ProbbotError` if another feed has taken the lock."""
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 4)
            try:
                await self._lock.reacquire()
            except LockError:
                # The lease can expire with no other feed running, as when the machine is suspended.
                if not await self._lock.acquire(blocking=False):
                    raise ProbbotError(self._conflict_message) from None
