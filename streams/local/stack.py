"""Kafka, Redis, workers and the dashboard, started and stopped together."""

import fcntl
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from probbot.errors import InvalidInput, ProbbotError
from streams.config import Config
from streams.kafka.client import ensure_topics
from streams.local.addresses import Addresses
from streams.local.kafka import LocalKafka
from streams.local.ports import LOOPBACK, require_free_ports
from streams.local.process import Process
from streams.local.redis import LocalRedis
from streams.local.server import Server

_POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class StackOptions:
    """The resolved options of `probbot up`."""

    config: Config
    config_file: Path | None
    addresses: Addresses
    data_directory: Path
    worker_count: int
    dashboard_port: int | None
    """None disables the dashboard."""


def get_default_data_directory() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "probbot"


def run_stack(options: StackOptions, print_line: Callable[[str], None]) -> NoReturn:
    """Start and supervise all processes. Any exception stops them, clients before servers."""
    kafka = LocalKafka(options.data_directory / "kafka", options.addresses.kafka_port)
    redis = LocalRedis(options.data_directory / "redis", options.addresses.redis_port)
    ports = {"Kafka": kafka.port, "Redis": redis.port}
    if options.dashboard_port:
        ports["dashboard"] = options.dashboard_port
    require_free_ports(ports)
    with ExitStack() as cleanup:
        cleanup.enter_context(_lock_directory(options.data_directory))
        print_line(f"Starting Redis and Kafka, with their data in {options.data_directory}")
        for server in (redis, kafka):
            cleanup.enter_context(server)
            print_line(f"{server.name} is on {LOOPBACK}:{server.port}")
        kafka_settings = options.config.kafka.model_copy(update={"servers": kafka.servers})
        ensure_topics(options.config.model_copy(update={"kafka": kafka_settings}))
        clients = [cleanup.enter_context(client) for client in _start_clients(options)]
        for client in clients:
            # These callbacks run before any client is waited for, so all checkpoint in parallel.
            cleanup.callback(client.terminate)
            print_line(f"Started {client.name} (pid {client.pid})")
        for name, value in options.addresses.variables.items():
            print_line(f"Other commands need: export {name}={value}")
        print_line(f"Ready, in namespace {options.config.namespace}. Ctrl-C stops everything.")
        cleanup.callback(print_line, "Stopping")
        _supervise_processes([kafka, redis], clients, print_line)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it, or raise `InvalidInput`."""
    with ExitStack() as cleanup:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            lock_file = cleanup.enter_context((directory / "up.lock").open("w"))
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            is_locked = isinstance(error, BlockingIOError)
            reason = "another `probbot up` is using it" if is_locked else error.strerror
            raise InvalidInput(
                f"cannot store data in {directory} ({reason}): choose another --data-dir"
            ) from None
        yield


def _start_clients(options: StackOptions) -> Iterator[Process]:
    def start_client(name: str, subcommand: str, port: int) -> Process:
        variables = options.addresses.variables | {
            "PROBBOT_NAMESPACE": options.config.namespace,
            f"PROBBOT_{subcommand.upper()}__PORT": str(port),
        }
        if options.config_file:
            variables["PROBBOT_CONFIG"] = str(options.config_file)
        command = [sys.executable, "-P", "-m", "streams", subcommand]
        return Process(name, command, environment=os.environ | variables)

    first_port = options.config.worker.port
    for index in range(options.worker_count):
        yield start_client(f"worker {index + 1}", "worker", first_port + index if first_port else 0)
    if options.dashboard_port is not None:
        yield start_client("the dashboard", "dashboard", options.dashboard_port)


def _supervise_processes(
    servers: list[Server], clients: list[Process], print_line: Callable[[str], None]
) -> NoReturn:
    """Raise `ProbbotError` when a server exits, and print a warning when a client does.

    A worker exits if it rejects the stored state, and `probbot rebuild` then needs the servers.
    """
    running_clients = list(clients)
    while True:
        for server in servers:
            if server.process.poll() is not None:
                raise ProbbotError(f"{server.process.describe_exit()}; see {server.log}")
        for client in [client for client in running_clients if client.poll() is not None]:
            running_clients.remove(client)
            print_line(
                f"warning: {client.describe_exit()} and is not restarted; the others keep running"
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
