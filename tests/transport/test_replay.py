import asyncio
import json
import signal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from probbot.events.schema import TIME
from streams.kafka.publisher import Publisher
from streams.kafka.replay import replay_events
from tests.processes import wait_until
from tests.transport.topics import assert_watermarks_respected, filter_events, read_rows, to_micros

TRADES_CSV = """market,ts,price
b,2024-01-03T00:00:00Z,0.3
a,2024-01-01T00:00:00Z,0.1
a,2024-01-01T00:00:00Z,0.2
"""
RESOLUTIONS_CSV = "market,ts,result\na,2024-01-02T00:00:00Z,yes\nb,2024-01-04T00:00:00Z,no\n"


@pytest.fixture
def command(config, tmp_path):
    (tmp_path / "t.csv").write_text(TRADES_CSV)
    (tmp_path / "r.csv").write_text(RESOLUTIONS_CSV)
    return ["replay", "t.csv", "r.csv", "--namespace", config.namespace]


def read_prices(config):
    return [row["price"] for rows in read_rows(config, "trades") for row in filter_events(rows)]


@pytest.mark.parametrize("speed", [None, 2000])
def test_batches_of_any_size_are_merged_without_violating_the_watermark(config, speed):
    random = np.random.default_rng(5)

    def make_stream(count, split_count):
        times = 1_700_000_000_000_000 + np.sort(random.integers(0, 1000, count)) * 1_000_000
        table = pa.table({"market": np.arange(count).astype(str), "ts": pa.array(times, TIME)})
        boundaries = [0, 0, *np.sort(random.integers(0, count, split_count)), count]
        return times, (table[start:end] for start, end in pairwise(boundaries))

    (trade_times, trades), (resolution_times, resolutions) = (
        make_stream(3000, 9),
        make_stream(200, 4),
    )

    async def run():
        async with Publisher(config, "test") as publisher:
            return await replay_events(
                publisher, {"trades": trades, "resolutions": resolutions}, speed
            )

    progress = asyncio.run(run())
    assert progress.counts == {"trades": 3000, "resolutions": 200}
    for kind, count in [("trades", 3000), ("resolutions", 200)]:
        partitions = read_rows(config, kind)
        order = [[int(row["market"]) for row in filter_events(rows)] for rows in partitions]
        assert all(numbers == sorted(numbers) for numbers in order)
        assert sorted(n for numbers in order for n in numbers) == list(range(count))
        for rows in partitions:
            assert_watermarks_respected(rows)
            assert rows[0]["ts"] == min(trade_times[0], resolution_times[0])
            assert rows[-1]["ts"] == max(trade_times[-1], resolution_times[-1])


def test_each_run_sends_in_time_order_under_a_new_producer_name(cli, config, command):
    summary = json.loads(cli.invoke(*command, "--json", "--partitions", 1).stdout)
    assert (summary["trades"], summary["resolutions"]) == (3, 2)
    assert summary["last"] == "2024-01-04T00:00:00.000000Z"
    assert cli.invoke(*command, "--format", "json").returncode == 0
    assert read_prices(config) == [0.1, 0.2, 0.3] * 2
    (rows,) = read_rows(config, "trades")
    assert len({row["heartbeat"] for row in rows if "heartbeat" in row}) == 2
    assert "already has 1 partitions" in cli.invoke(*command, "--partitions", 2).stderr


def test_only_the_namespace_option_overrides_the_replay_namespace(cli, config, command):
    assert json.loads(cli.invoke(*command[:3], "--json").stdout)["namespace"] == "replay"
    topic_override = {"PROBBOT_KAFKA__TOPICS__TRADES": config.get_topic_name("trades")}
    assert "may be live" in cli.invoke(*command[:3], env=topic_override).stderr
    assert not read_prices(config)


def test_a_future_event_is_not_sent_and_does_not_advance_the_watermark(
    cli, config, command, tmp_path
):
    (tmp_path / "t.csv").write_text(TRADES_CSV + "c,2099-01-01T00:00:00Z,0.9\n")
    result = cli.invoke(*command)
    assert "line 5: ts is in the future" in result.stderr
    assert sorted(read_prices(config)) == [0.1, 0.2, 0.3]
    assert read_rows(config, "trades")[0][-1]["ts"] == to_micros("2024-01-04T00:00:00Z")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_replay_ends_with_a_watermark_before_the_unsent_events(
    cli, config, command, signal_number
):
    process = cli.start(*command, "--speed", 10)
    wait_until(lambda: read_prices(config))
    process.send_signal(signal_number)
    assert process.wait(60) == 130
    assert read_prices(config) == [0.1, 0.2]
    for rows in read_rows(config, "trades") + read_rows(config, "resolutions"):
        assert_watermarks_respected(rows)
        assert rows[-1]["ts"] < to_micros("2024-01-02T00:00:00Z")


@pytest.mark.parametrize("speed", ["0", "nan"])
def test_a_speed_that_is_not_positive_is_rejected(cli, command, speed):
    assert "--speed must be above 0" in cli.invoke(*command, "--speed", speed).stderr
