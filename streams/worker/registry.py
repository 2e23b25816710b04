"""The hash `workers`, in which each running worker reports its partitions."""

from typing import Any

import orjson

from streams.worker.store import Store

WORKER_TIMEOUT = 15
"""Seconds after its last report at which a worker counts as gone."""
_EVICTION_SECONDS = 4 * WORKER_TIMEOUT


def register_worker(
    store: Store, name: str, partitions: list[str], metrics_url: str, wall_time: float
) -> None:
    entry = {"seen_at": wall_time, "partitions": partitions, "metrics": metrics_url}
    store.client.hset(store.get_key("workers"), name, orjson.dumps(entry))


def unregister_worker(store: Store, name: str) -> None:
    store.client.hdel(store.get_key("workers"), name)


def list_workers(store: Store, wall_time: float) -> list[dict[str, Any]]:
    """Return the workers that have reported within `WORKER_TIMEOUT`."""
    return [
        entry for entry in _read_entries(store, wall_time) if entry["seen_ago"] < WORKER_TIMEOUT
    ]


def evict_workers(store: Store, wall_time: float) -> None:
    """Delete the entries of workers that were killed long ago."""
    for entry in _read_entries(store, wall_time):
        if entry["seen_ago"] > _EVICTION_SECONDS:
            unregister_worker(store, entry["name"])


def _read_entries(store: Store, wall_time: float) -> list[dict[str, Any]]:
    entries = []
    for name, text in sorted(store.client.hgetall(store.get_key("workers")).items()):
        entry = orjson.loads(text)
        entries.append(
            {"name": name.decode(), "seen_ago": wall_time - entry.pop("seen_at"), **entry}
        )
    return entries
