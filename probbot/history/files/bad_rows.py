"""The policy for invalid rows: report and skip them, or reject the file."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from probbot.errors import InvalidInput
from probbot.history.formats.chunk import Chunk
from probbot.history.notices import Notice, NoticeHandler

_MAX_NOTICES_PER_CHUNK = 1000
"""Further bad rows of the chunk are combined into one notice."""


class BadRowReporter:
    """Counts and reports the bad rows of one file. If `report` is None, any bad row raises."""

    def __init__(self, report: NoticeHandler | None) -> None:
        self._report = report
        self._bad_row_count = 0
        self._row_count = 0

    def report_errors(self, chunk: Chunk) -> None:
        """Report `chunk.errors`. Raise `InvalidInput` if over half of the rows so far are bad."""
        self._row_count += len(chunk)
        self._bad_row_count += len(chunk.errors)
        if not chunk.errors:
            return
        errors = sorted(chunk.errors.items())
        messages = [
            f"{chunk.format_location(row_index)}: {reason}"
            for row_index, reason in errors[:_MAX_NOTICES_PER_CHUNK]
        ]
        if 2 * self._bad_row_count > self._row_count:
            raise InvalidInput(
                f"{messages[0]}; the file is rejected because"
                f" {self._bad_row_count:,} of {self._row_count:,} rows are bad"
            )
        if self._report is None:
            raise InvalidInput(messages[0])
        for message in messages:
            self._report(Notice(message, 1))
        if remaining_count := len(errors) - len(messages):
            location = chunk.format_location(errors[-1][0])
            message = f"{location}: the last of {remaining_count:,} more bad rows"
            self._report(Notice(message, remaining_count))


def drop_rows(table: pa.Table, row_indices: Collection[int]) -> pa.Table:
    if not row_indices:
        return table
    keep = np.ones(len(table), bool)
    keep[list(row_indices)] = False
    return table.filter(keep)
