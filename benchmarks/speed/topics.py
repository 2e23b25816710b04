"""Producing a data set to Kafka. Filled topics are reused by later runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Producer

from benchmarks.speed.datasets import Dataset, compute_cache_key
from benchmarks.speed.environment import PROBBOT_COMMAND, Environment
from benchmarks.speed.monitoring import check_condition
from streams.codec.wire import encode_heartbeat
from streams.config import Config

Record = tuple[bytes, bytes]
"""A Kafka record's key and value."""


@dataclass(frozen=True)
class ProducerOptions:
    """How a data set is produced: as JSON by librdkafka, or as frames by `probbot replay`."""

    use_frames: bool = False
    compression: str = "lz4"
    batch_bytes: int = 1_000_000
    invalid_interval: int = 0
    """Insert an invalid record after each run of this many trades; 0 inserts none."""
    send_final_heartbeat: bool = False
    """End with an `ended` heartbeat, so that a worker does not wait for `worker.idle_after`."""


def read_trade_records(dataset: Dataset) -> Iterator[Record]:
    return _read_json_records(dataset.trades_path, key_column="event")


def read_resolution_records(dataset: Dataset) -> Iterator[Record]:
    return _read_json_records(dataset.resolutions_path, key_column="market")


def create_producer(
    environment: Environment, options: ProducerOptions, linger_ms: int = 100
) -> Producer:
    return Producer(
        {
            **environment.client_options,
            "compression.type": options.compression,
            "batch.size": options.batch_bytes,
            "linger.ms": linger_ms,
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
        }
    )


def send_records(producer: Producer, topic: str, records: Iterable[Record]) -> None:
    for count, (key, value) in enumerate(records, 1):
        producer.produce(topic, value, key)
        if count % 10_000 == 0:
            producer.poll(0)
            while len(producer) > 80_000:  # librdkafka's queue holds 100,000 records
                producer.poll(0.01)
    check_condition(producer.flush(120) == 0, f"Kafka did not acknowledge all records of {topic}")


def ensure_input_topics(
    environment: Environment, dataset: Dataset, options: ProducerOptions
) -> Config:
    """Return a namespace whose input topics contain `dataset`, filling one if there is none."""
    marker_path = environment.directory / f"topics-{compute_cache_key(dataset.directory, options)}"
    if marker_path.exists():
        config = Config(namespace=marker_path.read_text())
        if config.get_topic_name("trades") in environment.list_topics():
            return config
    config = environment.create_namespace()
    if options.use_frames:
        command = (*PROBBOT_COMMAND, "replay", *dataset.paths, "--namespace", config.namespace)
        environment.run_process("replay", *command)
    else:
        _produce_json(environment, dataset, options, config)
    marker_path.write_text(config.namespace)
    return config


def _read_json_records(path: Path, key_column: str) -> Iterator[Record]:
    """Yield each row as JSON. DuckDB encodes it several times as fast as Python."""
    schema = pq.read_schema(path)
    iso_timestamps = ", ".join(
        f"strftime({column.name}::TIMESTAMP, '%Y-%m-%dT%H:%M:%S.%fZ') AS {column.name}"
        for column in schema
        if pa.types.is_timestamp(column.type)
    )
    naive_schema = pa.schema(
        column.with_type(pa.timestamp("us")) if pa.types.is_timestamp(column.type) else column
        for column in schema
    )
    subquery = f"SELECT * REPLACE ({iso_timestamps}) FROM batch"
    query = f"SELECT encode({key_column}), encode(to_json(t)) FROM ({subquery}) t"
    with duckdb.connect() as database:
        for batch in pq.ParquetFile(path).iter_batches(250_000):
            database.register("batch", pa.table(batch).cast(naive_schema))
            keys, values = database.sql(query).to_arrow_table().columns
            yield from zip(keys.to_numpy(), values.to_numpy(), strict=True)


def _produce_json(
    environment: Environment, dataset: Dataset, options: ProducerOptions, config: Config
) -> None:
    producer = create_producer(environment, options)
    trades = read_trade_records(dataset)
    if options.invalid_interval:
        trades = _insert_invalid_records(trades, options.invalid_interval)
    records_by_topic = {
        config.get_topic_name("trades"): trades,
        config.get_topic_name("resolutions"): read_resolution_records(dataset),
    }
    for topic, records in records_by_topic.items():
        send_records(producer, topic, records)
    if options.send_final_heartbeat:
        query = "SELECT max(epoch_us(ts)) FROM read_parquet(?, union_by_name = true)"
        ((last_ts,),) = duckdb.execute(query, [[str(path) for path in dataset.paths]]).fetchall()
        heartbeat = encode_heartbeat("bench", last_ts, True)
        for topic in records_by_topic:
            for partition in range(config.kafka.partitions):
                producer.produce(topic, heartbeat, partition=partition)
        producer.flush()


def _insert_invalid_records(records: Iterable[Record], interval: int) -> Iterator[Record]:
    """The inserted records alternate between truncated JSON and a price above 1."""
    for count, (key, value) in enumerate(records, 1):
        yield key, value
        if count % interval == 0:
            is_truncated = count // interval % 2
            yield key, value[:-40] if is_truncated else value.replace(b'"price":0', b'"price":7')
