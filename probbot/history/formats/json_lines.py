"""Reads JSON Lines, or a JSON array of objects, as string cells.

DuckDB does the parsing because it preserves the digits of a long numeric id, which Arrow rounds.
"""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.arrays import to_mask, trim_to_null
from probbot.history.formats.chunk import Chunk, HeaderMatcher
from probbot.history.formats.sources import BLOCK_SIZE, open_text, read_lines

_MAX_ARRAY_CHARACTERS = 100_000_000
_MAX_KEYS = 1000


def read_json(path: Path, matcher: HeaderMatcher, encoding: str) -> Iterator[Chunk]:
    """Yield one row for each non-empty line, or for each item of a top-level array."""
    with open_text(path, encoding) as stream, duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        parser = _RecordParser(db, path, matcher)
        block = stream.read(BLOCK_SIZE)
        if block.lstrip().startswith("["):
            items = parser.split_array(block + stream.read(_MAX_ARRAY_CHARACTERS))
            yield parser.parse_records(items, 1, "item")
            return
        if block.lstrip().startswith("{\n"):
            raise InvalidInput(
                f"{path}: is one multi-line JSON object; write one object per line, or convert"
                " a Kalshi API response with `probbot import kalshi`"
            )
        block += read_lines(stream, path, 0)
        first_line_number = 1
        while block:
            lines = pc.split_pattern(pa.array([block]), "\n").flatten()
            yield parser.parse_records(trim_to_null(lines), first_line_number, "line")
            first_line_number += len(lines) - 1
            block = read_lines(stream, path, BLOCK_SIZE)


class _RecordParser:
    """Converts the JSON records of one file to chunks."""

    def __init__(self, db: duckdb.DuckDBPyConnection, path: Path, matcher: HeaderMatcher) -> None:
        self._db = db
        self._path = path
        self._matcher = matcher
        self._pointers: dict[str, str] = {}
        """The JSON Pointer of each key seen so far, since a later chunk may lack some keys."""

    def split_array(self, text: str) -> pa.Array:
        """Return the JSON text of each item of the array `text`."""
        if len(text) > _MAX_ARRAY_CHARACTERS:
            raise InvalidInput(
                f"{self._path}: a JSON array is limited to 100 MB; write one object per line"
            )
        try:
            items = self._db.sql("SELECT unnest(json_extract_string(?, '$[*]'))", params=[text])
            return items.to_arrow_table().column(0).combine_chunks()
        except duckdb.Error:
            raise InvalidInput(f"{self._path}: starts with '[', but is not valid JSON") from None

    def parse_records(self, records: pa.Array, first_number: int, record_label: str) -> Chunk:
        """Parse the non-null `records`, which are numbered from `first_number`."""
        db, path = self._db, self._path
        record_numbers = np.flatnonzero(to_mask(pc.is_valid(records))) + first_number
        db.register("lines", pa.table({"line": pc.utf8_rtrim(records.drop_null(), ",")}))
        objects = db.sql(
            "SELECT CASE WHEN starts_with(line, '{') AND json_valid(line) THEN line END AS line"
            " FROM lines"
        ).to_arrow_table()
        bad_rows = np.flatnonzero(to_mask(pc.is_null(objects["line"].combine_chunks()))).tolist()
        if bad_rows and len(bad_rows) == len(objects):
            raise InvalidInput(
                f"{path}, {record_label} {record_numbers[0]}: is not a JSON object;"
                " write one object per line"
            )
        db.register("objects", objects)
        self._update_pointers()
        header = list(self._pointers)
        column_indices = self._matcher.match_columns(header, path)
        source_names = {name: header[index] for name, index in column_indices.items()}
        pointers = [self._pointers[key] for key in source_names.values()]
        extracted = db.sql("SELECT json_extract_string(line, ?) FROM objects", params=[pointers])
        value_lists = extracted.to_arrow_table().column(0).combine_chunks()
        columns = {
            name: trim_to_null(pc.list_element(value_lists, index))
            for index, name in enumerate(source_names)
        }
        errors = dict.fromkeys(bad_rows, "it is not a JSON object")
        return Chunk(path, columns, source_names, record_numbers, record_label, errors=errors)

    def _update_pointers(self) -> None:
        """Add the keys of the `objects` table, with `features` flattened to `features.NAME`."""
        self._pointers |= {key: f"/{_escape_key(key)}" for key in self._list_keys("$")}
        if self._pointers.pop("features", None):
            self._pointers |= {
                f"features.{key}": f"/features/{_escape_key(key)}"
                for key in self._list_keys("$.features")
            }

    def _list_keys(self, json_path: str) -> list[str]:
        query = "SELECT DISTINCT unnest(json_keys(line, ?)) FROM objects ORDER BY 1 LIMIT ?"
        keys = [key for (key,) in self._db.execute(query, [json_path, _MAX_KEYS + 1]).fetchall()]
        if len(keys) > _MAX_KEYS:
            raise InvalidInput(f"{self._path}: has over {_MAX_KEYS} keys; write one object per row")
        return keys


def _escape_key(key: str) -> str:
    """Escape `key` for a JSON Pointer (RFC 6901, section 3)."""
    return key.replace("~", "~0").replace("/", "~1")
