"""Real trades from the Kalshi fake, through a feed, Kafka and a worker, to signals.

By default this uses the first 100,000 trades of kalshi-weather. TEST_WHOLE=1 uses all of them.
"""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probbot.events.kinds import TRADE_SPEC
from streams.venues.core.timestamps import DAY, MINUTE, SECOND
from tests.venues.clock import wait_until
from tests.venues.harness import build_feed_environment, convert_to_rows, get_column

TRADES_PER_STEP = 500


def load_weather(fake, real_data_directory):
    """Add the markets to `fake`. Return the trades, oldest first, and resolutions, newest first."""
    directory = real_data_directory / "data/kalshi-weather"
    table = pq.read_table(directory / "trades.parquet").sort_by("ts")
    table = table if os.environ.get("TEST_WHOLE") else table.slice(0, 100_000)
    for row in convert_to_rows(table.group_by(["market", "category", "closes_at"]).aggregate([])):
        fake.add_market(row["market"], row["category"], row["closes_at"])
    columns = [
        table["ts"].cast(pa.int64()),
        *table.select(["id", "market", "price", "size", "taker"]),
    ]
    trades = [(*row, False) for row in zip(*(c.to_pylist() for c in columns), strict=True)]
    resolutions = [
        row
        for row in convert_to_rows(pq.read_table(directory / "resolutions.parquet"))
        if row["market"] in fake.markets and row["ts"] < trades[-1][0] + 9 * DAY
    ]
    return trades, sorted(resolutions, key=lambda row: -row["ts"])


@pytest.mark.timeout(1800)
def test_no_trade_is_lost_between_kalshi_and_signals(
    keyed_kalshi, real_data_directory, cli, topics
):
    fake, server = keyed_kalshi, keyed_kalshi.server
    worker = cli.start("worker")
    trades, pending_resolutions = load_weather(fake, real_data_directory)
    expected_results = {(row["market"], row["result"]) for row in pending_resolutions}
    # The fake's clock follows the data's timestamps, and the feed follows the venue's clock.
    fake.cutoff, server.frozen_time = 0, trades[0][0] - MINUTE

    def advance_clock(ts):
        while pending_resolutions and pending_resolutions[-1]["ts"] <= ts:
            row = pending_resolutions.pop()
            fake.resolve_market(row["market"], row["result"], row["ts"])
        server.frozen_time = ts

    with (log_path := cli.directory / "feed.log").open("w") as log_file:
        cli.start("feed", "kalshi", env=build_feed_environment(fake, silence=2), stderr=log_file)
    topics.excluded_columns = set(TRADE_SPEC.schema.names) - {"id", "ts", "market"}
    faults = [server.abort_sockets, fake.skip_sequence_number, server.mute_sockets]
    starts = range(0, len(trades), TRADES_PER_STEP)
    for step, start in enumerate(starts):
        if step % 20 == 0:
            server.wait_for_subscription()
        if step % 20 == 15:
            faults[step // 20 % 3]()
        fake.append_rest_trades(rows := trades[start : start + TRADES_PER_STEP])
        fake.push_trades(rows)
        advance_clock(rows[-1][0] - SECOND)
        topics.poll_watermark()
    advance_clock(end_ts := trades[-1][0] + 10 * DAY)
    wait_until(lambda: topics.poll_watermark() > end_ts - DAY, "the feed", timeout=300)
    wait_until(lambda: topics.poll_watermark() and len(topics.resolutions) >= len(expected_results))

    # Two faults can affect one connection, if the feed has not yet read up to the first.
    assert server.connection_count > len(starts) // 40
    assert sorted(get_column(topics.trades, "id")) == sorted(row[1] for row in trades)
    assert {(row["market"], row["result"]) for row in topics.resolutions} == expected_results

    def get_status_if_caught_up():
        assert worker.poll() is None
        status = json.loads(cli.invoke("status", "--json").stdout)
        return status["counts"]["trades"] >= len(trades) and status

    status = wait_until(get_status_if_caught_up, "the worker", timeout=200, interval=0.5)
    counts = status["counts"]
    assert counts["trades"] == len(trades)
    assert not any(counts[name] for name in ("stale", "repeated", "late_trades", "late_results"))
    assert not status["dead_letters"]
    signals = cli.invoke("signals", "--until-idle", "--json").stdout.splitlines()
    assert signals
    assert {json.loads(line)["market"] for line in signals} <= fake.markets.keys()
    assert "dropped" not in log_path.read_text()
