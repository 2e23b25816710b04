"""Runs of probbot. Each one's signals are verified against a backtest of the same files."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

from confluent_kafka import Consumer

from benchmarks.speed.datasets import Dataset, ensure_simulated_dataset
from benchmarks.speed.environment import PROBBOT_COMMAND, Environment, Variables
from benchmarks.speed.monitoring import (
    Metrics,
    MonitoredProcess,
    check_condition,
    compute_throughput,
    sample_until,
    sample_until_exit,
)
from benchmarks.speed.topics import ProducerOptions, ensure_input_topics
from probbot.history.simulate import preset
from streams.config import Config
from streams.kafka.reader import TopicReader
from streams.worker.app import get_group_id

ASSIGNMENT_MESSAGE = "working on"
"""Part of the line that a worker logs once it has loaded the state of its partitions."""


def measure_backtest(environment: Environment, dataset: Dataset) -> Metrics:
    """Time the engine's pass over `dataset`, as summary.json reports it."""
    # A small backtest first, so that compilation is not timed.
    ensure_expected_signals(environment, ensure_simulated_dataset(environment, preset("demo")))
    return _run_backtest(environment, dataset)


def measure_workers(
    environment: Environment, dataset: Dataset, options: ProducerOptions, worker_count: int = 1
) -> Metrics:
    """Time workers on full topics, from their assignment until all trades are processed."""
    ensure_expected_signals(environment, dataset)
    source, trade_count = ensure_input_topics(environment, dataset, options), dataset.trade_count
    env = {
        "PROBBOT_KAFKA__TOPICS__TRADES": source.get_topic_name("trades"),
        "PROBBOT_KAFKA__TOPICS__RESOLUTIONS": source.get_topic_name("resolutions"),
        "PROBBOT_WORKER__IDLE_AFTER": "1",
        **dataset.env,
    }
    with environment.create_temporary_namespace() as config, ExitStack() as stack:
        with _block_rebalance(
            environment, config, source.get_topic_name("trades"), worker_count
        ) as workers:
            for index in range(worker_count):
                worker = start_worker(environment, config, env, "--until-idle", index=index)
                workers.append(stack.enter_context(worker))

        def read_assignment_lines() -> list[str]:
            return [worker.find_log_line(ASSIGNMENT_MESSAGE) for worker in workers]

        sample_until(workers, lambda: all(read_assignment_lines()))
        initial_load = environment.read_server_load()
        start = min(map(_parse_log_time, read_assignment_lines()))
        end = sample_until(workers, lambda: has_processed(environment, config, trade_count))
        load_per_trade = {
            name: (value - initial_load[name]) / trade_count
            for name, value in environment.read_server_load().items()
        }
        invalid_count = trade_count // options.invalid_interval if options.invalid_interval else 0
        return (
            _collect_metrics(workers, trade_count, start, end)
            | load_per_trade
            | verify_worker_output(environment, config, dataset, invalid_count)
        )


def measure_replay_and_worker(environment: Environment, dataset: Dataset) -> Metrics:
    """Time `replay` into a running worker, from the moment `replay` starts to read its files."""
    ensure_expected_signals(environment, dataset)
    trade_count = dataset.trade_count
    # The worker must exit on the replay's final heartbeat, not while it waits for the first.
    env = {"PROBBOT_WORKER__IDLE_AFTER": "600"}
    with (
        environment.create_temporary_namespace() as config,
        start_worker(environment, config, env, "--until-idle") as worker,
    ):
        sample_until([worker], lambda: worker.find_log_line(ASSIGNMENT_MESSAGE))
        arguments = ("replay", *dataset.paths, "--namespace", config.namespace, "--json")
        with environment.start_process("replay", *PROBBOT_COMMAND, *arguments) as replay:
            processes = [worker, replay]
            sample_until(processes, lambda: replay.find_log_line('"seconds"'))
            replay_end = replay.log_path.stat().st_mtime
            start = replay_end - json.loads(replay.find_log_line('"seconds"'))["seconds"]
            end = sample_until(processes, lambda: has_processed(environment, config, trade_count))
            metrics = _collect_metrics(processes, trade_count, start, end)
            return metrics | verify_worker_output(environment, config, dataset)


def measure_start_up(environment: Environment) -> Metrics:
    """Return each command's wall time in seconds, as the minimum of three runs."""
    estimate_arguments = ("estimate", "--wins", "8", "--trials", "28", "--price", "0.1")
    commands = {
        "imports": (sys.executable, "-c", "import numpy, scipy.special"),
        "help": (*PROBBOT_COMMAND, "--help"),
        "estimate": (*PROBBOT_COMMAND, *estimate_arguments),
    }
    return {
        name: min(environment.run_process(name, *command)["wall"] for _ in range(3))
        for name, command in commands.items()
    }


def ensure_expected_signals(environment: Environment, dataset: Dataset) -> None:
    """Backtest `dataset` unless that has been done. This also fills the JIT cache."""
    if repr(dataset) not in environment.expected_signal_ids:
        _run_backtest(environment, dataset)


def start_worker(
    environment: Environment, config: Config, env: Variables, *options: str, index: int = 0
) -> MonitoredProcess:
    command = (*PROBBOT_COMMAND, "worker", "--namespace", config.namespace, *options)
    return environment.start_process(f"worker-{index}", *command, env=env)


def has_processed(environment: Environment, config: Config, trade_count: int) -> bool:
    """Return whether `trade_count` trades are checkpointed and their signals acknowledged."""
    counts = environment.read_checkpoint_counts(config)
    processed_count = counts["trades"] + counts["stale"] + counts["repeated"]
    return processed_count >= trade_count and not counts["outbox_size"]


def verify_worker_output(
    environment: Environment, config: Config, dataset: Dataset, invalid_count: int = 0
) -> Metrics:
    """Check the workers' counts and signal ids, and return the sizes of their output and state."""
    counts = environment.read_checkpoint_counts(config)
    check_condition(
        counts["trades"] == dataset.trade_count,
        f"the checkpoint has {counts}; expected {dataset.trade_count:,} trades",
    )
    check_condition(
        counts["dead_letters"] == invalid_count,
        f"the checkpoint has {counts['dead_letters']:,} dead letters; expected {invalid_count:,}",
    )
    with TopicReader(config, "signals") as reader:
        ids = {
            json.loads(record.value)["id"]
            for batch in reader.read_batches(True)
            for record in batch
        }
    expected_ids = environment.expected_signal_ids[repr(dataset)]
    check_condition(
        ids == expected_ids,
        f"{len(expected_ids - ids):,} of the backtest's {len(expected_ids):,} signals are missing, "
        f"and {len(ids - expected_ids):,} are unexpected",
    )
    bucket_count = environment.redis.hlen(f"probbot:{config.namespace}:posteriors")
    return {"signals": len(ids), "buckets": bucket_count, "markets": counts["markets"]}


def _run_backtest(environment: Environment, dataset: Dataset) -> Metrics:
    output_directory = environment.directory / "backtest"
    command = (*PROBBOT_COMMAND, "backtest", *dataset.paths, "--out", output_directory)
    with environment.start_process("backtest", *command, env=dataset.env) as process:
        usage = process.wait_for_exit()
    summary_path = output_directory / "summary.json"
    summary = json.loads(summary_path.read_bytes())
    priced_count = summary["data"]["trades"]
    check_condition(
        priced_count == dataset.trade_count,
        f"backtest priced {priced_count:,} trades; expected {dataset.trade_count:,}",
    )
    with (output_directory / "signals.jsonl").open("rb") as lines:
        ids = {json.loads(line)["id"] for line in lines}
    check_condition(
        environment.expected_signal_ids.setdefault(repr(dataset), ids) == ids,
        f"two backtests of {dataset.directory} gave different signals",
    )
    engine_seconds, report_seconds = (summary["seconds"][part] for part in ("engine", "report"))
    engine_end = summary_path.stat().st_mtime - report_seconds
    cpu_seconds = process.compute_cpu_seconds(engine_end - engine_seconds, engine_end)
    throughput = compute_throughput(dataset.trade_count, engine_seconds, cpu_seconds)
    return throughput | usage | {"signals": len(ids), "report": report_seconds}


def _collect_metrics(
    processes: Sequence[MonitoredProcess], trade_count: int, start: float, end: float
) -> Metrics:
    # Sample all processes together, so that each one's exit time is observed.
    sample_until_exit(processes)
    usages = [process.wait_for_exit() for process in processes]
    cpu_seconds = sum(process.compute_cpu_seconds(start, end) for process in processes)
    return compute_throughput(trade_count, end - start, cpu_seconds) | {
        "peak": sum(usage["peak"] for usage in usages),
        "wall": max(usage["wall"] for usage in usages),
    }


def _parse_log_time(line: str) -> float:
    return datetime.fromisoformat(json.loads(line)["time"]).timestamp()


@contextmanager
def _block_rebalance(
    environment: Environment, config: Config, topic: str, worker_count: int
) -> Iterator[list[MonitoredProcess]]:
    """Yield a list to add workers to, and delay their assignment until all have joined the group.

    Otherwise the first worker would own every partition at first. The delay comes from an extra
    group member that does not poll, which keeps the rebalance from completing.
    """
    workers: list[MonitoredProcess] = []
    if worker_count == 1:
        yield workers
        return
    group = get_group_id(config)

    def count_members() -> int:
        return len(environment.admin.describe_consumer_groups([group])[group].result().members)

    options = {"group.id": group, "partition.assignment.strategy": "roundrobin"}
    with closing(Consumer(environment.client_options | options)) as extra_member:
        extra_member.subscribe([topic])
        while not extra_member.assignment():
            extra_member.poll(0.05)
        yield workers
        sample_until(workers, lambda: count_members() > worker_count)
