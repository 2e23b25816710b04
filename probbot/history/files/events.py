"""Reads events in time order."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa

from probbot.events.dictionary import DICTIONARY_TYPE, cast_label_columns
from probbot.events.validation import ValidationResult, check_events
from probbot.history.cells.header import FEATURE_PREFIX
from probbot.history.files.row_reader import RowReader
from probbot.history.files.sorting import TimeOrderChecker, rebatch_tables, sort_by_time
from probbot.history.formats.parquet import is_parquet, read_parquet_schema
from probbot.history.formats.sources import find_files
from probbot.history.layouts import EVENT_LAYOUTS, FileLayout
from probbot.history.notices import NoticeHandler
from probbot.history.settings import FileSettings


def read_events(
    kind: str,
    source: str | Path,
    settings: FileSettings | None = None,
    columns: Collection[str] | None = None,
    report: NoticeHandler | None = None,
    latest: int | None = None,
) -> Iterator[pa.Table]:
    """Read valid events from a file, directory or glob, as batches with one schema.

    Events are stably sorted by `ts`. The added column `row` is each event's 0-based index in
    `source`. `columns` limits the optional fields that are read. Bad rows are passed to `report`;
    if it is None, the first one raises `InvalidInput`. An event whose `ts` is after `latest`, in
    Unix microseconds, is a bad row.
    """
    settings = settings or FileSettings()
    layout = EVENT_LAYOUTS[kind]
    paths = _find_event_files(kind, source)
    selected_fields = None if columns is None else {*columns, *layout.required}
    tables = RowReader(layout, settings, selected_fields, report).read(
        paths, lambda _, table: check_events(kind, table, latest)
    )
    # With bad_rows = "stop", every row must be validated before the first event is returned.
    if settings.bad_rows == "skip" and _is_sorted_parquet(layout, paths, settings):
        return map(_nest_features, rebatch_tables(cast_label_columns(DICTIONARY_TYPE, tables)))
    return map(_nest_features, sort_by_time(cast_label_columns(pa.string(), tables)))


def _find_event_files(kind: str, source: str | Path) -> list[Path]:
    """In a directory, skip paths that start with another kind's name, unless all of them do."""
    paths = find_files(source)
    directory = Path(source).expanduser()
    if not directory.is_dir():
        return paths
    other_kinds = tuple(name for name in EVENT_LAYOUTS if name != kind)
    return [
        path
        for path in paths
        if not str(path.relative_to(directory)).lower().startswith(other_kinds)
    ] or paths


def _is_sorted_parquet(layout: FileLayout, paths: list[Path], settings: FileSettings) -> bool:
    """Return whether `paths` are Parquet files with one schema, in time order.

    The scan reads `price` too, so that a wrong unit raises before any event is returned.
    """
    if not all(map(is_parquet, paths)):
        return False
    schema = read_parquet_schema(paths[0])
    if any(read_parquet_schema(path) != schema for path in paths[1:]):
        return False
    order_checker = TimeOrderChecker()
    reader = RowReader(layout, settings, ("ts", "price"), report=lambda _: None)
    tables = reader.read(paths, lambda _, table: ValidationResult(table, []))
    return all(order_checker.update(table["ts"].drop_null()) for table in tables)


def _nest_features(table: pa.Table) -> pa.Table:
    """Replace the `features.NAME` columns with one struct column, `features`."""
    names = [name for name in table.column_names if name.startswith(FEATURE_PREFIX)]
    if not names:
        return table
    columns = [table[name].chunk(0) for name in names]
    features = pa.StructArray.from_arrays(
        [column.cast(pa.string()) if column.type == pa.null() else column for column in columns],
        [name.removeprefix(FEATURE_PREFIX) for name in names],
    )
    return table.drop_columns(names).append_column("features", features)
