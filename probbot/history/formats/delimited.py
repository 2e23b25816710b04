"""Reads CSV and other delimited text as string cells, with each row's line number."""

import csv
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from probbot.errors import InvalidInput
from probbot.history.arrays import Mask, to_mask, trim_to_null
from probbot.history.formats.chunk import Chunk, HeaderMatcher
from probbot.history.formats.sources import BLOCK_SIZE, open_text, read_lines

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_MAX_LINES_PER_CELL = 1000
_TOTALS_LABELS = ("total", "totals", "sum")


def read_delimited(path: Path, matcher: HeaderMatcher, encoding: str) -> Iterator[Chunk]:
    """Yield the rows below the header, skipping empty ones."""
    with open_text(path, encoding) as stream:
        first_lines = [read_lines(stream, path, 0) for _ in range(_HEADER_SEARCH_LINES)]
        header_index, delimiter, header = _find_header(first_lines, matcher)
        column_indices = matcher.match_columns(header, path)
        data_lines = first_lines[header_index + 1 :]
        block = "".join(data_lines) + _read_block(stream, path, data_lines) or "\n"
        first_line_number = header_index + 2
        while block:
            columns, line_counts, errors = _parse_block(block, delimiter, len(header))
            line_numbers = first_line_number + np.cumsum(line_counts) - line_counts
            _check_quotes_closed(columns, line_counts, delimiter, path, line_numbers)
            next_block = _read_block(stream, path, [])
            if not next_block:
                errors |= _find_totals_row(columns)
            keep = _mask_nonempty_rows(columns)
            keep[list(errors)] = True
            chunk_indices = np.cumsum(keep) - 1
            yield Chunk(
                path,
                {name: columns[index].filter(keep) for name, index in column_indices.items()},
                {name: header[index] for name, index in column_indices.items()},
                line_numbers[keep],
                delimiter=delimiter,
                errors={int(chunk_indices[row]): reason for row, reason in errors.items()},
            )
            first_line_number += block.count("\n")
            block = next_block


def _find_header(lines: list[str], matcher: HeaderMatcher) -> tuple[int, str, list[str]]:
    """Return the index, delimiter and cells of the first line with the most required columns.

    If no line has any, choose the one with the most cells, so that the error can list them.
    """
    candidates = [
        (index, delimiter, _split_record(line, delimiter))
        for index, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]

    def rank_candidate(candidate: tuple[int, str, list[str]]) -> tuple[int, ...]:
        index, _, cells = candidate
        if required_count := matcher.count_required(cells):
            return required_count, -index, len(cells)
        return 0, sum(map(bool, cells)), -index

    return max(candidates, key=rank_candidate)


def _split_record(record: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([record], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [record]
    return [cell.strip() for cell in cells]


def _read_block(stream: IO[str], path: Path, preceding_lines: list[str]) -> str:
    """Read about `BLOCK_SIZE` characters, ending at a line end outside any quoted cell.

    `preceding_lines` belong to the same block and may have opened a quote.
    """
    parts = [read_lines(stream, path, BLOCK_SIZE)]
    quote_count = sum(part.count('"') for part in preceding_lines + parts)
    while quote_count % 2 and len(parts) < _MAX_LINES_PER_CELL:
        parts.append(read_lines(stream, path, 0))
        quote_count += parts[-1].count('"')
    return "".join(parts)


def _parse_block(
    block: str, delimiter: str, column_count: int
) -> tuple[list[pa.Array], np.ndarray, dict[int, str]]:
    """Return the trimmed columns, the number of lines in each row, and the errors by row index."""
    columns, ragged_rows = _read_csv(block, delimiter, column_count)
    line_counts = np.ones(len(columns[0]) + len(ragged_rows), np.int64)
    regular_indices = np.delete(np.arange(len(line_counts)), list(ragged_rows))
    if block.count("\n") + (not block.endswith("\n")) > len(line_counts):
        newline_counts = sum(pc.count_substring(cells, "\n").to_numpy() for cells in columns)
        line_counts[regular_indices] += newline_counts
        line_counts[list(ragged_rows)] += [text.count("\n") for text in ragged_rows.values()] or 0
    errors: dict[int, str] = {}
    if ragged_rows:
        padded_rows = []
        for row_index, text in ragged_rows.items():
            cells = _split_record(text, delimiter)
            # A blank line, or surplus cells that are all empty, is not an error.
            if any(cells) and (len(cells) < column_count or any(cells[column_count:])):
                errors[row_index] = f"the row has {len(cells)} cells; expected {column_count}"
                cells = []
            padded_rows.append((cells + [""] * column_count)[:column_count])
        file_order = np.argsort(np.concatenate([regular_indices, list(ragged_rows)]))
        columns = [
            pa.concat_arrays([cells, pa.array(padded_cells)]).take(file_order)
            for cells, padded_cells in zip(columns, zip(*padded_rows, strict=True), strict=True)
        ]
    if f'{delimiter} "' in block:
        # Arrow does not recognize an opening quote after a space.
        columns = [pc.replace_substring_regex(cells, '^ +"(.*)" *$', r"\1") for cells in columns]
    return [trim_to_null(cells) for cells in columns], line_counts, errors


def _read_csv(
    block: str, delimiter: str, column_count: int
) -> tuple[list[pa.Array], dict[int, str]]:
    """Return the columns of the rows with `column_count` cells, and other rows' text by index."""
    ragged_rows: dict[int, str] = {}

    def record_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_rows[row.number - 1] = row.text
        return "skip"

    names = [str(index) for index in range(column_count)]
    data = block.encode()
    # Arrow sets `InvalidRow.number` only with use_threads=False.
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=record_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return [column.combine_chunks() for column in table.columns], ragged_rows


def _find_totals_row(columns: list[pa.Array]) -> dict[int, str]:
    """Return an error for a final "Total" row, in which a sum of 1 would be read as a win."""
    labelled_rows = np.flatnonzero(to_mask(pc.is_valid(columns[0])))
    if len(labelled_rows) and columns[0][labelled_rows[-1]].as_py().lower() in _TOTALS_LABELS:
        return {int(labelled_rows[-1]): "it is a row of totals"}
    return {}


def _check_quotes_closed(
    columns: list[pa.Array],
    line_counts: np.ndarray,
    delimiter: str,
    path: Path,
    line_numbers: np.ndarray,
) -> None:
    """Raise if an unclosed quote has merged the following rows into one cell or one bad row."""
    if line_counts.max(initial=1) == 1:
        return
    separator = re.escape(delimiter)
    cell = f"[^\\n{separator}]*"
    embedded_row = f"\\n({cell}{separator}){{{min(len(columns) - 1, 1000)}}}{cell}(\\n|$)"
    is_merged = ~_mask_nonempty_rows(columns) & (line_counts > 2)
    for cells in columns:
        is_merged |= to_mask(pc.match_substring_regex(cells, embedded_row))
    if is_merged.any():
        raise InvalidInput(
            f"{path}, line {line_numbers[is_merged.argmax()]}: a quote is not closed and spans"
            " the following rows; close it or remove it"
        )


def _mask_nonempty_rows(columns: list[pa.Array]) -> Mask:
    return reduce(np.logical_or, (to_mask(pc.is_valid(cells)) for cells in columns))
