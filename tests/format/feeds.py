"""Running `probbot feed` against a fake venue, for the capture and for the test."""

import json
import time

import pyarrow as pa

from tests.format.venue_data import DAY, HOUR, convert_to_rows
from tests.processes import wait_until

MARKET_COUNT = 30
INTERRUPTED_AFTER = 2 * DAY + HOUR // 2
HISTORY_DURATION = 5 * DAY

# Not the quote, tick and fee columns, which depend on how old a trade is when it is read.
_COLUMNS = {
    "trades": ["id", "ts", "venue", "market", "event", "price", "size", "taker", "closes_at"],
    "resolutions": ["ts", "venue", "market", "result"],
}


def get_history_start():
    """Return midnight 10 days ago. A Polymarket feed refuses to resume from before last month."""
    return time.time_ns() // 1000 // DAY * DAY - 10 * DAY


def wait_until_fed(namespace, feed, venue):
    """Wait until the process `feed` has sent heartbeats up to a minute before the venue's clock."""

    def has_caught_up():
        assert feed.poll() is None, f"the feed exited with {feed.returncode}"
        values = [value for _, value in namespace.read_records("resolutions")["resolutions:3"]]
        heartbeats = [json.loads(value) for value in values if value.startswith(b"{")]
        return any(
            heartbeat["ts"] > venue.server.frozen_time - HOUR // 60 for heartbeat in heartbeats
        )

    wait_until(has_caught_up)


def read_events(namespace):
    """Return the trades and the resolutions in the input topics, each in time order."""
    events = {}
    for kind, columns in _COLUMNS.items():
        rows = [
            row
            for records in namespace.read_records(kind).values()
            for _, value in records
            if not value.startswith(b"{")
            for row in convert_to_rows(pa.ipc.open_stream(value).read_all(), columns)
        ]
        events[kind] = sorted(rows, key=lambda row: row["ts"])
    return events
