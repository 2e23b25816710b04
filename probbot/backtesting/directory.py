"""The layout of a backtest directory, and its replacement by a new backtest."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from probbot.errors import InvalidInput

MANIFEST_FILE = "run.json"
SIGNALS_FILE = "signals.jsonl"
FILLS_FILE = "fills.parquet"
PREDICTIONS_FILE = "predictions.parquet"
REPORT_FILE = "report.html"
SUMMARY_FILE = "summary.json"
_ALL_FILES = (MANIFEST_FILE, SIGNALS_FILE, FILLS_FILE, PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE)


class Manifest(TypedDict):
    """The contents of `MANIFEST_FILE`: the inputs that reproduce a backtest."""

    trades: str
    """The absolute path of a file, a directory or a glob pattern."""
    resolutions: str
    settings: dict[str, Any]
    """The engine's `Settings`."""
    files: dict[str, Any]
    """The `FileSettings` with which the events were read."""


@contextlib.contextmanager
def stage_directory(directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose files replace the backtest in `directory` on success.

    `SUMMARY_FILE` is deleted first and moved in last, so if it exists, all files are from its run.
    An `OSError`, also from the body of the `with` statement, is raised as `InvalidInput`.
    """
    try:
        existing_files = [name for name in _ALL_FILES if (directory / name).exists()]
        if existing_files and MANIFEST_FILE not in existing_files:
            raise InvalidInput(
                f"{directory / existing_files[0]} is not from a backtest ({MANIFEST_FILE} is "
                "missing): choose another output directory"
            )
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=directory) as staging_path:
            staging_directory = Path(staging_path)
            yield staging_directory
            (directory / SUMMARY_FILE).unlink(missing_ok=True)
            for name in _ALL_FILES:
                if (staging_directory / name).exists():
                    (staging_directory / name).replace(directory / name)
                else:
                    (directory / name).unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot write to {directory}: {error.strerror or error}") from None
