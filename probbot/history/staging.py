"""Creates trades.parquet and resolutions.parquet so that an interrupted run replaces neither."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from probbot.errors import InvalidInput
from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC

OUTPUT_SPECS = (TRADE_SPEC, RESOLUTION_SPEC)
"""The event kinds that an import or a simulation writes."""


def get_event_path(directory: Path, kind: str) -> Path:
    return directory / f"{kind}.parquet"


@contextmanager
def stage_event_files(output_directory: Path, force: bool) -> Iterator[Path]:
    """Yield a temporary directory, and move its event files to `output_directory` on success.

    Existing files are replaced only with `force`. An `OSError` is raised as `InvalidInput`.
    """
    paths = [get_event_path(output_directory, spec.name) for spec in OUTPUT_SPECS]
    try:
        if not force and any(path.exists() for path in paths):
            raise InvalidInput(
                f"{output_directory} already contains event files:"
                " choose another --out, or add --force"
            )
        output_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=output_directory) as staging:
            yield Path(staging)
            for path in paths:
                Path(staging, path.name).replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write to {output_directory}: {error}") from None
