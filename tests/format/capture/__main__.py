"""Capture fixtures from a released checkout. See tests/format/README.md."""

import argparse
import tempfile
from pathlib import Path

from tests.format.capture.alerts import capture_alerts
from tests.format.capture.backtest import capture_backtest
from tests.format.capture.downloads import capture_downloads
from tests.format.capture.feeds import capture_feeds
from tests.format.capture.release import Release
from tests.format.capture.workers import capture_workers
from tests.format.fixture_files import write_fixture

CAPTURES = {
    "workers": capture_workers,
    "alerts": capture_alerts,
    "feeds": capture_feeds,
    "downloads": capture_downloads,
    "backtest": capture_backtest,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the release's checkout, with its own .venv")
    parser.add_argument("version", type=int, help="the format version that the release writes")
    parser.add_argument("names", nargs="+", choices=CAPTURES, help="the fixtures to capture")
    arguments = parser.parse_args()
    for name in arguments.names:
        with (
            tempfile.TemporaryDirectory() as directory,
            Release(arguments.checkout.resolve(), Path(directory)) as release,
        ):
            write_fixture(arguments.version, name, CAPTURES[name](release))


if __name__ == "__main__":
    main()
