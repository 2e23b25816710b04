"""State that a worker must refuse, and building it again."""

import re

import orjson
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions

from streams.codec.decoder import make_position
from streams.worker.metadata import read_metadata
from streams.worker.offsets import fetch_offset_ranges
from tests.processes import wait_until


@pytest.fixture
def completed(harness):
    harness.send_feed(1)
    assert harness.start_worker().wait_for_exit() == 0
    return harness


def get_startup_error(harness):
    worker = harness.start_worker()
    assert worker.wait_for_exit() == 1
    assert "probbot rebuild" in worker.output
    assert "Traceback" not in worker.output
    return worker.output


def test_other_settings_except_stake_sizes_are_refused_until_a_rebuild(completed):
    completed.update_settings(money={"bankroll": 500, "kelly": 0.1})
    assert completed.start_worker().wait_for_exit() == 0
    completed.update_settings(signals={"cooldown": 7200})
    assert "signals.cooldown was 3600" in get_startup_error(completed)
    earlier = len(completed.read_records())
    assert completed.cli.invoke("rebuild", "--yes").returncode == 0
    assert completed.start_worker().wait_for_exit() == 0
    completed.assert_matches_backtest(since=earlier)


def test_a_newer_format_and_damaged_state_are_refused(completed):
    client, key = completed.store.client, completed.store.get_key
    meta = orjson.loads(client.get(key("meta")))
    client.set(key("meta"), orjson.dumps(meta | {"format": meta["format"] + 1}))
    assert "from a newer probbot" in get_startup_error(completed)
    client.set(key("meta"), orjson.dumps(meta))
    client.rpop(key("shard:1"))
    assert re.search(r"shard:1 has \d+ bytes; expected \d+", get_startup_error(completed))


def test_state_that_is_ahead_of_its_topic_is_refused(completed):
    progress = completed.read_progress()["trades:1"]
    progress.position = make_position(progress.offset + 5)
    completed.store.client.hset(completed.store.get_key("progress"), "trades:1", progress.to_json())
    assert "partition 1 ends before the checkpointed offset" in get_startup_error(completed)


def test_input_topics_that_were_recreated_or_have_grown_are_refused(completed):
    admin = AdminClient({"bootstrap.servers": completed.config.kafka.servers})
    topic = completed.config.get_topic_name("trades")
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in admin.list_topics().topics)
    completed.publish_events(
        completed.feed, *completed.feed.span, is_final=True, wire="json"
    )  # past the saved offsets
    assert f"was built from an earlier topic named {topic}" in get_startup_error(completed)
    admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    wait_until(lambda: "trades:4" in fetch_offset_ranges(completed.config))
    assert f"was built from 4 partitions of {topic}" in get_startup_error(completed)


def test_there_is_no_rebuild_under_a_running_worker(harness):
    harness.send_feed(0.1)
    worker = harness.start_worker()
    harness.wait_until_assigned()
    result = harness.cli.invoke("rebuild", "--yes")
    assert result.returncode == 1
    assert f":{worker.pid}" in result.stderr
    assert read_metadata(harness.store)
