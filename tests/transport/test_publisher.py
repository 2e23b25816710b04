import asyncio
import random
import time

import pyarrow as pa
import pytest
from aiokafka.partitioner import DefaultPartitioner

from probbot.errors import ProbbotError
from probbot.events.schema import TIME
from streams.config import Config
from streams.kafka.publisher import Publisher
from streams.local.kafka import LocalKafka
from tests.processes import wait_until
from tests.transport.topics import (
    assert_watermarks_respected,
    filter_events,
    read_records,
    read_rows,
)

START = 1_700_000_000_000_000


def make_trades(count, first_id=0):
    numbers = range(first_id, first_id + count)
    return pa.table(
        {
            "market": [f"m{n % 50}" for n in numbers],
            "event": [{0: None, 1: ""}.get(n % 50, f"é{n % 25}") for n in numbers],
            "id": [f"{n:0200}" for n in numbers],
            "ts": pa.array([START + n // 10 for n in numbers], TIME),
            "price": [0.5] * count,
            "features": [{"depth": float(n)} for n in numbers],
            "truth": [0.4] * count,
            "row": list(numbers),
        }
    )


def run_publisher(config, send_records, **options):
    async def run():
        async with Publisher(config, "test", **options) as publisher:
            await send_records(publisher)

    asyncio.run(run())


@pytest.mark.parametrize("wire_format", ["frames", "json"])
def test_trades_are_partitioned_by_event_and_keep_their_order(config, wire_format):
    table = make_trades(20_000)

    async def send_records(publisher):
        await publisher.send_heartbeat(START)
        await asyncio.gather(publisher.send_trades(table), publisher.send_heartbeat(START + 2000))
        await publisher.end_stream()

    run_publisher(config, send_records, wire_format=wire_format)
    expected = [[], [], [], []]
    for row in table.to_pylist():
        key = (row["event"] or row["market"]).encode()
        expected[DefaultPartitioner()(key, range(4), None)].append(row["id"])
    partitions = read_rows(config, "trades")
    assert [[row["id"] for row in filter_events(rows)] for rows in partitions] == expected
    assert set(filter_events(partitions[0])[0]) == {
        "market",
        "event",
        "id",
        "ts",
        "price",
        "features",
    }
    for rows in partitions + read_rows(config, "resolutions"):
        assert_watermarks_respected(rows)
        assert rows[-1]["ts"] == START + 2000


def test_json_records_have_a_key_and_a_wall_clock_timestamp(config):
    resolution_table = pa.table({"market": ["m"], "ts": pa.array([START], TIME), "result": ["yes"]})

    async def send_records(publisher):
        await publisher.send_heartbeat(START)
        await publisher.send_trades(make_trades(3))
        await publisher.send_resolutions(resolution_table)

    start_ms = int(time.time() * 1000)
    run_publisher(config, send_records, wire_format="json")
    for kind, keys in [("trades", {"m0", "m1", "é2"}), ("resolutions", {"m"})]:
        records = [record for partition in read_records(config, kind) for record in partition]
        assert {record.key.decode() for record in records if record.key} == keys
        assert all(record.timestamp >= start_ms for record in records)


def test_events_are_rejected_before_all_heartbeats_and_after_the_end(config):
    async def send_records(publisher):
        await publisher.send_heartbeat(START, ["trades"])
        with pytest.raises(RuntimeError, match="heartbeat"):
            await publisher.send_trades(make_trades(1))
        await publisher.send_heartbeat(START)
        await publisher.end_stream()
        with pytest.raises(RuntimeError, match="ended"):
            await publisher.send_trades(make_trades(1))

    run_publisher(config, send_records)
    assert not any(map(filter_events, read_rows(config, "trades")))


def test_each_topic_watermark_is_repeated_and_never_decreases(config):
    async def send_records(publisher):
        # Queued together, so that a repeat cannot fall between them while the first one flushes.
        await asyncio.gather(
            publisher.send_heartbeat(START + 5),
            publisher.send_heartbeat(START + 9, ["trades"]),
            publisher.send_heartbeat(START),
        )
        await asyncio.to_thread(wait_until, lambda: len(read_rows(config, "resolutions")[3]) > 4)

    run_publisher(config, send_records, heartbeat_interval=0.05)
    assert {row["ts"] for row in read_rows(config, "resolutions")[3]} == {START + 5}
    assert {row["ts"] for row in read_rows(config, "trades")[3][1:]} == {START + 9}


def test_a_record_that_kafka_rejects_prevents_later_heartbeats(config):
    oversized_trade = make_trades(1).set_column(
        2, "id", [[random.Random(1).randbytes(2_000_000).hex()]]
    )

    async def send_records(publisher):
        await publisher.send_heartbeat(START)
        await publisher.send_trades(oversized_trade)
        with pytest.raises(ProbbotError):
            await publisher.flush()
        await publisher.send_heartbeat(START + 1)

    with pytest.raises(ProbbotError, match="MessageSizeTooLarge"):
        run_publisher(config, send_records)
    assert {row["ts"] for rows in read_rows(config, "trades") for row in rows} == {START}


def test_a_broker_restart_loses_and_duplicates_nothing_and_an_outage_times_out(tmp_path):
    with LocalKafka(tmp_path) as broker:
        config = Config(kafka={"servers": broker.servers})

        async def send_across_restart(publisher):
            await publisher.send_heartbeat(START)
            await publisher.send_trades(make_trades(500))
            await asyncio.to_thread(broker.kill)
            await asyncio.gather(
                publisher.send_trades(make_trades(500, 500)), asyncio.to_thread(broker.start)
            )

        run_publisher(config, send_across_restart)
        ids = [
            [int(row["id"]) for row in filter_events(rows)] for rows in read_rows(config, "trades")
        ]
        assert all(partition == sorted(partition) for partition in ids)
        assert sorted(n for partition in ids for n in partition) == list(range(1000))

        async def send_after_kill(publisher):
            await publisher.send_heartbeat(START)
            broker.kill()
            await publisher.send_trades(make_trades(10))

        with pytest.raises(ProbbotError, match="Kafka at"):
            run_publisher(
                Config(kafka={"servers": broker.servers, "send_timeout": 3}), send_after_kill
            )
