"""Reads binary outcomes, the input of `probbot estimate --from`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.dictionary import cast_label_columns
from probbot.events.validation import ValidationResult
from probbot.history.arrays import to_mask
from probbot.history.files.row_reader import RowReader
from probbot.history.formats.chunk import Chunk
from probbot.history.formats.sources import find_files
from probbot.history.layouts import OUTCOME_LAYOUT
from probbot.history.notices import NoticeHandler
from probbot.history.settings import FileSettings


def read_outcomes(
    source: str | Path, settings: FileSettings | None = None, report: NoticeHandler | None = None
) -> Iterator[pa.Table]:
    """Yield batches with a boolean column `won`, and all other columns under lower-case names.

    `ts` is read as a timestamp and `price` as a probability. Void outcomes are dropped.
    """
    reader = RowReader(OUTCOME_LAYOUT, settings or FileSettings(), None, report)
    for table in cast_label_columns(
        pa.string(), reader.read(find_files(source), _validate_outcomes)
    ):
        yield table.drop_columns("row")


def _validate_outcomes(chunk: Chunk, table: pa.Table) -> ValidationResult:
    results = table["won"].combine_chunks()
    is_yes, is_no, is_void = (to_mask(pc.equal(results, value)) for value in ("yes", "no", "void"))
    column_name = chunk.source_names["won"]
    rejected = [
        (index, f"{column_name!r} must be yes or no: got {results[index].as_py()!r:.60}")
        for index in np.flatnonzero(~(is_yes | is_no | is_void)).tolist()
    ]
    table = table.set_column(table.column_names.index("won"), "won", pa.array(is_yes))
    keep = is_yes | is_no
    return ValidationResult(table if keep.all() else table.filter(keep), rejected)
