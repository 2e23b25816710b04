"""Non-fatal diagnostics that a reader sends to its caller."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Notice:
    """A message about skipped bad rows, or a note such as an assumption made in reading a file."""

    text: str
    bad_row_count: int = 0
    """0 for a note."""


NoticeHandler = Callable[[Notice], None]


class NoteReporter:
    """Reports each distinct note once, so that a directory of similar files does not repeat it."""

    def __init__(self, report: NoticeHandler | None) -> None:
        self._report = report
        self._reported: set[str] = set()

    def report_once(self, path: Path, text: str) -> None:
        if self._report and text not in self._reported:
            self._reported.add(text)
            self._report(Notice(f"{path}: {text}"))
