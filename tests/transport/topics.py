"""Writing to and reading from topics with a plain Kafka client."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from streams.codec.wire import FRAME_START, decode_frame
from streams.kafka.client import build_client_options, ensure_topics


def make_signal(name, age=0, **overrides):
    """Return a tradeable signal that is `age` seconds old, as a dict of JSON values."""
    return {
        "id": name,
        "ts": (datetime.now(UTC) - timedelta(seconds=age)).isoformat(),
        "status": "open",
        "venue": "kalshi",
        "market": f"M-{name}",
        "category": "Weather",
        "side": "yes",
        "price": 0.22,
        "prob": 0.31,
        "low": 0.27,
        "high": 0.35,
        "edge": 0.09,
        "role": "take",
        "limit": 0.24,
        "expected": 0.03,
        "stake": 0.001,
        "tradeable": True,
    } | overrides


def make_withdrawal(name, **overrides):
    return make_signal(
        f"end-{name}", status="withdrawn", withdraws=name, market=f"M-{name}", **overrides
    )


def produce_records(config, topic, *values):
    """Produce `values` to `topic`: a dict as JSON, and bytes or None unchanged."""
    ensure_topics(config, [topic])
    with closing(KafkaProducer(**build_client_options(config.kafka))) as producer:
        for value in values:
            raw = json.dumps(value).encode() if isinstance(value, dict) else value
            last_send = producer.send(config.get_topic_name(topic), raw, key=b"k")
        last_send.get(30)


def read_records(config, topic):
    """Return the Kafka records of each partition."""
    partition_count = ensure_topics(config, [topic])[topic].partitions
    records = {
        TopicPartition(config.get_topic_name(topic), index): [] for index in range(partition_count)
    }
    with closing(KafkaConsumer(**build_client_options(config.kafka))) as consumer:
        consumer.assign(list(records))
        consumer.seek_to_beginning()
        end_offsets = consumer.end_offsets(list(records))
        while any(len(records[partition]) < end for partition, end in end_offsets.items()):
            for partition, fetched in consumer.poll(200, max_records=10_000).items():
                records[partition] += fetched
    return list(records.values())


def read_rows(config, topic):
    """Return the heartbeats and events of each partition, in order, as dicts."""
    return [
        [row for record in partition for row in _decode_rows(record.value)]
        for partition in read_records(config, topic)
    ]


def filter_events(partition):
    return [row for row in partition if "heartbeat" not in row]


def to_micros(ts):
    if isinstance(ts, int):
        return ts
    instant = datetime.fromisoformat(ts) if isinstance(ts, str) else ts
    return (instant - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def assert_watermarks_respected(partition):
    """Assert that heartbeats open and end `partition`, and that no row precedes the watermark."""
    times = [to_micros(row["ts"]) for row in partition]
    assert "heartbeat" in partition[0]
    assert partition[-1]["ended"]
    watermark = 0
    for row, ts in zip(partition, times, strict=True):
        assert ts >= watermark
        watermark = ts if "heartbeat" in row else watermark


def _decode_rows(value):
    return decode_frame(value).to_pylist() if value.startswith(FRAME_START) else [json.loads(value)]
