"""Matches the columns in a file's header to the fields of a `FileLayout`."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from probbot.errors import InvalidInput
from probbot.history.cells.names import PRICE_FIELDS, PRICE_UNITS_BY_WORD, normalize_name
from probbot.history.layouts import EVENT_LAYOUTS, OUTCOME_LAYOUT, FileLayout
from probbot.history.notices import NoteReporter
from probbot.history.settings import FileSettings

FEATURE_PREFIX = "features."
TIME_OF_DAY_FIELD = "ts.TIME_OF_DAY"
"""The pseudo-field for a `time` column that accompanies a `date` column."""

_MARKET_LISTING_KEYS = {"opentime", "closetime"}

_HeaderIndex = dict[str, list[int]]
"""The column indices for each normalized column name."""


class _ColumnMapping(NamedTuple):
    """One `--column FIELD=NAME` option."""

    column_name: str
    is_strict: bool
    """If False, a file that lacks `column_name` falls back to the field's aliases."""


class LayoutMatcher:
    """The `HeaderMatcher` for a `FileLayout` and the user's column mappings."""

    def __init__(
        self,
        layout: FileLayout,
        settings: FileSettings,
        selected_fields: Collection[str] | None,
        notes: NoteReporter,
    ) -> None:
        """`selected_fields` limits the fields that are matched; None selects all."""
        self._layout = layout
        self._notes = notes
        self._mappings = _parse_mappings(layout, settings.columns)
        if selected_fields is None:
            selected_fields = (*layout.fields, "features")
        self._fields = [name for name in layout.fields if name in selected_fields]
        self._reads_features = layout.has_features and "features" in selected_fields
        self._feature_names = settings.features

    def count_required(self, header: list[str]) -> int:
        header_index = _index_header(header)
        return sum(bool(self._find_columns(name, header_index)) for name in self._layout.required)

    def match_columns(self, header: list[str], path: Path) -> dict[str, int]:
        header_index = _index_header(header)
        matches = {name: self._find_columns(name, header_index) for name in self._fields}
        if "ts" in matches and matches["ts"] == header_index.get("date") and "time" in header_index:
            matches[TIME_OF_DAY_FIELD] = header_index["time"]
        if self._reads_features:
            matches |= self._find_feature_columns(header, header_index)
        self._check_matches(matches, header, path)
        columns = {name: indices[0] for name, indices in matches.items() if indices}
        self._report_notes(columns, header, header_index, path)
        if not self._layout.keeps_extra_columns:
            return columns
        required_indices = {columns[name] for name in self._layout.required}
        all_columns = {name.lower(): index for index, name in enumerate(header) if name}
        return {
            name: index for name, index in all_columns.items() if index not in required_indices
        } | columns

    def _find_columns(self, field_name: str, header_index: _HeaderIndex) -> list[int]:
        """Return the indices of the columns that have the field's highest-priority alias."""
        aliases = self._layout.get_aliases(field_name)
        if header_index.keys() & _MARKET_LISTING_KEYS:
            aliases = [
                name for name in aliases if name not in self._layout.market_listing_exclusions
            ]
        if field_name in PRICE_FIELDS:
            units = ("dollars", "", *PRICE_UNITS_BY_WORD)
            aliases = [alias + unit for alias in aliases for unit in units]
        if field_name == "ts":
            aliases = [alias + unit for alias in aliases for unit in ("", "utc", "ms")]
        if mapping := self._mappings.get(field_name):
            aliases = [mapping.column_name, *([] if mapping.is_strict else aliases)]
        keys = map(normalize_name, aliases)
        return next((header_index[key] for key in keys if key in header_index), [])

    def _find_feature_columns(
        self, header: list[str], header_index: _HeaderIndex
    ) -> dict[str, list[int]]:
        """Match every `features.NAME` column, and each column in `FileSettings.features`."""
        matches = {
            name: [index] for index, name in enumerate(header) if name.startswith(FEATURE_PREFIX)
        }
        for name in self._feature_names:
            field_name = FEATURE_PREFIX + name
            top_level = header_index.get(normalize_name(name))
            matches[field_name] = top_level or header_index.get(normalize_name(field_name), [])
        return matches

    def _check_matches(self, matches: dict[str, list[int]], header: list[str], path: Path) -> None:
        """Raise if a field matches several columns, or if a non-optional field matches none."""
        for field_name, indices in matches.items():
            if len(indices) > 1:
                raise InvalidInput(
                    f"{path}: has {len(indices)} columns called {header[indices[0]]!r}"
                )
            if not indices and (error := self._format_missing_error(field_name)):
                names = ", ".join(repr(name[:40]) for name in header[:30] if name) or "none"
                raise InvalidInput(f"{path}: {error}. Its columns are {names}")

    def _format_missing_error(self, field_name: str) -> str | None:
        """Return the error for a field that has no column, or None if the field is optional."""
        if mapping := self._mappings.get(field_name):
            return f"has no column {mapping.column_name!r} to read as {field_name}"
        if field_name.startswith(FEATURE_PREFIX):
            return f"has no column {field_name.removeprefix(FEATURE_PREFIX)!r} to read as a feature"
        if field_name in self._layout.required:
            return f"has no {field_name} column; map one with --column {field_name}=NAME"
        return None

    def _report_notes(
        self, columns: dict[str, int], header: list[str], header_index: _HeaderIndex, path: Path
    ) -> None:
        """Report each mapping that fell back to an alias, and each unused column with a hint."""
        for field_name, (column_name, _) in self._mappings.items():
            if field_name in columns and normalize_name(column_name) not in header_index:
                fallback = header[columns[field_name]]
                self._notes.report_once(
                    path,
                    f"has no column {column_name!r}, so {field_name} is read from {fallback!r}",
                )
        for column_name, hint in self._layout.unused_column_hints.items():
            if set(header_index.get(normalize_name(column_name), ())) - set(columns.values()):
                self._notes.report_once(path, f"the column {column_name!r} is not used: {hint}")


def _index_header(header: list[str]) -> _HeaderIndex:
    header_index: _HeaderIndex = {}
    for index, name in enumerate(header):
        header_index.setdefault(normalize_name(name), []).append(index)
    return header_index


def _parse_mappings(layout: FileLayout, columns: dict[str, str]) -> dict[str, _ColumnMapping]:
    """Return the entries of `FileSettings.columns` that apply to `layout`, by field name.

    A scoped key ("resolutions.ts") overrides an unscoped one ("ts"). A key that applies to several
    event kinds is not strict, since the user may have meant only one of their files.
    """
    all_layouts = [*EVENT_LAYOUTS.values(), OUTCOME_LAYOUT]
    mappings = {}
    for key, column_name in sorted(columns.items(), key=lambda item: "." in item[0]):
        scope, _, field_name = key.strip().lower().rpartition(".")
        target_names = {
            target.name
            for target in all_layouts
            if field_name in target.fields and scope in ("", target.name)
        }
        if not target_names:
            fields = dict.fromkeys(name for target in all_layouts for name in target.fields)
            raise InvalidInput(
                f"--column {key}={column_name}: the name before = is one of {', '.join(fields)}"
            )
        if layout.name in target_names:
            is_strict = len(target_names & EVENT_LAYOUTS.keys()) < 2
            mappings[field_name] = _ColumnMapping(column_name, is_strict)
    return mappings
