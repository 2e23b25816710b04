"""A read-through cache that fetches missing keys in batches."""

import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from streams.venues.core.tasks import run_concurrently

T = TypeVar("T")

_MAX_ENTRIES = 100_000


def split_into_batches(keys: Iterable[str], batch_size: int) -> Iterator[list[str]]:
    """Sort `keys` and yield them in lists of at most `batch_size`."""
    ordered = sorted(keys)
    return (ordered[start : start + batch_size] for start in range(0, len(ordered), batch_size))


class BatchCache(Generic[T]):
    """Caches the values that `fetch_batch` returns for `ttl` seconds.

    A key that `fetch_batch` omits keeps its previous value, if any, and is fetched again after
    `miss_ttl` seconds. `merge(cached, fetched)` gives the value of a key that is refreshed.
    """

    def __init__(
        self,
        fetch_batch: Callable[[list[str]], Coroutine[Any, Any, Mapping[str, T]]],
        batch_size: int,
        ttl: float,
        miss_ttl: float,
        merge: Callable[[T, T], T] = lambda _, fetched: fetched,
    ) -> None:
        self._fetch_batch = fetch_batch
        self._batch_size = batch_size
        self._ttl = ttl
        self._miss_ttl = miss_ttl
        self._merge = merge
        self._entries: OrderedDict[str, tuple[float, T | None]] = OrderedDict()
        """(monotonic expiry time, value) by key, least recently fetched first."""

    async def get_many(self, keys: Iterable[str]) -> dict[str, T]:
        """Return the values of `keys`, omitting the keys that the venue does not know."""
        now = time.monotonic()
        entries = {key: self._entries.get(key, (0, None)) for key in keys}
        expired_keys = [key for key, (expires_at, _) in entries.items() if expires_at <= now]
        batches = split_into_batches(expired_keys, self._batch_size)
        fetched: dict[str, T] = {}
        for values in await run_concurrently(map(self._fetch_batch, batches)):
            fetched.update(values)
        for key in expired_keys:
            entries[key] = self._store_entry(key, entries[key][1], fetched.get(key))
        return {key: value for key, (_, value) in entries.items() if value is not None}

    def _store_entry(self, key: str, cached: T | None, fetched: T | None) -> tuple[float, T | None]:
        if fetched is None:
            entry = time.monotonic() + self._miss_ttl, cached
        else:
            value = fetched if cached is None else self._merge(cached, fetched)
            entry = time.monotonic() + self._ttl, value
        self._entries[key] = entry
        self._entries.move_to_end(key)
        if len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)
        return entry
