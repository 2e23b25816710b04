"""Reads the selected columns of a Parquet file in batches."""

import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from probbot.events.dictionary import LOW_CARDINALITY_FIELDS, is_supported_dictionary
from probbot.history.formats.chunk import BATCH_ROWS, Chunk, HeaderMatcher
from probbot.history.formats.sources import open_bytes, translate_read_errors

_STRING_LIKE_TYPES = (
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.null(),
)


def is_parquet(path: Path) -> bool:
    """Return whether the file starts with Parquet's magic number, regardless of its extension."""
    with translate_read_errors(path), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def read_parquet_schema(path: Path) -> pa.Schema:
    with translate_read_errors(path):
        return pq.read_schema(path)


def read_parquet(path: Path, matcher: HeaderMatcher) -> Iterator[Chunk]:
    """Yield the file's rows. A struct column is flattened to columns named `STRUCT.FIELD`."""
    with translate_read_errors(path), ExitStack() as stack:
        source = path if is_parquet(path) else _decompress_to_temp_file(path, stack)
        empty_table = pq.read_schema(source).empty_table()
        header = empty_table.flatten().column_names
        column_indices = matcher.match_columns(header, path)
        source_names = {name: header[index] for name, index in column_indices.items()}
        dictionary_columns = [
            source_names[name] for name in LOW_CARDINALITY_FIELDS if name in source_names
        ]
        file = stack.enter_context(
            pq.ParquetFile(
                source, read_dictionary=dictionary_columns, buffer_size=1 << 20, pre_buffer=False
            )
        )
        batches = file.iter_batches(BATCH_ROWS, columns=list(dict.fromkeys(source_names.values())))
        first_row_number = 1
        for batch in _prefetch_batches(batches) if file.metadata.num_rows else [empty_table]:
            table = batch.flatten()
            columns = {
                name: _normalize_column(table[source_name], name)
                for name, source_name in source_names.items()
            }
            row_numbers = np.arange(first_row_number, first_row_number + len(table))
            yield Chunk(path, columns, source_names, row_numbers, "row", is_typed=True)
            first_row_number += len(table)


def _decompress_to_temp_file(path: Path, stack: ExitStack) -> Path:
    """Return a seekable copy of `path`, which is deleted when `stack` closes."""
    temp_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="probbot-"))
    temp_path = Path(temp_directory, "decompressed")
    with open_bytes(path) as source, temp_path.open("wb") as destination:
        shutil.copyfileobj(source, destination)
    return temp_path


def _prefetch_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Decode the next batch in a background thread while the caller processes the current one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = executor.submit(next, batches, None)
            yield pa.Table.from_batches([batch])


def _normalize_column(column: pa.ChunkedArray, field_name: str) -> pa.Array:
    """Return a contiguous array, with text as `string` unless it may stay dictionary-encoded."""
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        if is_supported_dictionary(field_name, cells):
            return cells
        cells = cells.dictionary_decode()
    return cells.cast(pa.string()) if cells.type in _STRING_LIKE_TYPES else cells
