"""Latency from a trade's scheduled send time until its signal or its echo is consumed.

Measuring from the scheduled time includes any delay in the producer (no coordinated omission).
"""

import json
import sys
import time
from contextlib import closing
from datetime import datetime

import numpy as np
import pyarrow as pa
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.speed.datasets import Dataset, Tables, ensure_dataset
from benchmarks.speed.environment import Environment
from benchmarks.speed.monitoring import Metrics, check_condition, sample_until
from benchmarks.speed.peer_runs import PEERS_DIRECTORY
from benchmarks.speed.probbot_runs import (
    ensure_expected_signals,
    has_processed,
    start_worker,
    verify_worker_output,
)
from benchmarks.speed.topics import (
    ProducerOptions,
    Record,
    create_producer,
    read_resolution_records,
    read_trade_records,
    send_records,
)
from probbot.events.schema import TIME
from probbot.history.simulate import preset, simulate
from streams.config import Config

_HOUR_MICROS = 3_600_000_000
_PRIMING_TRADE_COUNT = 100
"""Trades of the timed markets that are sent before the measurement starts."""
_WARM_UP_FRACTION = 0.1
"""The initial fraction of a run that the percentiles exclude."""
_IDLE_TIMEOUT = 2
"""Seconds without a record sent or received, after which a run ends."""


def measure_worker_latency(environment: Environment, seconds: float, rate: int = 10_000) -> Metrics:
    """Send a worker `rate` trades a second for `seconds`, and time its signals."""
    dataset, history, timed_trades = _prepare_trades(environment, int(seconds * rate), rate)
    ensure_expected_signals(environment, dataset)
    with (
        environment.create_temporary_namespace() as config,
        start_worker(environment, config, {}) as worker,
    ):
        producer = create_producer(environment, ProducerOptions(), linger_ms=0)
        send_records(
            producer, config.get_topic_name("resolutions"), read_resolution_records(dataset)
        )
        send_records(producer, config.get_topic_name("trades"), history)
        sample_until([worker], lambda: has_processed(environment, config, len(history)))
        metrics = _measure_latency(environment, config, producer, timed_trades, rate)
        sample_until([worker], lambda: has_processed(environment, config, dataset.trade_count))
        verify_worker_output(environment, config, dataset)
        return metrics


def measure_echo_latency(environment: Environment, seconds: float, rate: int = 1000) -> Metrics:
    """Send a stock Faust agent `rate` trades a second for `seconds`, and time its echoes."""
    _, history, timed_trades = _prepare_trades(environment, int(seconds * rate), rate)
    with environment.create_temporary_namespace() as config:
        topics = config.get_topic_name("trades"), config.get_topic_name("signals")
        producer = create_producer(environment, ProducerOptions(), linger_ms=0)
        send_records(producer, topics[0], history[-_PRIMING_TRADE_COUNT:])
        command = (sys.executable, PEERS_DIRECTORY / "echo.py", environment.kafka_servers, *topics)
        with environment.start_process("echo", *command) as agent:
            sample_until([agent], lambda: agent.find_log_line("echoing"))
            metrics = _measure_latency(environment, config, producer, timed_trades, rate)
            agent.kill()
    check_condition(
        metrics["received"] == len(timed_trades),
        f"received {metrics['received']} echoes; expected {len(timed_trades)}",
    )
    return metrics


def _prepare_trades(
    environment: Environment, timed_count: int, rate: int
) -> tuple[Dataset, list[Record], list[Record]]:
    """Return a data set, its untimed trades, and its last `timed_count` trades.

    A month of history is followed by new markets whose trades are 1 / `rate` seconds apart, so
    that their event time advances with the wall clock.
    """
    scenario = preset("demo")

    def generate_tables() -> Tables:
        history = simulate(scenario)
        trades = simulate(scenario.but(seed=1)).trades.slice(0, _PRIMING_TRADE_COUNT + timed_count)
        start_hour = history.resolutions["ts"][-1].value // _HOUR_MICROS + 2
        start = start_hour * _HOUR_MICROS + _HOUR_MICROS // 4
        timestamps = start + np.arange(len(trades)) * (1_000_000 // rate)
        shifts = timestamps - trades["ts"].cast(pa.int64()).to_numpy()
        for name in ("ts", "closes_at"):
            column = pa.array(trades[name].cast(pa.int64()).to_numpy() + shifts, TIME)
            trades = trades.set_column(trades.column_names.index(name), name, column)
        return [history.trades, trades], history.resolutions

    dataset = ensure_dataset(environment, (scenario, timed_count, rate), generate_tables)
    records = list(read_trade_records(dataset))
    return dataset, records[:-timed_count], records[-timed_count:]


def _measure_latency(
    environment: Environment, config: Config, producer: Producer, trades: list[Record], rate: int
) -> Metrics:
    """Produce `trades` on schedule while consuming the responses, which have their trade's `ts`."""
    topic, responses, sent_count = config.get_topic_name("trades"), [], 0
    options = {"group.id": config.namespace, "enable.auto.commit": False}
    with closing(Consumer(environment.client_options | options)) as consumer:
        consumer.assign([TopicPartition(config.get_topic_name("signals"), 0, OFFSET_BEGINNING)])
        while consumer.consume(10_000, 1):  # Skip the responses to the untimed trades.
            pass
        start = last_activity = time.perf_counter()
        while (now := time.perf_counter()) < last_activity + _IDLE_TIMEOUT:
            for key, value in trades[sent_count : int((now - start) * rate) + 1]:
                producer.produce(topic, value, key)
                sent_count, last_activity = sent_count + 1, now
            producer.poll(0)
            if messages := consumer.consume(1000, 0.001):
                last_activity = time.perf_counter()
                responses += [(last_activity - start, message.value()) for message in messages]
    first_ts = _parse_event_time(trades[0][1])
    received_at = np.array([elapsed for elapsed, _ in responses])
    scheduled_at = np.array([_parse_event_time(value) - first_ts for _, value in responses])
    is_measured = scheduled_at >= _WARM_UP_FRACTION * len(trades) / rate
    latencies_ms = 1000 * (received_at - scheduled_at)[is_measured]
    check_condition(len(latencies_ms), "no response was received after the warm-up")
    p50, p99 = np.percentile(latencies_ms, [50, 99]).tolist()
    received_count = int((scheduled_at >= 0).sum())
    return {"p50": p50, "p99": p99, "samples": len(latencies_ms), "received": received_count}


def _parse_event_time(record: bytes) -> float:
    return datetime.fromisoformat(json.loads(record)["ts"]).timestamp()
