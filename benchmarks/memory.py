"""Check that the memory use of a worker and of Redis stays bounded over a long input.

From the project's root: python -m benchmarks.memory [--trades 20000000]
It starts its own Kafka and Redis. The exit status is 1 if either memory use keeps growing.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from probbot.history.simulate import Scenario, busy, simulate
from streams.config import Config
from streams.kafka.publisher import Publisher
from streams.kafka.replay import replay_events
from streams.local.kafka import LocalKafka
from streams.local.process import Process
from streams.local.redis import LocalRedis
from streams.redis import connect

TABLE_ROW_COUNT = 10
MAX_GROWTH_RATIO = 1.15
"""The limit on the peak in the last third of the trades, divided by that in the middle third."""


class Sample(NamedTuple):
    trade_count: int
    market_count: int
    worker_megabytes: float
    redis_megabytes: float


async def publish_scenario(config: Config, scenario: Scenario) -> None:
    simulation = simulate(scenario)
    async with Publisher(config, "benchmark") as publisher:
        sources = {"trades": simulation.batches(), "resolutions": iter([simulation.resolutions])}
        await replay_events(publisher, sources)


def read_resident_megabytes(pid: int) -> float:
    kilobytes = subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True).stdout
    return int(kilobytes or 0) / 1024


def sample_worker(config: Config, variables: dict[str, str], log_path: Path) -> Iterator[Sample]:
    """Run a worker to the end of its input, and yield a sample every 0.1 s."""
    client = connect(config.redis)
    command = [sys.executable, "-m", "streams", "worker", "--until-idle"]
    with Process("The worker", command, log_path, os.environ | variables) as worker:
        while worker.poll() is None:
            progress_values = client.hvals(f"probbot:{config.namespace}:progress")
            partition_counts = [json.loads(value)["counts"] for value in progress_values]
            trade_count, market_count = (
                sum(counts.get(name, 0) for counts in partition_counts)
                for name in ("trades", "markets")
            )
            redis_megabytes = client.info("memory")["used_memory"] / 2**20
            if trade_count and (worker_megabytes := read_resident_megabytes(worker.pid)):
                yield Sample(trade_count, market_count, worker_megabytes, redis_megabytes)
            time.sleep(0.1)
        if worker.poll() != 0:
            sys.exit(f"{worker.describe_exit()}:\n{log_path.read_text()}")


def collect_samples(scenario: Scenario, horizon: str) -> list[Sample]:
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalKafka(Path(directory, "kafka")) as kafka,
        LocalRedis(Path(directory, "redis")) as redis,
    ):
        config = Config(kafka={"servers": kafka.servers}, redis={"url": redis.url})
        asyncio.run(publish_scenario(config, scenario))
        variables = {
            "PROBBOT_NAMESPACE": config.namespace,
            "PROBBOT_KAFKA__SERVERS": kafka.servers,
            "PROBBOT_REDIS__URL": redis.url,
            "PROBBOT_TIME__HORIZON": horizon,
        }
        return list(sample_worker(config, variables, Path(directory, "worker.log")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trades", type=int, default=20_000_000)
    parser.add_argument("--open-markets", type=int, default=1000)
    # State grows until the first resolved markets are `time.horizon` old, and 20 million trades
    # span only 17 days.
    parser.add_argument("--horizon", default="1d", help="time.horizon (default here: 1d)")
    options = parser.parse_args()
    samples = collect_samples(busy(options.trades, options.open_markets), options.horizon)

    def select_samples(start: float, end: float) -> list[Sample]:
        """Return the samples taken with a fraction of the trades in [`start`, `end`) processed.

        That excludes the end of the input, where the worker loads a second copy of the state to
        publish the final posteriors.
        """
        return [sample for sample in samples if start <= sample.trade_count / options.trades < end]

    print(f"{'trades':>12} {'markets':>9} {'worker MB':>10} {'Redis MB':>9}   (medians)")
    for row in range(1, TABLE_ROW_COUNT + 1):
        if row_samples := select_samples((row - 1) / TABLE_ROW_COUNT, row / TABLE_ROW_COUNT):
            _, markets, worker, redis = map(median, zip(*row_samples, strict=True))
            trades = options.trades * row // TABLE_ROW_COUNT
            print(f"{trades:12,} {markets:9,.0f} {worker:10.0f} {redis:9.1f}")
    print(f"Peak of the worker: {max(sample.worker_megabytes for sample in samples):.0f} MB")

    middle_third, last_third = select_samples(1 / 3, 2 / 3), select_samples(2 / 3, 1)
    if not (middle_third and last_third):
        sys.exit("too few samples to compare the last third with the middle one: raise --trades")
    worker_growth, redis_growth = (
        max(getattr(sample, field) for sample in last_third)
        / max(getattr(sample, field) for sample in middle_third)
        for field in ("worker_megabytes", "redis_megabytes")
    )
    print(
        "Peak in the last third over the middle one: "
        f"worker {worker_growth:.2f}, Redis {redis_growth:.2f}"
    )
    sys.exit(max(worker_growth, redis_growth) > MAX_GROWTH_RATIO)


if __name__ == "__main__":
    main()
