"""A state part that keeps rows in time order."""

from typing import Any

import numpy as np

from probbot.runtime.rows import Rows, concatenate_rows, take_rows
from probbot.runtime.state import Change


class SortedQueue:
    """Rows ordered by their `ts` column, and by arrival among equal values."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtypes = {"rows": dtype, "operations": np.dtype(np.int64)}
        self._rows = np.zeros(0, dtype)
        self._timestamps = np.zeros(0, np.int64)
        self._journal: list[Rows | int] | None = None
        """Since the last change: rows pushed, and counts popped. None if there was no change yet,
        so that a queue which is never checkpointed keeps no journal."""

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def first_ts(self) -> int | None:
        return int(self._timestamps[0]) if len(self) else None

    def push_rows(self, rows: Rows) -> None:
        if self._journal is not None:
            self._journal.append(rows)
        merged = concatenate_rows([self._rows, rows], self._rows.dtype)
        self._rows = take_rows(merged, np.argsort(merged["ts"], kind="stable"))
        self._timestamps = self._rows["ts"].copy()

    def pop_until(self, ts: int) -> Rows:
        """Remove and return the rows at or before `ts`."""
        return self._pop_rows(int(self._timestamps.searchsorted(ts, "right")))

    @property
    def size_bytes(self) -> int:
        return self._rows.nbytes

    def take_change(self, full: bool) -> Change | None:
        """An operation n >= 0 pushes the next n of `rows`, and -n pops n rows."""
        journal = [self._rows] if full or self._journal is None else self._journal
        self._journal = []
        if not journal:
            return None
        pushed = [entry for entry in journal if not isinstance(entry, int)]
        operations = [-entry if isinstance(entry, int) else len(entry) for entry in journal]
        return {
            "rows": concatenate_rows(pushed, self._rows.dtype),
            "operations": np.array(operations, np.int64),
        }

    def load(self, changes: list[Change]) -> None:
        self._pop_rows(len(self))
        for change in changes:
            rows = change["rows"]
            for count in change["operations"].tolist():
                if count < 0:
                    self._pop_rows(-count)
                else:
                    self.push_rows(rows[:count])
                    rows = rows[count:]
        self._journal = []

    def _pop_rows(self, count: int) -> Rows:
        if count and self._journal is not None:
            self._journal.append(count)
        popped, self._rows = self._rows[:count], self._rows[count:]
        self._timestamps = self._timestamps[count:]
        return popped
