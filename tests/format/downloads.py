"""The `probbot download` arguments and the directory reader of the capture and the test."""

from datetime import UTC, datetime

import pyarrow.parquet as pq

from tests.format.venue_data import DAY, convert_to_rows

MARKET_COUNT = 200
START = round(datetime(2025, 3, 1, tzinfo=UTC).timestamp()) * 10**6
VENUE_CLOCK = START + 25 * DAY
FIRST_UNTIL = "2025-03-15"
EXTENDED_UNTIL = "2025-03-21"


def build_arguments(venue_name, directory, until):
    return ["download", venue_name, "--since", "2025-03-01", "--until", until, "--out", directory]


def read_download(directory):
    """Return the trades and the resolutions in `directory`, each in time order."""
    return {
        kind: convert_to_rows(
            pq.read_table(directory / kind).sort_by([("ts", "ascending"), ("market", "ascending")])
        )
        for kind in ("trades", "resolutions")
    }
