"""Capture of each venue's download directory, both killed half way and finished."""

from tests.format.downloads import (
    EXTENDED_UNTIL,
    FIRST_UNTIL,
    MARKET_COUNT,
    START,
    VENUE_CLOCK,
    build_arguments,
    read_download,
)
from tests.format.fixture_files import dump_directory
from tests.format.venue_data import VENUES, add_history, serve_venue


def capture_downloads(release):
    return {name: _capture_venue(release, name) for name in VENUES}


def _capture_venue(release, name):
    interrupted, finished, extended = (
        release.directory / f"{name}-{state}" for state in ("interrupted", "finished", "extended")
    )
    with serve_venue(name, VENUE_CLOCK) as (venue, variables):
        add_history(venue, START, MARKET_COUNT)

        def kill_after_first_parts(row):
            if len(list(interrupted.glob("trades/*.parquet"))) >= 3:
                download.kill()
            return row

        venue.transform_trade = kill_after_first_parts
        download = release.start(*build_arguments(name, interrupted, FIRST_UNTIL), env=variables)
        download.wait()
        release.run(*build_arguments(name, finished, FIRST_UNTIL), env=variables)
        release.run(*build_arguments(name, extended, EXTENDED_UNTIL), env=variables)
    return {
        "interrupted": dump_directory(interrupted),
        "finished": dump_directory(finished),
        "expected": {FIRST_UNTIL: read_download(finished), EXTENDED_UNTIL: read_download(extended)},
    }
