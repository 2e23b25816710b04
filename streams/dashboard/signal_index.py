"""An in-memory index of the newest signals and their withdrawals."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from streams.dashboard.queries import SignalSearchQuery
from streams.signal import Signal


class SignalIndex:
    """Holds the last `capacity` distinct signals and withdrawals. It is thread-safe.

    The API calls a signal that has not been withdrawn "standing".
    """

    def __init__(self, capacity: int) -> None:
        self.problem: str | None = None
        """The reason why the index is not up to date, or None if it is."""
        self._capacity = capacity
        self._records: OrderedDict[str, Signal] = OrderedDict()
        self._withdrawn_at: dict[str | None, datetime] = {}
        self._lock = threading.Lock()

    def add(self, records: Iterable[Signal]) -> None:
        """Insert signals and withdrawals. A withdrawal may precede its signal."""
        for record in records:
            with self._lock:
                self._records.setdefault(record.id, record)
                if record.status == "withdrawn":
                    self._withdrawn_at[record.withdraws] = record.ts
                if len(self._records) > self._capacity:
                    _, evicted = self._records.popitem(last=False)
                    # Evict a signal with its withdrawal, or it would appear to be open again.
                    self._withdrawn_at.pop(evicted.withdraws, None)
                    self._records.pop(evicted.withdraws or "", None)

    def get_signal(self, signal_id: str) -> dict[str, Any] | None:
        """Return the API row for `signal_id`, or None if it is unknown or is a withdrawal's id."""
        with self._lock:
            signal = self._records.get(signal_id)
            withdrawn_at = self._withdrawn_at.get(signal_id)
        return _build_row(signal, withdrawn_at) if signal and signal.status == "open" else None

    def search_signals(self, query: SignalSearchQuery) -> dict[str, Any]:
        """Return one page of matches, newest first, and the count for each value of `show`."""
        with self._lock:
            records = reversed(self._records.values())
            signals = [record for record in records if record.status == "open"]
            withdrawn_at = self._withdrawn_at.copy()
        open_signals = [signal for signal in signals if signal.id not in withdrawn_at]
        groups = {
            "all": signals,
            "standing": open_signals,
            "tradeable": [signal for signal in open_signals if signal.tradeable],
            "withdrawn": [signal for signal in signals if signal.id in withdrawn_at],
        }
        matches = groups[query.show]
        if terms := query.terms:
            matches = [signal for signal in matches if _has_all_terms(signal, terms)]
        page = matches[query.offset : query.offset + query.limit]
        return {
            "total": len(matches),
            "rows": [_build_row(signal, withdrawn_at.get(signal.id)) for signal in page],
            "counts": {name: len(group) for name, group in groups.items()},
            "problem": self.problem,
        }


def _has_all_terms(signal: Signal, terms: set[str]) -> bool:
    fields = (signal.market, signal.title, signal.venue, signal.category, signal.bucket)
    text = " ".join(filter(None, fields)).lower()
    return all(term in text for term in terms)


def _build_row(signal: Signal, withdrawn_at: datetime | None) -> dict[str, Any]:
    fields = signal.model_dump(exclude={"status", "withdraws"})
    return fields | {"standing": withdrawn_at is None, "withdrawn_at": withdrawn_at}
