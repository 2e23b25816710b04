"""The servers and the working directory that all runs share."""

import json
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis
from confluent_kafka.admin import AdminClient

from benchmarks.speed.monitoring import Metrics, MonitoredProcess, read_cpu_seconds, read_proc_field
from streams.config import Config
from streams.kafka.client import ensure_topics
from streams.local.kafka import LocalKafka
from streams.local.redis import LocalRedis

Variables = Mapping[str, str]
PROBBOT_COMMAND = (sys.executable, "-m", "streams")


class Environment:
    """Starts processes and creates namespaces on one broker and one Redis."""

    def __init__(
        self, directory: Path, kafka_servers: str, redis_url: str, broker_pid: int | None
    ) -> None:
        self.directory = directory
        self.kafka_servers = kafka_servers
        self.redis = redis.Redis.from_url(redis_url)
        self.client_options = {"bootstrap.servers": kafka_servers, "log_level": 2}
        """Base options for librdkafka clients."""
        self.admin = AdminClient(self.client_options)
        self.expected_signal_ids: dict[str, set[str]] = {}
        """A backtest's signal ids by data set. Not cached on disk, since the engine may change."""
        self._broker_pid = broker_pid
        self._variables = {"PROBBOT_KAFKA__SERVERS": kafka_servers, "PROBBOT_REDIS__URL": redis_url}
        (directory / "logs").mkdir(exist_ok=True)

    def start_process(
        self, name: str, *command: object, env: Variables | None = None
    ) -> MonitoredProcess:
        """Start `command` with its output in logs/`name`.log."""
        variables = {**os.environ, **self._variables, **(env or {})}
        return MonitoredProcess(command, self.directory / "logs" / f"{name}.log", variables)

    def run_process(self, name: str, *command: object, env: Variables | None = None) -> Metrics:
        with self.start_process(name, *command, env=env) as process:
            return process.wait_for_exit()

    def create_namespace(self) -> Config:
        """Create the topics of a new namespace."""
        namespace = f"bench-{uuid.uuid4().hex[:10]}"
        config = Config(namespace=namespace, kafka={"servers": self.kafka_servers})
        ensure_topics(config)
        return config

    @contextmanager
    def create_temporary_namespace(self) -> Iterator[Config]:
        """Yield a new namespace, and delete its topics and Redis keys on exit."""
        config = self.create_namespace()
        try:
            yield config
        finally:
            topics = [name for name in self.list_topics() if config.namespace in name]
            for deletion in self.admin.delete_topics(topics).values():
                deletion.result()
            for key in self.redis.scan_iter(f"probbot:{config.namespace}:*", 1000):
                self.redis.delete(key)

    def list_topics(self) -> list[str]:
        return list(self.admin.list_topics(timeout=30).topics)

    def read_checkpoint_counts(self, config: Config) -> Metrics:
        """Return the checkpointed counts, summed over partitions, and the outbox's size."""
        prefix = f"probbot:{config.namespace}:"
        pipeline = self.redis.pipeline()
        pipeline.hvals(prefix + "progress")
        pipeline.hlen(prefix + "outbox")
        progress_values, outbox_size = pipeline.execute()
        partitions = [json.loads(value) for value in progress_values]
        counts = {
            name: sum(partition["counts"].get(name, 0) for partition in partitions)
            for name in ("trades", "stale", "repeated", "markets")
        }
        dead_letter_count = sum(sum(partition["dead_letters"].values()) for partition in partitions)
        return counts | {"outbox_size": outbox_size, "dead_letters": dead_letter_count}

    def read_server_load(self) -> Metrics:
        """Return cumulative CPU microseconds and bytes of Redis, and of a broker started here."""
        info = self.redis.info()
        load = {
            "redis_cpu": 1e6 * (info["used_cpu_sys"] + info["used_cpu_user"]),
            "redis_in": info["total_net_input_bytes"],
        }
        if self._broker_pid:
            load["broker_cpu"] = 1e6 * read_cpu_seconds(self._broker_pid)
            load["broker_out"] = read_proc_field(self._broker_pid, "io", "wchar")
        return load


@contextmanager
def start_environment(
    directory: Path, kafka_servers: str | None, redis_url: str | None
) -> Iterator[Environment]:
    """Yield an environment, with a local server for each address that is None."""
    with ExitStack() as stack:
        broker_pid = None
        if not kafka_servers:
            broker = stack.enter_context(LocalKafka(directory / "kafka"))
            kafka_servers, broker_pid = broker.servers, broker.process.pid
        if not redis_url:
            redis_directory = stack.enter_context(tempfile.TemporaryDirectory(dir=directory))
            redis_url = stack.enter_context(LocalRedis(Path(redis_directory))).url
        yield Environment(directory, kafka_servers, redis_url, broker_pid)
