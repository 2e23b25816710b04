"""Sorts rows by time, with an external sort when they do not fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from probbot.errors import ProbbotError
from probbot.history.formats.chunk import BATCH_ROWS

_MAX_BUFFERED_BYTES = 256 << 20


class TimeOrderChecker:
    """Tracks whether timestamps are non-decreasing across a sequence of batches."""

    def __init__(self) -> None:
        self._last_time = np.iinfo(np.int64).min
        self.is_sorted = True

    def update(self, times: pa.ChunkedArray) -> bool:
        """Check the next batch, and return `is_sorted`."""
        if self.is_sorted and len(times):
            values = times.to_numpy().view(np.int64)
            self.is_sorted = bool(
                values[0] >= self._last_time and (values[1:] >= values[:-1]).all()
            )
            self._last_time = values[-1]
        return self.is_sorted


def sort_by_time(
    tables: Iterable[pa.Table], max_buffered_bytes: int = _MAX_BUFFERED_BYTES
) -> Iterator[pa.Table]:
    """Yield the rows ordered by `ts` and then `row`, with the union of all input columns.

    All input is consumed first. Beyond `max_buffered_bytes`, it is spilled to temporary files.
    """
    buffer: list[pa.Table] = []
    buffered_bytes = 0
    order_checker = TimeOrderChecker()
    with tempfile.TemporaryDirectory(prefix="probbot-") as temp_directory:
        spill_paths: list[Path] = []
        for table in tables:
            order_checker.update(table["ts"])
            buffer.append(table)
            buffered_bytes += table.nbytes
            if buffered_bytes > max_buffered_bytes:
                spill_paths.append(Path(temp_directory, f"{len(spill_paths)}.parquet"))
                schema = _spill_table(_concat_tables(buffer), spill_paths[-1])
                # An empty table carries the columns seen so far into the next concatenation.
                buffer, buffered_bytes = [schema.empty_table()], 0
        unspilled = _concat_tables(buffer)
        if not spill_paths:
            yield from rebatch_tables(
                [unspilled if order_checker.is_sorted else unspilled.sort_by("ts")]
            )
            return
        spill_paths.append(Path(temp_directory, "last.parquet"))
        schema = _spill_table(unspilled, spill_paths[-1])
        del buffer, unspilled
        sorted_tables = (
            map(pq.read_table, spill_paths)
            if order_checker.is_sorted
            else _sort_spill_files(spill_paths, Path(temp_directory))
        )
        yield from rebatch_tables(_conform_to_schema(table, schema) for table in sorted_tables)


def rebatch_tables(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yield the same rows in contiguous tables of about `BATCH_ROWS` rows."""
    buffer: list[pa.Table] = []
    row_count = 0
    for table in tables:
        for start in range(0, len(table), BATCH_ROWS):
            buffer.append(table.slice(start, BATCH_ROWS))
            row_count += len(buffer[-1])
            if 4 * row_count >= 3 * BATCH_ROWS:
                yield pa.concat_tables(buffer).combine_chunks()
                buffer, row_count = [], 0
    if buffer:
        yield pa.concat_tables(buffer).combine_chunks()


def _concat_tables(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="default")


def _spill_table(table: pa.Table, path: Path) -> pa.Schema:
    """Write `table` to `path`, and return its schema."""
    try:
        pq.write_table(table, path, row_group_size=BATCH_ROWS, write_statistics=False)
    except OSError as error:
        raise ProbbotError(f"cannot sort in {path.parent}: {error}; set TMPDIR") from None
    return table.schema


def _sort_spill_files(paths: list[Path], temp_directory: Path) -> Iterator[pa.Table]:
    # Imported lazily: DuckDB is slow to import, and most inputs are sorted in memory.
    from probbot.history.database import open_database

    with open_database(temp_directory) as db:
        relation = db.read_parquet([str(path) for path in paths], union_by_name=True)
        for batch in relation.order('ts, "row"').to_arrow_reader(BATCH_ROWS):
            yield pa.Table.from_batches([batch])


def _conform_to_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast `table` to `schema`, filling missing columns with null."""
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names and field.type != pa.null()
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema)
