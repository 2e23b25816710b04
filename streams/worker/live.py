"""A read-only view of what the workers have checkpointed and published."""

import threading
from typing import Any

import orjson
import pyarrow as pa

from probbot.engine.engine import Engine
from probbot.engine.shared_state import SharedState
from streams.config import Config
from streams.redis import connect, translate_errors
from streams.worker.clock import Clock, SystemClock
from streams.worker.metadata import read_metadata
from streams.worker.recovery import load_checkpoint
from streams.worker.status import build_status
from streams.worker.store import Store

_CACHE_TIME_FACTOR = 10
"""A loaded engine is reused for this multiple of the time that loading it took."""


class LiveState:
    """Every method blocks, and raises a `ProbbotError` if Redis cannot be read."""

    def __init__(self, config: Config, clock: Clock | None = None) -> None:
        self._config, self._clock = config, clock or SystemClock()
        self._store = Store(connect(config.redis), config.namespace)
        self._cached_posteriors: tuple[bytes, pa.Table] | None = None
        self._cached_engine: Engine | None = None
        self._engine_expires_at = 0.0
        self._engine_lock = threading.Lock()

    def get_status(self) -> dict[str, Any]:
        """Return the counts, lag, workers, producers and problems."""
        with translate_errors(self._config.redis):
            return build_status(self._config, self._store, self._clock)

    def get_posteriors(self) -> pa.Table:
        """Return one row for each bucket."""
        published_at = self._read_key("published") or b""
        if self._cached_posteriors is None or self._cached_posteriors[0] != published_at:
            with translate_errors(self._config.redis):
                rows = self._store.client.hvals(self._store.get_key("posteriors"))
            table = pa.Table.from_pylist([orjson.loads(row) for row in rows])
            if not rows:
                table = SharedState(self._config).evidence.get_posteriors()
            self._cached_posteriors = published_at, table
        return self._cached_posteriors[1]

    def get_scores(self) -> dict[str, Any]:
        """Return the running scores of the model and of the price."""
        text = self._read_key("scores")
        return dict(orjson.loads(text)) if text else SharedState(self._config).scores.get_summary()

    def get_track_record(self) -> dict[str, Any]:
        """Return the paper track record."""
        text = self._read_key("record")
        return dict(orjson.loads(text)) if text else SharedState(self._config).record.get_summary()

    def explain_market(self, market: str, venue: str | None = None) -> list[dict[str, Any]]:
        """Like `Engine.explain`, on the last checkpoint of all shards."""
        with self._engine_lock, translate_errors(self._config.redis):
            started_at = self._clock.get_monotonic_time()
            if self._cached_engine is None or self._engine_expires_at < started_at:
                metadata = read_metadata(self._store)
                if metadata is None:
                    return []
                settings, partitions = metadata.engine_settings, range(metadata.shard_count)
                self._cached_engine = load_checkpoint(self._store, settings, partitions).engine
                load_seconds = self._clock.get_monotonic_time() - started_at
                self._engine_expires_at = started_at + _CACHE_TIME_FACTOR * load_seconds
            return self._cached_engine.explain_market(market, venue)

    def _read_key(self, name: str) -> bytes | None:
        with translate_errors(self._config.redis):
            value: bytes | None = self._store.client.get(self._store.get_key(name))
        return value
