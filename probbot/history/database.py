"""A DuckDB connection for data that is larger than memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from probbot.errors import ProbbotError


@contextmanager
def open_database(temp_directory: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open an in-memory database in UTC that spills to `temp_directory`.

    It never downloads an extension. A DuckDB error in the block is raised as `ProbbotError`.
    """
    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": "1500MB",
        "temp_directory": str(temp_directory / "spill"),
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(config=config) as db:
            # All threads share memory_limit, so their number must not grow with the core count.
            db.execute("SET threads = least(current_setting('threads'), 4)")
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield db
    except duckdb.Error as error:
        raise ProbbotError(str(error).partition("\n")[0]) from None
