"""The pipeline for each chunk of a file: parse, convert, validate, report bad rows."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pyarrow as pa

from probbot.events.validation import ValidationResult
from probbot.history.cells.convert import ChunkConverter
from probbot.history.cells.header import LayoutMatcher
from probbot.history.files.bad_rows import BadRowReporter, drop_rows
from probbot.history.formats.chunk import Chunk
from probbot.history.formats.detect import read_chunks
from probbot.history.formats.sources import translate_read_errors
from probbot.history.layouts import FileLayout
from probbot.history.notices import NoteReporter, NoticeHandler
from probbot.history.settings import FileSettings

Validator = Callable[[Chunk, pa.Table], ValidationResult]


class RowReader:
    """Reads the valid rows of files that share one layout, in file order."""

    def __init__(
        self,
        layout: FileLayout,
        settings: FileSettings,
        selected_fields: Collection[str] | None,
        report: NoticeHandler | None,
    ) -> None:
        self._layout = layout
        self._settings = settings
        self._report_bad_row = report if settings.bad_rows == "skip" else None
        self._notes = NoteReporter(report)
        self._matcher = LayoutMatcher(layout, settings, selected_fields, self._notes)
        self._is_numeric_by_column: dict[str, bool] = {}

    def read(self, paths: list[Path], validate: Validator) -> Iterator[pa.Table]:
        """Yield the rows that pass `validate`. Column `row` is the index among all input rows."""
        row_offset = 0
        for path in paths:
            converter = ChunkConverter(
                self._layout, self._settings, self._notes, self._is_numeric_by_column
            )
            bad_row_reporter = BadRowReporter(self._report_bad_row)
            for chunk in read_chunks(path, self._matcher, self._settings.encoding):
                with translate_read_errors(path):
                    columns = converter.convert_chunk(chunk)
                columns["row"] = pa.arange(row_offset, row_offset + len(chunk))
                table = drop_rows(pa.table(columns), chunk.errors)
                validated = validate(chunk, table)
                source_indices = table["row"].to_numpy()
                chunk.errors |= {
                    int(source_indices[index]) - row_offset: reason
                    for index, reason in validated.rejected
                }
                bad_row_reporter.report_errors(chunk)
                row_offset += len(chunk)
                yield validated.events
