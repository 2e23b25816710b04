"""Pathway, with no persistence. All the work on a trade is done in its Rust engine."""

import os

from job_runtime import (
    GROUP_ID,
    LIBRDKAFKA_OPTIONS,
    SERVERS,
    THREAD_COUNT,
    TOPIC,
    TRADE_COUNT,
    JobTimer,
)

# Without a licence key or a monitoring server it sends no telemetry.
for name in [name for name in os.environ if name.startswith("PATHWAY_")]:
    del os.environ[name]
os.environ["PATHWAY_THREADS"] = str(THREAD_COUNT)

import pathway as pw  # noqa: E402

timer, buckets = JobTimer(), {}


class Trade(pw.Schema):
    category: str
    taker: str
    price: float


def store_bucket(key, row, time, is_addition):
    if is_addition:
        buckets[key] = row


def check_progress(time):
    processed_count = sum(row["count"] for row in buckets.values())
    if not timer.is_started and processed_count:
        timer.start(processed_count)
    if processed_count >= TRADE_COUNT:
        timer.report_and_exit(tuple(row.values()) for row in buckets.values())


settings = {"bootstrap.servers": SERVERS, "group.id": GROUP_ID, "auto.offset.reset": "earliest"}
trades = pw.io.kafka.read(
    settings | LIBRDKAFKA_OPTIONS,
    topic=TOPIC,
    schema=Trade,
    format="json",
    autocommit_duration_ms=100,
)
banded = trades.with_columns(band=pw.cast(int, pw.this.price * 20))
bucket = pw.this.category, pw.this.taker, pw.this.band
sums = banded.groupby(*bucket).reduce(
    *bucket, count=pw.reducers.count(), total=pw.reducers.sum(pw.this.price)
)
pw.io.subscribe(sums, on_change=store_bucket, on_time_end=check_progress)
pw.run(monitoring_level=pw.MonitoringLevel.NONE)
