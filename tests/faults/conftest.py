from contextlib import ExitStack, closing

import pytest

from streams.local.kafka import LocalKafka
from streams.local.redis import LocalRedis
from tests.faults.feed import simulate_feed
from tests.faults.harness import Harness
from tests.shared_servers import run_disposable


@pytest.fixture(scope="session")
def feed():
    return simulate_feed(seed=1)


@pytest.fixture
def make_harness(tmp_path, kafka, redis_url, feed):
    """Returns a factory, whose defaults are the fixture `feed` and the shared servers."""
    with ExitStack() as stack:

        def create_harness(feed=feed, kafka=kafka, redis_url=redis_url):
            return stack.enter_context(closing(Harness(tmp_path, kafka, redis_url, feed)))

        yield create_harness


@pytest.fixture
def harness(make_harness):
    return make_harness()


@pytest.fixture
def dedicated_redis(tmp_path):
    with LocalRedis(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def dedicated_kafka(tmp_path):
    # After SIGKILL, the broker cannot register until its old session expires: 9 s by default.
    settings = {"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "500"}
    with run_disposable(LocalKafka(tmp_path / "kafka", settings=settings)) as server:
        yield server
