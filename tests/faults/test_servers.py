"""Redis and Kafka failing under running workers."""

import shutil

import pyarrow.parquet as pq
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from streams.redis import connect
from streams.worker.offsets import fetch_offset_ranges
from tests.processes import wait_until


@pytest.fixture
def two_workers(make_harness, dedicated_redis):
    """Two workers on a dedicated Redis, which has a checkpoint of the first part of the feed."""
    harness = make_harness(redis_url=dedicated_redis.url)
    harness.send_feed(0)
    harness.start_worker()
    harness.start_worker()
    harness.wait_until_assigned()
    harness.send_feed(0.4)
    harness.wait_until_priced()
    return harness


def wait_until_all_log(harness, substring):
    wait_until(lambda: all(worker.find_messages(substring) for worker in harness.running))


def test_workers_wait_for_a_redis_that_restarts(two_workers, dedicated_redis):
    two_workers.send_feed(0.7)
    dedicated_redis.stop()
    wait_until_all_log(two_workers, "Redis failed")
    dedicated_redis.start()
    two_workers.finish_feed()
    two_workers.assert_matches_backtest()


def test_what_redis_lost_is_processed_again(two_workers, dedicated_redis, tmp_path):
    log = dedicated_redis.directory / "appendonlydir"
    shutil.copytree(log, tmp_path / "older")
    two_workers.send_feed(0.8)
    two_workers.wait_until_priced()
    priced = two_workers.count_priced()
    dedicated_redis.kill()
    shutil.copytree(tmp_path / "older", log, dirs_exist_ok=True)
    dedicated_redis.start()
    wait_until(lambda: two_workers.count_priced() == priced)
    two_workers.finish_feed()
    two_workers.assert_matches_backtest()
    ids = [record["id"] for record in two_workers.read_records()]
    assert len(set(ids)) < len(ids)


def test_workers_wait_for_a_redis_that_is_out_of_memory(two_workers):
    priced = two_workers.count_priced()
    two_workers.store.client.config_set("maxmemory", 1)
    two_workers.send_feed(0.7)
    wait_until(lambda: any(worker.find_messages("maxmemory") for worker in two_workers.running))
    assert two_workers.count_priced() == priced
    two_workers.store.client.config_set("maxmemory", 0)
    two_workers.finish_feed()
    two_workers.assert_matches_backtest()


def test_an_emptied_redis_is_filled_again_from_kafka(two_workers):
    two_workers.send_feed(0.7)
    two_workers.store.client.flushall()
    two_workers.finish_feed()
    two_workers.assert_matches_backtest()


def test_a_redis_that_may_evict_the_state_is_refused(make_harness, dedicated_redis):
    harness = make_harness(redis_url=dedicated_redis.url)
    connect(harness.config.redis).config_set("maxmemory-policy", "allkeys-lru")
    worker = harness.start_worker()
    assert worker.wait_for_exit() == 1
    assert "noeviction" in worker.output


def test_the_broker_may_restart_during_a_replay(make_harness, dedicated_kafka):
    harness = make_harness(kafka=dedicated_kafka.servers)
    pq.write_table(harness.feed.trades, harness.directory / "trades.parquet")
    pq.write_table(harness.feed.resolutions, harness.directory / "resolutions.parquet")
    workers = [harness.start_worker(until_idle=False) for _ in range(2)]
    harness.wait_until_assigned()
    first, last = harness.feed.span
    files, namespace = ("trades.parquet", "resolutions.parquet"), harness.config.namespace
    speed = (last - first) / 1e6 / 15
    with harness.cli.start("replay", *files, "--namespace", namespace, "--speed", speed) as replay:
        wait_until(harness.count_priced)
        dedicated_kafka.kill()
        assert harness.count_priced() < len(harness.feed.trades)
        dedicated_kafka.start()
    assert replay.returncode == 0
    wait_until(lambda: harness.count_priced() == len(harness.feed.trades))
    assert [worker.stop() for worker in workers] == [0, 0]
    assert harness.start_worker().wait_for_exit() == 0
    harness.assert_matches_backtest()


def test_lost_offsets_are_an_error_until_the_user_skips_them(harness):
    harness.send_feed(0.3)
    first = harness.start_worker()
    harness.wait_until_priced()
    assert first.stop() == 0
    harness.send_feed(0.5)
    end = fetch_offset_ranges(harness.config)["trades:2"].stop
    admin = AdminClient({"bootstrap.servers": harness.config.kafka.servers})
    (deleted,) = admin.delete_records(
        [TopicPartition(harness.config.get_topic_name("trades"), 2, end)]
    ).values()
    deleted.result()
    harness.send_feed(1)

    refusing = harness.start_worker()
    assert refusing.wait_for_exit() == 1
    error = refusing.output.splitlines()[-1]
    assert "partition 2 has lost offsets" in error
    assert f"to {end - 1}," in error
    assert "--skip-lost" in error
    rebuild = harness.cli.invoke("rebuild", "--yes")
    assert rebuild.returncode == 1
    assert "trades:2" in rebuild.stderr

    skipping = harness.start_worker("--skip-lost")
    assert skipping.wait_for_exit() == 0
    assert skipping.find_messages("continuing without them")
    assert harness.get_status()["lag"] == 0
    assert 0.9 < harness.count_priced() / len(harness.feed.trades) < 1
