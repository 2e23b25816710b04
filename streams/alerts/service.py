"""The threads of `probbot alerts`."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from threading import Event
from typing import Any

from redis import RedisError

from probbot.errors import ProbbotError
from streams.alerts.delivery_log import DeliveryLog
from streams.alerts.destinations import Destination
from streams.alerts.health import CheckResult, HealthMonitor
from streams.alerts.intervals import Intervals
from streams.alerts.sender import AlertSender
from streams.config import Config
from streams.kafka.client import ensure_topics
from streams.redis import connect

_DEFAULT_INTERVALS = Intervals()
_RENEWALS_PER_LEASE = 4


class AlertService:
    """Runs one sender thread for each destination, and one thread for the health checks."""

    def __init__(
        self,
        config: Config,
        destinations: Sequence[Destination],
        read_status: Callable[[], Mapping[str, Any]],
        intervals: Intervals = _DEFAULT_INTERVALS,
    ) -> None:
        ensure_topics(config, ["signals"])
        redis = connect(config.redis)
        self._settings = config.alerts
        self._read_status = read_status
        self._intervals = intervals
        self._check_results: list[CheckResult] = []
        self._stop_event = Event()
        self._delivery_logs = [
            DeliveryLog(redis, config.namespace, destination.address, intervals.lease_timeout)
            for destination in destinations
        ]
        self._senders = [
            AlertSender(
                config, destination, log, lambda: self._check_results, self._stop_event, intervals
            )
            for destination, log in zip(destinations, self._delivery_logs, strict=True)
        ]

    def run(self) -> None:
        """Block until `stop` is called and the deliveries in flight are complete and recorded."""
        tasks = [sender.run for sender in self._senders]
        if self._settings.health:
            tasks.append(self._monitor_health)
        renewal_interval = self._intervals.lease_timeout / _RENEWALS_PER_LEASE
        with ThreadPoolExecutor(len(tasks)) as executor:
            running = {executor.submit(task) for task in tasks}
            try:
                while running:
                    finished, running = wait(running, renewal_interval, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    # A sender that is blocked in a slow delivery cannot renew its own lease.
                    for delivery_log in self._delivery_logs:
                        delivery_log.renew_lease()
            finally:
                self.stop()

    def stop(self) -> None:
        """Make `run` return."""
        self._stop_event.set()

    def _monitor_health(self) -> None:
        monitor = HealthMonitor(self._settings, time.time())
        interval = min(self._intervals.health_check, self._settings.silent_after / 2)
        while not self._stop_event.is_set():
            try:
                status = self._read_status()
            except (RedisError, ProbbotError):
                status = None
            self._check_results = monitor.run_checks(status, time.time())
            self._stop_event.wait(interval)
