from contextlib import ExitStack, closing

import orjson
import pytest

from streams.venues.core import timestamps
from streams.venues.feed import trade_source
from tests.venues.clock import SkippingClock, wait_until
from tests.venues.fake_kalshi import FakeKalshi
from tests.venues.fake_polymarket import FakePolymarket
from tests.venues.harness import FeedThread, TopicMonitor, install_api_key


@pytest.fixture
def kalshi():
    fake = FakeKalshi()
    with closing(fake.server):
        yield fake


@pytest.fixture
def keyed_kalshi(kalshi, tmp_path):
    install_api_key(kalshi, tmp_path)
    return kalshi


@pytest.fixture
def polymarket():
    fake = FakePolymarket()
    with closing(fake.server):
        yield fake


@pytest.fixture(params=["keyed_kalshi", "polymarket"])
def fake(request):
    """Each fake venue, with a usable WebSocket."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def topics(config):
    with closing(TopicMonitor(config)) as monitor:
        yield monitor


@pytest.fixture
def clock(monkeypatch):
    """The clock behind `read_clock`. A subprocess does not see its offset."""
    clock = SkippingClock()
    monkeypatch.setattr(timestamps, "time", clock)
    return clock


@pytest.fixture
def start_feed(config, topics, clock, monkeypatch):
    """A function that starts a feed in a thread and waits for its first heartbeat.

    With this fixture, the clock skips ahead while `topics` waits.
    """
    monkeypatch.setattr(trade_source, "_SOCKET_BATCH_INTERVAL_SECONDS", 0.02)
    topics.wait_until = clock.wait_until

    def start(fake, **overrides):
        feed = FeedThread(config, fake, **overrides)
        stack.callback(feed.stop)
        topics.feeds.append(feed)
        wait_until(topics.poll_watermark, "the first heartbeat")
        return feed

    with ExitStack() as stack:
        yield start


@pytest.fixture
def load_payload(real_data_directory):
    """A function that loads a recorded payload by name, such as "kalshi/ws_trade"."""
    return lambda name: orjson.loads(
        (real_data_directory / "venues/payloads" / f"{name}.json").read_bytes()
    )
