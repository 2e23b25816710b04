"""The status of a namespace, for `probbot status`, the dashboard and the health alerts."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from probbot.engine.schedule import EpochSchedule
from probbot.errors import ProbbotError
from probbot.events.encode import format_timestamp
from probbot.schema.shard_tables import COUNTER_NAMES
from streams.config import Config
from streams.worker.clock import Clock
from streams.worker.metadata import read_metadata
from streams.worker.offsets import fetch_end_offsets, find_open_transactions
from streams.worker.partitions import is_priced_partition, parse_partition_name
from streams.worker.progress import Progress, compute_watermarks
from streams.worker.registry import list_workers
from streams.worker.store import Store

SPLIT_EVENTS_MESSAGE = (
    "events and markets have trades on more than one partition, so their signals can repeat or "
    "differ from a backtest's: key trades by `event` (by `market` only if they have none), give "
    "all trades of a market one event, use one partitioner, and send them to a new namespace"
)


def build_status(config: Config, store: Store, clock: Clock) -> dict[str, Any]:
    """Return JSON values. If Kafka is unreachable, "kafka_error" is set and the lag is None."""
    read_metadata(store)  # refuses a newer format
    stored = store.read_progress()
    scores = orjson.loads(store.client.get(store.get_key("scores")) or b"{}")
    workers, kafka_error = list_workers(store, clock.get_wall_time()), None
    try:
        end_offsets = fetch_end_offsets(config)
    except ProbbotError as error:
        end_offsets, kafka_error = {}, str(error)
    progress = {name: stored.get(name, Progress()) for name in sorted({*stored, *end_offsets})}
    counts = Counter(dict.fromkeys((*COUNTER_NAMES, "markets", "results", "late_results"), 0))
    dead_letters: Counter[str] = Counter()
    for partition in progress.values():
        counts.update(partition.counts)
        dead_letters.update(partition.dead_letters)
    counts["open_markets"] = counts.pop("markets")
    problems = [kafka_error] if kafka_error else []
    if not workers:
        problems.append("no worker is running: start one with `probbot worker`")
    if counts["split_events"]:
        problems.append(f"{counts['split_events']} {SPLIT_EVENTS_MESSAGE}")
    partitions = [
        _describe_partition(config, name, partition, end_offsets.get(name))
        for name, partition in progress.items()
    ]
    watermark = min((partition.watermark for partition in progress.values()), default=0)
    trade_times = (progress[name].processed_ts for name in progress if is_priced_partition(name))
    return {
        "namespace": config.namespace,
        "counts": dict(counts),
        "dead_letters": dict(dead_letters),
        "workers": workers,
        "partitions": partitions,
        "lag": None if kafka_error else sum(partition["lag"] or 0 for partition in partitions),
        "producers": _describe_producers(progress, clock.get_wall_time()),
        "newest_trade": format_timestamp(max(trade_times, default=0)),
        "watermark": format_timestamp(watermark),
        "held_by": _explain_watermark(config, progress, end_offsets, watermark),
        "problems": problems,
        "kafka_error": kafka_error,
        "calibration_decayed": scores.get("decayed", False),
    }


def _describe_partition(
    config: Config, name: str, progress: Progress, end_offset: int | None
) -> dict[str, Any]:
    topic, index = parse_partition_name(name)
    return {
        "topic": config.get_topic_name(topic),
        "partition": index,
        "offset": progress.offset,
        "end": end_offset,
        "lag": None if end_offset is None else max(0, end_offset - progress.offset),
        "frontier": format_timestamp(progress.watermark),
    }


def _describe_producers(progress: Mapping[str, Progress], wall_time: float) -> list[dict[str, Any]]:
    by_partition = [partition.producers for partition in progress.values()]
    descriptions = []
    for name in sorted({name for producers in by_partition for name in producers}):
        heartbeats = [producers[name] for producers in by_partition if name in producers]
        descriptions.append(
            {
                "name": name,
                "ts": format_timestamp(min(heartbeat.ts for heartbeat in heartbeats)),
                "silent_for": wall_time - max(heartbeat.heard_at for heartbeat in heartbeats),
                "ended": all(heartbeat.ended for heartbeat in heartbeats),
            }
        )
    return descriptions


def _explain_watermark(
    config: Config, progress: Mapping[str, Progress], end_offsets: Mapping[str, int], watermark: int
) -> list[str]:
    """If the `watermark` blocks a snapshot, list the partitions that hold it there, and why."""
    if not any(partition.received_ts for partition in progress.values()):
        return []
    schedule = EpochSchedule(config.time)
    if watermark >= schedule.get_boundary(
        schedule.get_epoch(compute_watermarks(progress).event_time)
    ):
        return []
    holders = [name for name, partition in progress.items() if partition.watermark == watermark]
    lagging = {name for name in holders if end_offsets.get(name, 0) > progress[name].offset}
    in_transaction: set[str] = set()
    if end_offsets and len(lagging) < len(holders):
        with suppress(ProbbotError):
            in_transaction = find_open_transactions(config)
    holders_by_reason: dict[str, list[str]] = {}
    for name in holders:
        producers = progress[name].live_producers
        if name in lagging:
            reason = "records are waiting to be processed"
        elif name in in_transaction:
            reason = "a producer's transaction is open"
        elif producers:
            slowest, heartbeat = min(producers.items(), key=lambda item: item[1].ts)
            reason = f"producer {slowest} has watermark {format_timestamp(heartbeat.ts)}"
        else:
            reason = "no heartbeats, and not yet found idle"
        holders_by_reason.setdefault(reason, []).append(name)
    return [f"{', '.join(names)}: {reason}" for reason, names in holders_by_reason.items()]
