"""The WebSocket reconnection schedule."""

import asyncio
from types import SimpleNamespace

from streams.config.feed import FeedSettings
from streams.venues.client.websocket import SocketError
from streams.venues.feed import trade_source


def test_reconnection_backs_off_while_polling_and_resets_after_a_long_connection(monkeypatch):
    connection_durations = [0, 0, 0, 61, 0, 0]
    clock = SimpleNamespace(seconds=0.0)
    connection_times, failure_times = [], []

    def split_range(_):
        clock.seconds += 1
        return []

    async def stream_records(_):
        connection_times.append(clock.seconds)
        clock.seconds += connection_durations.pop(0)
        failure_times.append(clock.seconds)
        if not connection_durations:
            finished.set()
        raise SocketError("closed")

    async def poll_until_finished():
        reader = asyncio.create_task(anext(source.read_batches()))
        await finished.wait()
        reader.cancel()

    monkeypatch.setattr(trade_source, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    venue = SimpleNamespace(
        has_socket=True, get_time=lambda: 0, split_range=split_range, stream_records=stream_records
    )
    settings, finished = FeedSettings(poll=0.001, backoff=10), asyncio.Event()
    source = trade_source.TradeSource(venue, settings, since=0, on_quote=None)
    asyncio.run(poll_until_finished())
    schedule = zip(failure_times[:-1], connection_times[1:], [10, 20, 40, 10, 20], strict=True)
    for failed_at, connected_at, min_delay in schedule:
        # Each poll takes one second, and the source acts between polls.
        assert min_delay <= connected_at - failed_at <= 1.25 * min_delay + 3
