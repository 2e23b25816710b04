"""Helpers that write a small input file and read its events."""

import pyarrow as pa

from probbot.history.files import read_events
from probbot.history.settings import FileSettings

NOON = "2024-01-15T12:00:00Z"


def write_file(directory, text, name="t.csv"):
    """Write `text` without translating line endings, and return the path."""
    path = directory / name
    path.write_bytes(text.encode())
    return path


def read_columns(source, kind="trades", report=None, **settings):
    """Return the events of `source` as a dict of lists."""
    tables = read_events(kind, source, FileSettings(**settings), report=report)
    return pa.concat_tables(tables).to_pydict()
