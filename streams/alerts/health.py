"""Health checks on a namespace's status, and the alerts for their changes."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from probbot.settings.durations import format_duration
from streams.alerts.delivery_log import DeliveryRecord
from streams.alerts.messages import Message, neutralize_markup
from streams.alerts.outbox import Delivery
from streams.config.alerts import AlertSettings


class CheckResult(NamedTuple):
    """The outcome of one health check."""

    name: str
    passed: bool
    text: str
    """The alert's body, if this result differs from the last one that was delivered."""


class HealthMonitor:
    """Evaluates successive status readings.

    A check has no result while its component has been down for at most `alerts.silent_after`, so
    a restart of the monitor during an outage does not report a recovery.
    """

    def __init__(self, settings: AlertSettings, now: float) -> None:
        self._settings = settings
        self._started_at = self._redis_seen_at = self._kafka_seen_at = self._worker_seen_at = now

    def run_checks(self, status: Mapping[str, Any] | None, now: float) -> list[CheckResult]:
        """Return the results for `status`, which is None if it could not be read from Redis."""
        if status is not None:
            self._redis_seen_at = now
            return list(self._check_status(status, now))
        if now - self._redis_seen_at > self._settings.silent_after:
            return [CheckResult("redis", False, "The state in Redis cannot be read.")]
        return []

    def _check_status(self, status: Mapping[str, Any], now: float) -> Iterator[CheckResult]:
        yield CheckResult("redis", True, "The state in Redis can be read again.")
        if not status["kafka_error"]:
            self._kafka_seen_at = now
            yield CheckResult("kafka", True, "Kafka is reachable again.")
        elif now - self._kafka_seen_at > self._settings.silent_after:
            yield CheckResult("kafka", False, "Kafka does not answer, so no signals will come.")
        if status["workers"]:
            self._worker_seen_at = now
            yield CheckResult("workers", True, "A worker is running again.")
            # Only workers record heartbeats and trades, so without one every feed appears silent.
            yield from map(self._check_producer, status["producers"])
            yield from self._check_newest_trade(status["newest_trade"], now)
        elif now - self._worker_seen_at > self._settings.silent_after:
            yield CheckResult("workers", False, "No worker is running, so no signals will come.")
        if status["calibration_decayed"]:
            text = "Calibration has decayed: signals are less reliable; see the dashboard."
            yield CheckResult("calibration", False, text)
        else:
            yield CheckResult("calibration", True, "Calibration has recovered.")

    def _check_producer(self, producer: Mapping[str, Any]) -> CheckResult:
        name = f"feed:{producer['name']}"
        label = f"The feed {neutralize_markup(producer['name'], 80)}"
        if producer["ended"]:
            return CheckResult(name, True, f"{label} has ended.")
        if producer["silent_for"] > self._settings.silent_after:
            duration = format_duration(producer["silent_for"], rounded=True)
            return CheckResult(name, False, f"{label} has been silent for {duration}.")
        return CheckResult(name, True, f"{label} is sending heartbeats again.")

    def _check_newest_trade(self, timestamp: str | None, now: float) -> Iterator[CheckResult]:
        since = datetime.fromisoformat(timestamp).timestamp() if timestamp else self._started_at
        if now - since > self._settings.no_trades_after:
            duration = format_duration(now - since, rounded=True)
            yield CheckResult("trades", False, f"No trade has arrived for {duration}.")
        elif timestamp:
            yield CheckResult("trades", True, "Trades are arriving again.")


def get_next_health_delivery(
    results: list[CheckResult], records: Mapping[str, DeliveryRecord], now: float
) -> Delivery | None:
    """Return the alert for the first failure or recovery in `results` that `records` lacks."""
    for result in results:
        key = f"health:{result.name}"
        previous = records.get(key)
        is_failure_reported = previous is not None and previous.is_open
        if result.passed == is_failure_reported:
            # The previous record's time, or else the current hour, keeps the id stable on retries.
            occurrence = previous.recorded_at if previous else int(now // 3600)
            title = "probbot: resolved" if result.passed else "probbot needs attention"
            data = {"check": result.name, "ok": result.passed}
            subject = f"{key} {result.passed} {occurrence}"
            message = Message("health", subject, title, result.text, data)
            return Delivery(message, {key: DeliveryRecord(now, is_open=not result.passed)})
    return None
