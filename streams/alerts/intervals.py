"""The fixed intervals of the alert service."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Intervals:
    """Durations in seconds. They are not user settings; tests pass shorter ones."""

    lease_timeout: float = 6
    """How long the lease on a destination outlives the process that holds it."""
    lease_retry: float = 1
    """The delay between a standby's attempts to acquire the lease."""
    initial_backoff: float = 1
    """The delay after a failed delivery. It doubles with each consecutive failure."""
    max_backoff: float = 30
    kafka_retry: float = 5
    """The delay after a failed read of the signal topic."""
    withdrawal_check: float = 1
    """The longest period of sending before the topic is read for withdrawals again."""
    expiry: float = 60
    """The delay between removals of expired delivery records."""
    health_check: float = 10
    """The longest delay between reads of the namespace's status."""
