"""Import and backtest a generated data set in Becker's layout; print time and peak memory.

From the project's root: python -m benchmarks.becker [--files 5000]
Each file has 10,000 trades; 5,000 files need about 15 GB in TMPDIR.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.history.becker_layout import generate_data_set


def measure_command(*arguments: str | Path) -> None:
    """Run a `probbot` command in a child process, so that its peak memory is measured alone."""
    command = [sys.executable, "-m", "streams", *map(str, arguments)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit(f"probbot {arguments[0]} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{arguments[0]}: {time.perf_counter() - start:.0f} s,"
        f" {usage.ru_utime + usage.ru_stime:.0f} s of CPU, peak {peak_bytes / 1e9:.2f} GB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    file_count = parser.parse_args().files
    with tempfile.TemporaryDirectory(prefix="probbot-becker-") as directory:
        data, history, report = (Path(directory, name) for name in ("data", "history", "report"))
        generate_data_set(data, file_count)
        measure_command("import", "becker", data, "--out", history, "--ticker-dates")
        measure_command("backtest", history, history, "--out", report)


if __name__ == "__main__":
    main()
