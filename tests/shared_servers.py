"""Servers that start on first use, once per test run, and that all pytest-xdist workers share.

The main pytest process owns the servers, because it outlives every worker. A worker requests a
server's address through an execnet channel.
"""

import pkgutil
import shutil
import tempfile
import threading
import traceback
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from streams.local.kafka import LocalKafka
from streams.local.redis import LocalRedis
from tests import containers


class SharedServers:
    """A pytest plugin, registered in the main process and in each worker."""

    def __init__(self, config):
        self._channel = getattr(config, "workerinput", {}).get("shared_servers")
        self._cleanup = ExitStack()
        self._locks = defaultdict(threading.Lock)
        self._replies = {}

    def get_address(self, run_server):
        """Return the value that `run_server(directory)` yields, entering it once per test run.

        `run_server` is a module-level context manager, and yields only built-in types.
        """
        name = f"{run_server.__module__}:{run_server.__name__}"
        if self._channel is None:
            address, error = self._start_once(name)
        else:
            # A channel per request, so that a request that timed out leaves no stale reply.
            reply_channel = self._channel.gateway.newchannel()
            self._channel.send((name, reply_channel))
            address, error = reply_channel.receive()
        if error:
            pytest.fail(f"{name} failed:\n{error}", pytrace=False)
        return address

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        def handle_request(request):
            name, reply_channel = request
            reply_channel.send(self._start_once(name))

        channel = node.workerinput["shared_servers"] = node.gateway.newchannel()
        channel.setcallback(handle_request)

    def pytest_unconfigure(self):
        self._cleanup.close()

    def _start_once(self, name):
        """Return (address, None), or (None, traceback) if the server failed to start."""
        with self._locks[name]:
            if name not in self._replies:
                try:
                    server = _run_in_temporary_directory(pkgutil.resolve_name(name))
                    self._replies[name] = self._cleanup.enter_context(server), None
                except Exception:
                    self._replies[name] = None, traceback.format_exc()
            return self._replies[name]


@contextmanager
def _run_in_temporary_directory(run_server):
    """The directory is kept if the server fails to start, since it has the log."""
    directory = Path(tempfile.mkdtemp(prefix="probbot-test-"))
    with run_server(directory) as address:
        yield address
    shutil.rmtree(directory)


@contextmanager
def run_disposable(server):
    """Start `server` and finally kill it, since a graceful shutdown of Kafka takes seconds."""
    server.start()
    try:
        yield server
    finally:
        server.kill()


@contextmanager
def run_kafka(directory):
    if containers.is_docker_available():
        yield from containers.run_kafka()
    else:
        with run_disposable(LocalKafka(directory)) as server:
            yield server.servers


@contextmanager
def run_redis(directory):
    if containers.is_docker_available():
        yield from containers.run_redis()
    else:
        with run_disposable(LocalRedis(directory)) as server:
            yield server.url
