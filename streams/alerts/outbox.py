"""Filtering, deduplication, the stake cap and the rate limit for one destination. No I/O."""

from collections import deque
from collections.abc import Mapping
from itertools import chain, islice
from typing import NamedTuple

from streams.alerts.delivery_log import DeliveryRecord
from streams.alerts.messages import Message, build_digest_message, build_signal_message
from streams.config.alerts import AlertSettings
from streams.signal import Signal

MAX_CLOCK_SKEW = 300
"""Seconds by which a signal's `ts` may be ahead of this machine's clock."""
_MAX_DIGEST_LINES = 12  # Fits in 2,000 characters, which is Discord's limit.
_STAKE_TOLERANCE = 1e-9  # Absorbs rounding error in a sum of stakes.


class Delivery(NamedTuple):
    """A message, and the records to write to the delivery log once it has been sent."""

    message: Message | None
    """None if the signals are skipped because they would exceed `alerts.max_total_stake`."""
    records: dict[str, DeliveryRecord]


class Outbox:
    """The signals and withdrawals that are pending for one destination.

    Only `records`, a live view of the delivery log, is persistent. After a restart the rest is
    rebuilt from the topic.
    """

    def __init__(
        self, settings: AlertSettings, records: Mapping[str, DeliveryRecord], is_rate_limited: bool
    ) -> None:
        self._settings = settings
        self._records = records
        self._is_rate_limited = is_rate_limited
        # These three are keyed like `records`; a withdrawal has the key of the signal that it ends.
        self._pending_signals: dict[str, Signal] = {}
        self._pending_withdrawals: dict[str, Signal] = {}
        self._withdrawn_at: dict[str, float] = {}
        self._send_times: deque[float] = deque(maxlen=settings.max_messages)

    def add(self, signal: Signal, now: float) -> None:
        """Enqueue a signal or a withdrawal, unless it is a duplicate or is filtered out."""
        if signal.status == "open":
            key = _build_record_key(signal.id)
            is_known = key in self._records or key in self._withdrawn_at
            if not is_known and self._is_fresh(signal, now) and self._matches_filters(signal):
                self._pending_signals[key] = signal
        elif signal.withdraws:
            key = _build_record_key(signal.withdraws)
            if self._pending_signals.pop(key, None) or self._is_fresh(signal, now):
                self._withdrawn_at[key] = now
            if key in self._records and self._records[key].is_open:
                self._pending_withdrawals[key] = signal

    def get_next_delivery(self, now: float) -> Delivery | None:
        """Return the delivery that is due. Withdrawals come first, as they release stake."""
        self._drop_leading_stale_signals(now)
        pending_count = len(self._pending_signals) + len(self._pending_withdrawals)
        if pending_count == 0:
            return None
        if self._is_rate_limited:
            sent_count = sum(now - sent_at < self._settings.window for sent_at in self._send_times)
            remaining_quota = self._settings.max_messages - sent_count
            if remaining_quota == 0:
                return None
            if pending_count > remaining_quota:
                return self._build_digest(now)
        key, signal = next(chain(self._pending_withdrawals.items(), self._pending_signals.items()))
        if signal.status == "withdrawn":
            return Delivery(build_signal_message(signal), {key: DeliveryRecord(now, is_open=False)})
        stake = signal.stake or 0
        if stake and stake > self._compute_available_stake():
            return Delivery(None, {key: DeliveryRecord(now, is_open=False)})
        record = DeliveryRecord(now, is_open=True, stake=stake)
        return Delivery(build_signal_message(signal), {key: record})

    def mark_complete(self, delivery: Delivery, now: float) -> None:
        """Dequeue the signals of `delivery`, and count its message against the rate limit."""
        for key in delivery.records:
            self._pending_signals.pop(key, None)
            self._pending_withdrawals.pop(key, None)
        if delivery.message:
            self._send_times.append(now)

    def expire_signals(self, now: float) -> list[str]:
        """Drop state about signals too old to be sent, and return the keys of expired records."""
        retention = self._settings.max_age + MAX_CLOCK_SKEW
        self._withdrawn_at = {
            key: withdrawn_at
            for key, withdrawn_at in self._withdrawn_at.items()
            if now - withdrawn_at <= retention
        }
        self._pending_signals = self._select_fresh_signals(now)
        open_retention = self._settings.forget_after
        return [
            key
            for key, record in self._records.items()
            if now - record.recorded_at > (open_retention if record.is_open else retention)
        ]

    def _drop_leading_stale_signals(self, now: float) -> None:
        while self._pending_signals:
            key, signal = next(iter(self._pending_signals.items()))
            if self._is_fresh(signal, now):
                return
            del self._pending_signals[key]

    def _select_fresh_signals(self, now: float) -> dict[str, Signal]:
        pending = self._pending_signals.items()
        return {key: signal for key, signal in pending if self._is_fresh(signal, now)}

    def _build_digest(self, now: float) -> Delivery:
        """List withdrawals, then the largest stakes that fit under the cap.

        Signals that are not listed are counted and dequeued. Withdrawals that are not listed stay
        pending.
        """
        signals = self._select_fresh_signals(now)
        max_withdrawals = max(_MAX_DIGEST_LINES // 2, _MAX_DIGEST_LINES - len(signals))
        withdrawals = dict(islice(self._pending_withdrawals.items(), max_withdrawals))
        released = sum(self._records[key].stake for key in withdrawals if key in self._records)
        available_stake = self._compute_available_stake() + released
        closed_record = DeliveryRecord(now, is_open=False)
        records = dict.fromkeys(chain(withdrawals, self._pending_signals), closed_record)
        listed = list(withdrawals.values())
        by_priority = sorted(signals.items(), key=lambda item: _get_priority(item[1]), reverse=True)
        for key, signal in by_priority:
            stake = signal.stake or 0
            if len(listed) < _MAX_DIGEST_LINES and (not stake or stake <= available_stake):
                available_stake -= stake
                listed.append(signal)
                records[key] = DeliveryRecord(now, is_open=True, stake=stake)
        omitted_count = len(signals) + len(withdrawals) - len(listed)
        return Delivery(build_digest_message(listed, omitted_count) if listed else None, records)

    def _compute_available_stake(self) -> float:
        total_stake = sum(record.stake for record in self._records.values())
        return self._settings.max_total_stake - total_stake + _STAKE_TOLERANCE

    def _is_fresh(self, signal: Signal, now: float) -> bool:
        return -MAX_CLOCK_SKEW <= now - signal.ts.timestamp() <= self._settings.max_age

    def _matches_filters(self, signal: Signal) -> bool:
        settings = self._settings
        return (
            (bool(signal.tradeable) or not settings.only_tradeable)
            and (not settings.min_edge or (signal.edge or 0) >= settings.min_edge)
            and _is_allowed(signal.venue, settings.venues)
            and _is_allowed(signal.category, settings.categories)
        )


def _build_record_key(signal_id: str) -> str:
    return f"signal:{signal_id}"


def _get_priority(signal: Signal) -> tuple[float, float]:
    return signal.stake or 0, signal.edge or 0


def _is_allowed(value: str | None, allowlist: tuple[str, ...]) -> bool:
    """Match case-insensitively. An empty `allowlist` allows every value."""
    return not allowlist or (value or "").casefold() in map(str.casefold, allowlist)
