"""The test harness: runs feeds and downloads against a fake venue, and reads their output."""

import asyncio
import threading
from collections import defaultdict

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from kafka import KafkaConsumer, TopicPartition

from streams.codec.wire import FRAME_START, decode_frame
from streams.config.feed import FeedSettings
from streams.kafka.client import ensure_topics
from streams.venues.connect import open_venue
from streams.venues.core.market_filter import MarketFilter
from streams.venues.download import Downloader
from streams.venues.feed_service import run_feed
from tests.venues.clock import wait_until
from tests.venues.fake_kalshi import KEY_ID

_FEED_DEFAULTS = {"poll": 0.05, "results": 0.1, "silence": 3, "backoff": 0.01}
_VENUE_DEFAULTS = {"rate": 5000, "lag": 1, "reorder": 0.2}


def install_api_key(kalshi, directory, private_key=None):
    """Write a key file, add it to the fake's settings, and make the fake accept it."""
    private_key = private_key or ed25519.Ed25519PrivateKey.generate()
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key_file = directory / "key.pem"
    key_file.write_bytes(private_key.private_bytes(*encoding, serialization.NoEncryption()))
    kalshi.public_key = private_key.public_key()
    kalshi.settings |= {"key_id": KEY_ID, "key_file": str(key_file)}


def _merge_settings(fake, overrides):
    return _FEED_DEFAULTS | overrides | {fake.name: _VENUE_DEFAULTS | fake.settings}


def build_feed_settings(fake, **overrides):
    return FeedSettings(**_merge_settings(fake, overrides))


def build_feed_environment(fake, **overrides):
    """Return the settings of `build_feed_settings` as environment variables."""
    values = _merge_settings(fake, overrides)
    values |= {f"{fake.name}__{name}": value for name, value in values.pop(fake.name).items()}
    return {f"PROBBOT_FEED__{name.upper()}": value for name, value in values.items()}


def run_with_venue(fake, callback, max_attempts=5, **overrides):
    """Return `await callback(venue)`, where `venue` is a connector to `fake`."""

    async def run():
        settings = build_feed_settings(fake, **overrides)
        async with open_venue(fake.name, settings, max_attempts) as venue:
            return await callback(venue)

    return asyncio.run(run())


def run_download(fake, output_directory, since, until=None, **filters):
    """Run a download. Return the directory's trades and its resolutions, each sorted by `ts`."""
    market_filter = MarketFilter.from_settings(build_feed_settings(fake, **filters))

    def start_download(venue):
        return Downloader(venue, market_filter, output_directory, lambda *_: None).run(since, until)

    run_with_venue(fake, start_download)
    return [
        sorted(convert_to_rows(pq.read_table(output_directory / name)), key=lambda row: row["ts"])
        for name in ("trades", "resolutions")
    ]


def convert_to_rows(table):
    """Return the rows of `table` as dicts, with timestamps in Unix microseconds."""
    fields = [
        field.with_type(pa.int64()) if pa.types.is_timestamp(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields)).to_pylist()


def get_column(rows, name):
    return [row[name] for row in rows]


class FeedThread:
    """Runs a feed in a thread. `error` is the exception that ended it, if any."""

    def __init__(self, config, fake, from_now=False, **overrides):
        config = config.model_copy(update={"feed": build_feed_settings(fake, **overrides)})
        self.error = None
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(run_feed(config, fake.name, from_now))
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        try:
            self._loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self.error = error
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())

    def stop(self):
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()
            self._loop.close()


class TopicMonitor:
    """Collects the events in the input topics.

    It asserts that each partition's events and feed heartbeats are in timestamp order.
    """

    def __init__(self, config):
        topics = ensure_topics(config, ["trades", "resolutions"])
        self.trades, self.resolutions = [], []
        self.feeds = []
        """Polling raises the error of any of these `FeedThread`s."""
        self.excluded_columns = []
        """Columns that are not collected, to save memory."""
        self.wait_until = wait_until
        self._rows_by_topic = {
            topics["trades"].name: self.trades,
            topics["resolutions"].name: self.resolutions,
        }
        self._consumer = KafkaConsumer(
            bootstrap_servers=config.kafka.servers,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
        )
        self._partitions = [
            TopicPartition(topic.name, number)
            for topic in topics.values()
            for number in range(topic.partitions)
        ]
        self._consumer.assign(self._partitions)
        self._watermarks = defaultdict(int)
        self._last_event_ts = defaultdict(int)

    def close(self):
        self._consumer.close()

    def poll_watermark(self):
        """Consume new records, and return the minimum heartbeat timestamp of all partitions."""
        for feed in self.feeds:
            if feed.error:
                raise feed.error
        for partition, records in self._consumer.poll(timeout_ms=10).items():
            for record in records:
                self._handle_record(partition, record.value)
        return min(self._watermarks[partition] for partition in self._partitions)

    def wait_for_watermark(self, ts):
        self.wait_until(lambda: self.poll_watermark() > ts, f"a watermark after {ts}")

    def wait_for_resolution(self):
        self.wait_until(lambda: self.poll_watermark() and self.resolutions, "a resolution")

    def _handle_record(self, partition, value):
        if value.startswith(FRAME_START):
            frame = decode_frame(value)
            columns = [name for name in frame.column_names if name not in self.excluded_columns]
            self._collect_events(partition, convert_to_rows(frame.select(columns)))
        elif (message := orjson.loads(value)).get("heartbeat", "").startswith("feed"):
            assert message["ts"] >= self._watermarks[partition], "the watermark decreased"
            self._watermarks[partition] = message["ts"]

    def _collect_events(self, partition, rows):
        for row in rows:
            assert row["ts"] >= self._watermarks[partition], "an event is behind the watermark"
            assert row["ts"] >= self._last_event_ts[partition], "a partition is out of order"
            self._last_event_ts[partition] = row["ts"]
        self._rows_by_topic[partition.topic].extend(rows)
