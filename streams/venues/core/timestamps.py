"""Timestamps and durations as integer microseconds; timestamps count from the Unix epoch."""

import time
from datetime import UTC, datetime

SECOND = 1_000_000
MINUTE = 60 * SECOND
DAY = 1440 * MINUTE


def read_clock() -> int:
    """Return the local wall-clock time in Unix microseconds."""
    return time.time_ns() // 1000


def format_timestamp(ts: int) -> str:
    """Format `ts` for messages, as in "2026-01-31 12:00:00 UTC"."""
    return f"{datetime.fromtimestamp(ts // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
