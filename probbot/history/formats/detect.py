"""Selects the reader for a file from its content and extension."""

from collections.abc import Iterator
from pathlib import Path

from probbot.errors import InvalidInput
from probbot.history.formats.chunk import Chunk, HeaderMatcher
from probbot.history.formats.delimited import read_delimited
from probbot.history.formats.parquet import is_parquet, read_parquet
from probbot.history.formats.sources import JSON_SUFFIXES, get_format_suffix, open_text

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_chunks(path: Path, matcher: HeaderMatcher, encoding: str) -> Iterator[Chunk]:
    """Read a file in any supported format. A file with only a header yields one empty chunk."""
    suffix = get_format_suffix(path)
    if is_parquet(path) or suffix in (".parquet", ".pq"):
        return read_parquet(path, matcher)
    if suffix in _WORKBOOK_SUFFIXES:
        raise InvalidInput(f"{path}: workbooks are not supported; save the sheet as CSV")
    with open_text(path, encoding) as stream:
        prefix = stream.read(1 << 16).lstrip()
    if not prefix:
        raise InvalidInput(f"{path}: is empty")
    if prefix.startswith("{") or suffix in JSON_SUFFIXES:
        # Imported lazily: DuckDB is slow to import, and only JSON needs it here.
        from probbot.history.formats.json_lines import read_json

        return read_json(path, matcher, encoding)
    return read_delimited(path, matcher, encoding)
