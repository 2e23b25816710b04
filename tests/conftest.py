"""Real Kafka and Redis for the tests.

TEST_KAFKA and TEST_REDIS name running servers. Without them, each server starts on first use, once
per run: in a container if Docker is available, and otherwise as a local process.
"""

import gc
import os

# As `probbot` does, before NumPy loads. BLAS threads would spin on cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import shutil
import signal
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pygal
import pytest

from streams.config import Config
from tests.command_line import CommandLine
from tests.shared_servers import SharedServers, run_kafka, run_redis

# Pygal installs a legacy import hook without `find_spec`, which breaks pytest's imports.
sys.meta_path[:] = [hook for hook in sys.meta_path if not isinstance(hook, pygal.PluginImportFixer)]
# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The tests' brokers are short-lived, so the JVM's optimizing compiler would only cost CPU time.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


def pytest_collection_finish():
    """Keep the imported modules out of garbage collections, which would scan them repeatedly."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_configure(config):
    config.pluginmanager.register(SharedServers(config), "shared_servers")


@pytest.fixture(scope="session")
def shared_servers(pytestconfig):
    return pytestconfig.pluginmanager.get_plugin("shared_servers")


@pytest.fixture(scope="session")
def kafka(shared_servers):
    """The bootstrap servers of the shared Kafka."""
    return os.environ.get("TEST_KAFKA") or shared_servers.get_address(run_kafka)


@pytest.fixture(scope="session")
def redis_url(shared_servers):
    """The URL of the shared Redis."""
    return os.environ.get("TEST_REDIS") or shared_servers.get_address(run_redis)


@pytest.fixture
def config(kafka, redis_url):
    """Default settings on the shared servers, in a fresh namespace."""
    return Config(
        namespace=f"test-{uuid.uuid4().hex[:12]}",
        kafka={"servers": kafka},
        redis={"url": redis_url},
    )


@pytest.fixture
def cli(config, tmp_path):
    """The command line, in `tmp_path`, on the servers and namespace of `config`."""
    variables = {
        "PROBBOT_NAMESPACE": config.namespace,
        "PROBBOT_KAFKA__SERVERS": config.kafka.servers,
        "PROBBOT_REDIS__URL": config.redis.url.get_secret_value(),
    }
    with closing(CommandLine(tmp_path, variables)) as command_line:
        yield command_line


@pytest.fixture
def bare_cli(tmp_path):
    """The command line, in `tmp_path`, with no settings and no servers."""
    with closing(CommandLine(tmp_path, {})) as command_line:
        yield command_line


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory of real market data, next to the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the real data is not at ../shared")
    return directory


@pytest.fixture(scope="session")
def chromium():
    """The path of a browser. Without one a test is skipped, except in CI."""
    for command in ("chromium", "chromium-browser", "google-chrome"):
        if executable := shutil.which(command):
            return executable
    abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return abort_test("the browser tests need chromium on the PATH")
