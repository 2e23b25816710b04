"""Loading the last checkpoint from Redis."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from probbot.engine.engine import Engine
from probbot.engine.shard import Shard
from probbot.settings.engine import Settings
from streams.worker.metadata import FORMAT, Metadata, parse_metadata
from streams.worker.outbox import OutboxEntry
from streams.worker.progress import Progress, parse_progress
from streams.worker.state_log import MODEL_LOG, LogOwner, LogWriter, get_shard_log_name, restore_log
from streams.worker.store import Store


@dataclass(frozen=True)
class Checkpoint:
    """A namespace's state at one instant."""

    engine: Engine
    progress: dict[str, Progress]
    outbox: list[OutboxEntry]
    """The entries that Kafka has not confirmed, oldest first."""
    log_writers: dict[str, LogWriter]
    """By name, a writer that continues each log that was loaded."""


@dataclass(frozen=True)
class _StoredKeys:
    """The result of one atomic read."""

    metadata: Metadata | None
    progress: dict[bytes, bytes]
    outbox: dict[bytes, bytes]
    logs: dict[str, list[bytes]]


def load_checkpoint(store: Store, settings: Settings, partitions: Iterable[int]) -> Checkpoint:
    """Load the model and the shards of `partitions`, from any released format."""
    shard_logs = {get_shard_log_name(partition): partition for partition in partitions}
    stored = _read_keys(store, [MODEL_LOG, *shard_logs])
    id_seed = stored.metadata.fingerprint if stored.metadata else None
    engine = Engine(settings, shard_logs.values(), id_seed)
    owners: dict[str, LogOwner] = {name: engine.shards[index] for name, index in shard_logs.items()}
    owners[MODEL_LOG] = engine
    _restore_logs(store, stored, owners)
    return Checkpoint(
        engine,
        parse_progress(stored.progress),
        [OutboxEntry.from_bytes(name, data) for name, data in sorted(stored.outbox.items())],
        {name: LogWriter(name, owner.parts, stored.logs[name]) for name, owner in owners.items()},
    )


def load_shard(store: Store, engine: Engine, partition: int) -> Shard:
    """Load one shard on the model of `engine`, without adding it to the engine."""
    shard, name = engine.create_shard(partition), get_shard_log_name(partition)
    _restore_logs(store, _read_keys(store, [name]), {name: shard})
    return shard


def _read_keys(store: Store, log_names: list[str]) -> _StoredKeys:
    with store.client.pipeline(transaction=True) as pipeline:
        pipeline.get(store.get_key("meta"))
        for name in ("progress", "outbox", "sizes"):
            pipeline.hgetall(store.get_key(name))
        for name in log_names:
            pipeline.lrange(store.get_key(name), 0, -1)
        metadata_text, progress, outbox, sizes, *lists = pipeline.execute()
    metadata, logs = parse_metadata(store, metadata_text), dict(zip(log_names, lists, strict=True))
    for name, elements in logs.items():
        actual_size, expected_size = sum(map(len, elements)), int(sizes.get(name.encode(), 0))
        if actual_size != expected_size:
            problem = f"{store.get_key(name)} has {actual_size} bytes; expected {expected_size}"
            raise store.build_state_error(f"is damaged ({problem})")
    return _StoredKeys(metadata, progress, outbox, logs)


def _restore_logs(store: Store, stored: _StoredKeys, owners: Mapping[str, LogOwner]) -> None:
    format_version = stored.metadata.format if stored.metadata else FORMAT
    for name, owner in owners.items():
        with store.translate_checkpoint_errors(name):
            restore_log(owner, stored.logs[name], format_version)
