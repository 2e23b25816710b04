"""Migrating a namespace's state in Redis from format 1, atomically."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import orjson
import redis
from tenacity import RetryError, retry, retry_if_exception_type, stop_after_attempt

from probbot.checkpoint import format1
from probbot.errors import ProbbotError
from streams.worker.metadata import FORMAT, Metadata, read_metadata
from streams.worker.recovery import load_checkpoint, load_shard
from streams.worker.state_log import MODEL_LOG, encode_full_log, get_shard_log_name
from streams.worker.store import Store

log = logging.getLogger(__name__)


def migrate_state(store: Store) -> None:
    """Bring the state to the current format, if it is older. Reads nothing from Kafka."""
    try:
        _attempt_migration(store)
    except RetryError as error:
        raise ProbbotError(
            f"migrating the state in Redis was interrupted ({error.last_attempt.exception()}): "
            "stop every worker of the earlier probbot, and start this one again"
        ) from None


@retry(retry=retry_if_exception_type(redis.WatchError), stop=stop_after_attempt(3))
def _attempt_migration(store: Store) -> None:
    """Until the outer transaction commits, only staging keys are written."""
    metadata = read_metadata(store)
    if metadata is None or metadata.format == FORMAT:
        return
    with _write_if_unchanged(store, metadata) as transaction:
        # 1. Convert the logs, one at a time to bound memory.
        with _write_if_unchanged(store, metadata) as staging:
            engine = load_checkpoint(store, metadata.engine_settings, ()).engine
            _stage_log(store, staging, MODEL_LOG, encode_full_log(engine.parts))
        shard_logs = [get_shard_log_name(partition) for partition in range(metadata.shard_count)]
        for partition, name in enumerate(shard_logs):
            with _write_if_unchanged(store, metadata) as staging:
                shard = load_shard(store, engine, partition)
                _stage_log(store, staging, name, encode_full_log(shard.parts))
        # 2. Replace everything at once. Deleting `owners` fences any worker of format 1.
        for name in (MODEL_LOG, *shard_logs, "sizes"):
            transaction.rename(_get_staging_key(store, name), store.get_key(name))
        _queue_message_upgrades(store, transaction)
        transaction.set(store.get_key("meta"), orjson.dumps(replace(metadata, format=FORMAT)))
        transaction.delete(store.get_key("owners"))
    log.info("migrated the state from format %d to format %d", metadata.format, FORMAT)


@contextmanager
def _write_if_unchanged(store: Store, metadata: Metadata) -> Iterator[Any]:
    """Yield a transaction that raises `WatchError` if the state changes before the block ends.

    Every checkpoint and claim changes `owners`, and a migration or a rebuild changes `meta`. So a
    staged log is always a conversion of the state at the time of staging, and concurrent or killed
    attempts can share one set of staging keys.
    """
    with store.client.pipeline() as transaction:
        transaction.watch(store.get_key("meta"), store.get_key("owners"))
        if read_metadata(store) != metadata:
            raise redis.WatchError("`meta` has changed")
        transaction.multi()
        yield transaction
        transaction.execute()


def _get_staging_key(store: Store, name: str) -> str:
    return store.get_key(f"migration:{name}")


def _stage_log(store: Store, transaction: Any, name: str, elements: list[bytes]) -> None:
    key = _get_staging_key(store, name)
    transaction.delete(key).rpush(key, *elements)
    transaction.hset(_get_staging_key(store, "sizes"), name, sum(map(len, elements)))


def _queue_message_upgrades(store: Store, transaction: Any) -> None:
    """Queue the conversion of the plan, the results and the deltas of the round in progress."""
    plan_key, results_key = store.get_key("plan"), store.get_key("results")
    delta_keys = store.scan_keys("shard:*:delta:*")
    with store.client.pipeline(transaction=True) as reads:
        reads.get(store.get_key("meta")).get(plan_key).lrange(results_key, 0, -1)
        for key in delta_keys:
            reads.hgetall(key)
        metadata_text, plan, results, *deltas = reads.execute()
    if metadata_text is None or orjson.loads(metadata_text)["format"] != 1:
        raise redis.WatchError("another worker has migrated the state")
    with store.translate_checkpoint_errors("plan"):
        if plan:
            transaction.set(plan_key, format1.upgrade_plan(plan))
    for index, data in enumerate(results):
        transaction.lset(results_key, index, format1.upgrade_results(data))
    with store.translate_checkpoint_errors("shard:*:delta:*"):
        for key, rounds in zip(delta_keys, deltas, strict=True):
            for round_number, data in rounds.items():
                transaction.hset(key, round_number, format1.upgrade_delta(data))
