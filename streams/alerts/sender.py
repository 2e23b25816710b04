"""The delivery loop of one destination."""

import logging
import time
from collections.abc import Callable
from threading import Event

from probbot.errors import ProbbotError
from streams.alerts.delivery_log import DeliveryLog, DeliveryRecord
from streams.alerts.destinations import DeliveryError, Destination, MessageRejectedError
from streams.alerts.health import CheckResult, get_next_health_delivery
from streams.alerts.intervals import Intervals
from streams.alerts.outbox import MAX_CLOCK_SKEW, Delivery, Outbox
from streams.config import Config
from streams.kafka.reader import Record, TopicReader
from streams.subscriber import decode_signals

_log = logging.getLogger(__name__)


class AlertSender:
    """Sends alerts to one destination from its own topic reader, so that it delays no other.

    A failed delivery is not retried in place. During the backoff the loop keeps reading the topic
    and renewing the lease, and then selects the next message again, because the failed signal may
    have been withdrawn or become stale.
    """

    def __init__(
        self,
        config: Config,
        destination: Destination,
        delivery_log: DeliveryLog,
        get_check_results: Callable[[], list[CheckResult]],
        stop_event: Event,
        intervals: Intervals,
    ) -> None:
        self._config = config
        self._destination = destination
        self._delivery_log = delivery_log
        self._get_check_results = get_check_results
        self._stop_event = stop_event
        self._intervals = intervals
        self._backoff = 0.0
        self._retry_at = 0.0

    def run(self) -> None:
        """Deliver alerts until `stop_event` is set. Outages do not end the loop."""
        if not self._delivery_log.acquire_lease():
            _log.info("%s: on standby, as another process holds the lease", self._destination.label)
        try:
            while not self._stop_event.is_set():
                if self._delivery_log.acquire_lease():
                    self._send_while_leased(self._delivery_log.lease_generation)
                else:
                    self._stop_event.wait(self._intervals.lease_retry)
        finally:
            self._delivery_log.release_lease()

    def _send_while_leased(self, lease_generation: int) -> None:
        outbox = Outbox(
            self._config.alerts, self._delivery_log.records, self._destination.is_rate_limited
        )
        reader = None
        last_expiry = 0.0
        try:
            while self._can_send(lease_generation):
                self._send_health_alert()
                if time.time() - last_expiry > self._intervals.expiry:
                    last_expiry = time.time()
                    self._delivery_log.write(dict.fromkeys(outbox.expire_signals(last_expiry)))
                try:
                    reader = reader or self._open_reader()
                    _enqueue_records(reader.poll(), outbox)
                    if self._has_backoff_elapsed() and outbox.get_next_delivery(time.time()):
                        # Read to the end first: any unread record may withdraw a pending signal.
                        for records in reader.read_batches(until_idle=True):
                            _enqueue_records(records, outbox)
                        self._send_signals(outbox, lease_generation)
                except ProbbotError as error:
                    _log.warning("%s", error)
                    self._stop_event.wait(self._intervals.kafka_retry)
        finally:
            if reader:
                reader.close()

    def _open_reader(self) -> TopicReader:
        """Start early enough to read every fresh signal and the withdrawal of every open one."""
        records = self._delivery_log.records.values()
        earliest = min([time.time(), *(record.recorded_at for record in records if record.is_open)])
        start_time = earliest - self._config.alerts.max_age - MAX_CLOCK_SKEW
        return TopicReader(self._config, "signals", since=start_time)

    def _can_send(self, lease_generation: int) -> bool:
        """Renew the lease; return whether it is still `lease_generation` and no stop is pending."""
        return (
            not self._stop_event.is_set()
            and self._delivery_log.acquire_lease()
            and self._delivery_log.lease_generation == lease_generation
        )

    def _has_backoff_elapsed(self) -> bool:
        return time.monotonic() >= self._retry_at

    def _send_health_alert(self) -> None:
        results = self._get_check_results()
        delivery = get_next_health_delivery(results, self._delivery_log.records, time.time())
        if delivery and self._has_backoff_elapsed():
            self._attempt_delivery(delivery)

    def _send_signals(self, outbox: Outbox, lease_generation: int) -> None:
        deadline = time.monotonic() + self._intervals.withdrawal_check
        while self._can_send(lease_generation):
            delivery = outbox.get_next_delivery(time.time())
            if delivery is None or not self._attempt_delivery(delivery):
                return
            outbox.mark_complete(delivery, time.time())
            if time.monotonic() > deadline:
                return

    def _attempt_delivery(self, delivery: Delivery) -> bool:
        """Send the message, then write its records. Return False if it must be retried.

        In this order, a crash between the two steps repeats an alert and never loses one.
        """
        label = self._destination.label
        message, records = delivery
        if message is None:
            _log.info("%s: skipped %d signals above alerts.max_total_stake", label, len(records))
        else:
            try:
                self._destination.send(message)
                _log.info("%s: sent %s", label, message.title)
            except MessageRejectedError as error:
                _log.warning("%s rejected %s (%s); not retrying", label, message.title, error)
                if message.type == "signal":
                    records = dict.fromkeys(records, DeliveryRecord(time.time(), is_open=False))
            except DeliveryError as error:
                self._increase_backoff()
                _log.warning("%s failed (%s); retrying in %g s", label, error, self._backoff)
                return False
            self._backoff = 0
        self._delivery_log.write(records)
        return True

    def _increase_backoff(self) -> None:
        backoff = 2 * self._backoff or self._intervals.initial_backoff
        self._backoff = min(backoff, self._intervals.max_backoff)
        self._retry_at = time.monotonic() + self._backoff


def _enqueue_records(records: list[Record], outbox: Outbox) -> None:
    now = time.time()
    for _, signal in decode_signals(records):
        outbox.add(signal, now)
