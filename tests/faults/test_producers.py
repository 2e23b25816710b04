"""Input from librdkafka, which hashes keys in its own way and sends no heartbeats."""

import itertools

import pyarrow as pa
import pytest
from confluent_kafka import Producer

from probbot.events.encode import encode_json_lines
from streams.kafka.client import ensure_topics
from streams.worker.offsets import fetch_offset_ranges
from tests.faults.feed import Feed
from tests.processes import wait_until


def create_producer(harness, **options):
    ensure_topics(harness.config)
    return Producer({"bootstrap.servers": harness.config.kafka.servers} | options)


def create_transactional_producer(harness):
    options = {"transactional.id": harness.config.namespace, "transaction.timeout.ms": 600_000}
    producer = create_producer(harness, **options)
    producer.init_transactions(120)
    return producer


def produce_feed(harness, producer, feed, key="event", **options):
    for kind, table, column in (
        ("trades", feed.trades, key),
        ("resolutions", feed.resolutions, key and "market"),
    ):
        keys = table[column].to_pylist() if column else [None] * len(table)
        for name, line in zip(keys, encode_json_lines(table), strict=True):
            producer.produce(harness.config.get_topic_name(kind), line, name, **options)
    assert producer.flush(120) == 0


def test_the_default_partitioner_keyed_by_event_gives_the_backtest_result(harness):
    produce_feed(harness, create_producer(harness), harness.feed)
    assert [
        worker.wait_for_exit() for worker in (harness.start_worker(), harness.start_worker())
    ] == [0, 0]
    harness.assert_matches_backtest()


def test_partitions_that_are_empty_do_not_hold_the_watermark(harness):
    produce_feed(harness, create_producer(harness), harness.feed, partition=1)
    assert sum(map(bool, fetch_offset_ranges(harness.config).values())) == 2
    assert [
        worker.wait_for_exit() for worker in (harness.start_worker(), harness.start_worker())
    ] == [0, 0]
    harness.assert_matches_backtest()


@pytest.mark.parametrize("key", ["market", None])
def test_other_keys_are_reported_with_the_fix(harness, key):
    produce_feed(
        harness, create_producer(harness, **{"sticky.partitioning.linger.ms": 0}), harness.feed, key
    )
    worker = harness.start_worker()
    assert worker.wait_for_exit() == 0
    assert worker.find_messages("key trades by `event`")
    assert "markets have trades on more than one partition" in harness.cli.invoke("status").stdout


def test_a_partition_with_an_open_transaction_is_not_idle(harness):
    producer = create_transactional_producer(harness)
    producer.begin_transaction()
    produce_feed(harness, producer, Feed(harness.feed.trades[:0], harness.feed.resolutions))
    produce_feed(
        harness, create_producer(harness), Feed(harness.feed.trades, harness.feed.resolutions[:0])
    )
    worker = harness.start_worker()
    # By the time that the trades have been in Kafka for `idle_after`, so has the transaction.
    wait_until(
        lambda: any(progress.idle_watermark for progress in harness.read_progress().values())
    )
    assert "a producer's transaction is open" in " ".join(harness.get_status()["held_by"])
    producer.commit_transaction(120)
    assert worker.wait_for_exit() == 0
    harness.assert_matches_backtest()


def test_aborted_records_are_ignored(harness):
    producer = create_transactional_producer(harness)
    first, last = harness.feed.span
    cuts = [first - 1, harness.feed.get_time_at(0.3), harness.feed.get_time_at(0.6), last]
    for after, until in itertools.pairwise(cuts):
        part = harness.feed.slice_by_time(after, until)
        false_trades = part.trades.drop_columns("id").slice(len(part.trades) - 500)
        false_results = part.resolutions.drop_columns("result")
        false_results = false_results.append_column("result", pa.repeat("yes", len(false_results)))
        for records, end in (
            (Feed(false_trades, false_results), producer.abort_transaction),
            (part, producer.commit_transaction),
            (Feed(false_trades, false_results), producer.abort_transaction),
        ):
            producer.begin_transaction()
            produce_feed(harness, producer, records)
            end(120)
    assert harness.start_worker().wait_for_exit() == 0
    harness.assert_matches_backtest()
    status = harness.get_status()
    assert (status["lag"], status["counts"]["stale"], status["dead_letters"]) == (0, 0, {})
