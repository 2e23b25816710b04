"""Durations in microseconds, the unit of event time."""

HOUR = 3_600_000_000
DAY = 24 * HOUR
