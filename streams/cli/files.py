"""The options that are shared by every command that reads input files."""

import functools
import inspect
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from probbot.errors import InvalidInput
from probbot.history.notices import Notice

if TYPE_CHECKING:
    import pyarrow as pa

    from probbot.history.settings import FileSettings
    from probbot.settings.section import Section
    from streams.config import Config

_SectionT = TypeVar("_SectionT", bound="Section")
_MAX_PRINTED_BAD_ROWS = 20
_MAX_CLOCK_SKEW_SECONDS = 300


class _Option(NamedTuple):
    value_type: Any
    flag: str
    metavar: str
    help: str


_OPTIONS = {
    "columns": _Option(list[str], "--column", "FIELD=NAME", "Map a column, such as price=last."),
    "features": _Option(list[str], "--feature", "COLUMN", "Use a trade column as a feature."),
    "price_unit": _Option(
        str, "--price-unit", "UNIT", "probability, cents, percent or odds (decimal)."
    ),
    "date_order": _Option(str, "--date-order", "ORDER", "dmy or mdy, for dates such as 01/02/24."),
    "time_zone": _Option(
        str, "--time-zone", "ZONE", "The zone of times that have none; default UTC."
    ),
    "decimal": _Option(
        str, "--decimal", "MARK", "The decimal mark, . or , for numbers such as 1,234."
    ),
    "encoding": _Option(str, "--encoding", "NAME", "The encoding of text files; default utf-8."),
    "bad_rows": _Option(
        str, "--bad-rows", "ACTION", "skip (report and continue; the default) or stop."
    ),
}
"""The command-line option for each field of `FileSettings`."""


class InputFileReader:
    """Reads input files with the command-line options applied, and prints the readers' notices."""

    def __init__(self, options: dict[str, Any]) -> None:
        """`options` has values by `FileSettings` field name, with None for an unset option."""
        self._options = {name: value for name, value in options.items() if value is not None}
        self.skipped_row_count = 0
        """The number of bad rows skipped so far."""

    def resolve_settings(self, base: "FileSettings") -> "FileSettings":
        """Return `base` overridden by the options. Column mappings and features are merged."""
        overrides = dict(self._options)
        mappings = dict(map(_parse_column_mapping, self._options.get("columns", ())))
        overrides["columns"] = base.columns | mappings
        overrides["features"] = (*base.features, *self._options.get("features", ()))
        return _override_settings(base, overrides)

    def apply_to_config(self, config: "Config") -> "Config":
        """Return `config` with the same custom features in `model.features` and `files.features`.

        The options' and the files' features are appended to the model's.
        """
        from probbot.settings.model import BUILT_IN_FEATURES

        file_features = self.resolve_settings(config.files).features
        if conflicts := [name for name in file_features if name in BUILT_IN_FEATURES]:
            raise InvalidInput(
                f"--feature {conflicts[0]}: that feature is built in; list it in model.features"
            )
        model_features = tuple(dict.fromkeys((*config.model.features, *file_features)))
        custom_features = tuple(name for name in model_features if name not in BUILT_IN_FEATURES)
        return config.model_copy(
            update={
                "model": _override_settings(config.model, {"features": model_features}),
                "files": _override_settings(config.files, {"features": custom_features}),
            }
        )

    def read_events(
        self,
        kind: str,
        source: str | Path,
        base: "FileSettings",
        columns: Collection[str] | None = None,
    ) -> Iterator["pa.Table"]:
        """Call `probbot.history.files.read_events`, treating future events as bad rows."""
        from probbot.history.files import read_events

        latest = int((time.time() + _MAX_CLOCK_SKEW_SECONDS) * 1e6)
        return read_events(
            kind, source, self.resolve_settings(base), columns, self.print_notice, latest
        )

    def read_outcomes(self, source: str | Path, base: "FileSettings") -> Iterator["pa.Table"]:
        """Call `probbot.history.files.read_outcomes`."""
        from probbot.history.files import read_outcomes

        return read_outcomes(source, self.resolve_settings(base), self.print_notice)

    def print_notice(self, notice: Notice) -> None:
        """Print `notice` to stderr. Bad rows beyond `_MAX_PRINTED_BAD_ROWS` are only counted."""
        from streams.formatting import sanitize_text

        if not notice.bad_row_count or self.skipped_row_count < _MAX_PRINTED_BAD_ROWS:
            prefix = "skipped" if notice.bad_row_count else "note"
            typer.echo(f"{prefix}: {sanitize_text(notice.text, 999)}", err=True)
        self.skipped_row_count += notice.bad_row_count

    def print_skipped_total(self) -> None:
        if self.skipped_row_count > 1:
            typer.echo(f"skipped: {self.skipped_row_count:,} bad rows in all", err=True)


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the file options to a Typer command, and pass it their `InputFileReader` as `files`."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        files = InputFileReader({name: arguments.pop(f"files_{name}") for name in _OPTIONS})
        command(**arguments, files=files)
        files.print_skipped_total()

    parameters = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "files"
    ]
    parameters += [
        inspect.Parameter(
            f"files_{name}",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                option.value_type | None,
                typer.Option(option.flag, metavar=option.metavar, help=option.help),
            ],
        )
        for name, option in _OPTIONS.items()
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _override_settings(section: _SectionT, overrides: dict[str, Any]) -> _SectionT:
    """Return a validated copy of `section`. An error names the option of the invalid field."""
    from pydantic import ValidationError

    try:
        return section.model_validate(section.model_dump(exclude_unset=True) | overrides)
    except ValidationError as error:
        detail = error.errors()[0]
        flag = _OPTIONS[str(detail["loc"][0]) if detail["loc"] else "features"].flag
        raise InvalidInput(f"{flag}: {detail['msg'].removeprefix('Value error, ')}") from None


def _parse_column_mapping(option: str) -> tuple[str, str]:
    field_name, separator, column_name = option.partition("=")
    if not (field_name and separator and column_name):
        raise InvalidInput(f"--column {option!r}: expected FIELD=NAME, such as price=last")
    return field_name, column_name
