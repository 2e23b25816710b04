"""The download cache, which concurrent processes can share."""

import fcntl
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from probbot.errors import ProbbotError


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "probbot"


def fetch_once(name: str, download: Callable[[Path], None]) -> Path:
    """Return the cache's subdirectory `name`, calling `download` on it unless it is complete.

    Conda packages embed their installation path, so an atomic rename is impossible. A marker file
    records completion instead, and a file lock serializes concurrent callers.
    """
    directory = get_cache_directory() / name
    marker = directory / ".complete"
    if marker.exists():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with (directory.parent / f"{name}.lock").open("w") as lock_file:
            print(f"Fetching {name} into {directory.parent} (first run only)", file=sys.stderr)
            start_time = time.monotonic()
            with Console(stderr=True).status(f"Fetching {name}"):
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                if not marker.exists():
                    shutil.rmtree(directory, ignore_errors=True)
                    directory.mkdir()
                    download(directory)
                    marker.touch()
            print(f"Fetched {name} in {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    except OSError as error:
        raise ProbbotError(
            f"cannot fetch {name}: {error}; set XDG_CACHE_HOME to a writable directory"
        ) from None
    return directory
