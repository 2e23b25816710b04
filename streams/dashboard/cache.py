"""A time-limited cache for a blocking read that all requests share."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from probbot.errors import ProbbotError

T = TypeVar("T")

_TTL_PER_READ_SECOND = 10


class CachedValue(Generic[T]):
    """Caches the result of `read`, or its `ProbbotError`, for `min_ttl` seconds.

    A slow result is cached for ten times the duration of the read, up to `max_ttl` seconds, which
    bounds the load of reading a large state.
    """

    def __init__(
        self,
        read: Callable[[], T],
        min_ttl: float,
        max_ttl: float = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read = read
        self._min_ttl = min_ttl
        self._max_ttl = max_ttl
        self._clock = clock
        self._lock = threading.Lock()
        self._expires_at = -float("inf")
        self._result: T | ProbbotError

    def get(self) -> T:
        """Return the value or raise the error, calling `read` first if the cache has expired."""
        with self._lock:
            if (started_at := self._clock()) >= self._expires_at:
                try:
                    self._result = self._read()
                    ttl = min(_TTL_PER_READ_SECOND * (self._clock() - started_at), self._max_ttl)
                except ProbbotError as error:
                    self._result, ttl = error, 0
                self._expires_at = self._clock() + max(self._min_ttl, ttl)
            if isinstance(self._result, ProbbotError):
                # Raising the cached exception itself would extend its traceback on every call.
                raise ProbbotError(str(self._result))
            return self._result
