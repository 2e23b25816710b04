"""An in-process dashboard server, an HTTP client for it, and builders for its input."""

import asyncio
import http.client
import threading
from contextlib import closing, contextmanager
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson
from aiohttp import web

from streams.config import Config
from streams.dashboard.app import Dashboard
from streams.dashboard.endpoints import create_endpoints
from streams.dashboard.server import get_url, open_listener
from streams.demo.engine import DemoEngine, parse_signals
from streams.signal import Signal
from tests.dashboard.sample_data import MARKUP_TEXT, simulate_history


class SampleRun(NamedTuple):
    engine: DemoEngine
    signals: list[Signal]
    """The signals and withdrawals that `engine` has emitted, in order."""


@cache
def get_sample_run():
    """Return an engine that has processed the historical part of the sample data."""
    engine = DemoEngine(Config(), *simulate_history())
    outputs = engine.process_history()
    return SampleRun(engine, [signal for output in outputs for signal in parse_signals(output)])


def find_bucket_with_markup():
    buckets = get_sample_run().engine.get_posteriors()["bucket"].to_pylist()
    return next(bucket for bucket in buckets if MARKUP_TEXT in bucket)


def make_signal(signal_id, **overrides):
    fields = {
        "id": signal_id,
        "ts": "2025-01-02T03:04:05Z",
        "status": "open",
        "market": "RAIN",
        "side": "yes",
        "price": 0.3,
        "prob": 0.4,
        "low": 0.35,
        "high": 0.45,
        "limit": 0.33,
        "n": 50,
    }
    return Signal.model_validate(fields | overrides)


def make_withdrawal(signal_id):
    return make_signal(
        f"not-{signal_id}", status="withdrawn", withdraws=signal_id, ts="2025-01-02T04:00:00Z"
    )


@contextmanager
def serve_dashboard(signal_index, **settings):
    """Serve `signal_index` and the sample run's state from a thread, and yield the URL."""
    config = Config(dashboard={"port": 0} | settings)
    engine = get_sample_run().engine
    dashboard = Dashboard(config, create_endpoints(signal_index, lambda: engine), simulated=False)
    runner = web.AppRunner(dashboard.create_application())
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    listener = open_listener(config.dashboard)
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()
        yield get_url(listener)
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def send_request(url, path, method="GET", **headers):
    """Return the response, with its decoded body in the attribute `text`."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def query_api(url, path):
    return orjson.loads(send_request(url, f"/api/{path}").text)
