"""Runs of the jobs in peers/, which time themselves and print their result as JSON."""

import json
import math
import subprocess
import sys
import venv
from pathlib import Path

import duckdb

from benchmarks.speed.datasets import Dataset
from benchmarks.speed.environment import Environment
from benchmarks.speed.monitoring import Metrics, check_condition, compute_throughput
from benchmarks.speed.topics import ProducerOptions, ensure_input_topics
from streams.config import Config

PEERS_DIRECTORY = Path(__file__).parent / "peers"
_MAX_FAUST_TRADES = 100_000
_BUCKET_QUERY = """
    SELECT concat_ws('|', category, taker, floor(price * 20)::INT), count(*), sum(price)
    FROM read_parquet(?) GROUP BY ALL
"""


def measure_peer(
    environment: Environment, dataset: Dataset, name: str, thread_count: int = 1
) -> Metrics:
    """Time the peer `name` as it counts trades and sums prices by bucket; verify it with SQL."""
    python = _ensure_virtual_environment(environment, name)
    source = ensure_input_topics(environment, dataset, ProducerOptions())
    metrics, buckets = _run_job(
        environment, python, name, source, dataset.trade_count, thread_count
    )
    actual = {"|".join(map(str, key)): (count, total) for *key, count, total in buckets}
    expected = duckdb.execute(_BUCKET_QUERY, [str(dataset.trades_path)]).fetchall()
    check_condition(
        len(actual) == len(expected), f"{name} has {len(actual)} buckets; expected {len(expected)}"
    )
    for key, count, price_sum in expected:
        actual_count, actual_sum = actual.get(key, (0, 0))
        check_condition(
            actual_count == count and math.isclose(actual_sum, price_sum, rel_tol=1e-7),
            f"{name} has {actual.get(key)} in bucket {key}; expected {count, price_sum}",
        )
    return metrics


def measure_stock_faust(environment: Environment, dataset: Dataset) -> Metrics:
    """Time a Faust agent that only parses. It is slow, so it reads only the start of the topic."""
    source = ensure_input_topics(environment, dataset, ProducerOptions())
    trade_count = min(dataset.trade_count, _MAX_FAUST_TRADES)
    return _run_job(environment, sys.executable, "faust", source, trade_count)[0]


def measure_decoder(
    environment: Environment, dataset: Dataset, options: ProducerOptions
) -> Metrics:
    """Time probbot's fetching and decoding alone, an upper bound on a worker's throughput."""
    source = ensure_input_topics(environment, dataset, options)
    return _run_job(environment, sys.executable, "decoder", source, dataset.trade_count)[0]


def _run_job(
    environment: Environment,
    python: Path | str,
    name: str,
    source: Config,
    trade_count: int,
    thread_count: int = 1,
) -> tuple[Metrics, list]:
    """Return the metrics and the buckets of peers/`name`_job.py."""
    script = PEERS_DIRECTORY / f"{name}_job.py"
    arguments = (
        environment.kafka_servers,
        source.get_topic_name("trades"),
        trade_count,
        thread_count,
    )
    with environment.start_process(name, python, script, *arguments) as process:
        usage = process.wait_for_exit()
        line = process.find_log_line('"timed_trades"')
        check_condition(line, f"{name} printed no result: see {process.log_path}")
    result = json.loads(line)
    throughput = compute_throughput(result["timed_trades"], result["seconds"], result["cpu"])
    return throughput | usage, result["buckets"]


def _ensure_virtual_environment(environment: Environment, name: str) -> Path:
    """Return the interpreter of the peer `name`, installing peers/`name`.txt if it has changed."""
    directory = environment.directory / "peers" / name
    requirements = PEERS_DIRECTORY / f"{name}.txt"
    python, installed = directory / "bin" / "python", directory / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        print(f"installing {name}", file=sys.stderr)
        venv.create(directory, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", str(python)]
        status = subprocess.run([*pip, "install", "-qr", str(requirements)]).returncode
        check_condition(status == 0, f"pip could not install {requirements}")
        installed.write_text(requirements.read_text())
    return python
