"""Encoding of tables and timestamps as JSON."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc


def encode_json_lines(table: pa.Table) -> list[bytes]:
    """Return one JSON object for each row of `table`, with timestamps in ISO 8601 and UTC."""
    columns = map(_to_json_values, table.columns)
    return encode_columns(dict(zip(table.column_names, columns, strict=True)))


def encode_columns(columns: Mapping[str, Iterable[Any]]) -> list[bytes]:
    """Return one JSON object for each row of `columns`. NaN becomes null."""
    lines = []
    row = dict.fromkeys(columns)
    for values in zip(*columns.values(), strict=True):
        row.update(zip(columns, values, strict=False))
        # orjson's result retains a buffer of several kilobytes, so it is copied.
        lines.append(bytes(memoryview(orjson.dumps(row, default=str))))
    return lines


def format_timestamp(micros: int) -> str | None:
    """Format Unix microseconds as `encode_json_lines` does. 0 means unknown, and gives None.

    >>> format_timestamp(1_700_000_000_000_000)
    '2023-11-14T22:13:20.000000Z'
    """
    return f"{np.datetime64(micros, 'us')}Z" if micros else None


def _to_json_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        # Arrow writes "YYYY-MM-DD hh:mm:ss.ffffff". Append "Z", and replace the space with "T".
        text = column.cast(pa.timestamp("us")).cast(pa.string())
        column = pc.binary_replace_slice(pc.binary_replace_slice(text, 26, 26, "Z"), 10, 11, "T")
    elif pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    values: list[Any] = column.to_pylist()
    return values
