"""`probbot download` continues a directory that a release wrote."""

import json

import pytest

from tests.format.downloads import (
    EXTENDED_UNTIL,
    FIRST_UNTIL,
    MARKET_COUNT,
    START,
    VENUE_CLOCK,
    build_arguments,
    read_download,
)
from tests.format.fixture_files import read_fixture, restore_directory
from tests.format.venue_data import VENUES, add_history, serve_venue


@pytest.mark.parametrize("venue_name", VENUES)
@pytest.mark.parametrize(
    ("state", "until"), [("interrupted", FIRST_UNTIL), ("finished", EXTENDED_UNTIL)]
)
def test_continued_download_equals_an_uninterrupted_one(
    venue_name, state, until, bare_cli, tmp_path
):
    fixture, directory = read_fixture(1, "downloads")[venue_name], tmp_path / "history"
    restore_directory(directory, fixture[state])
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("trades/*")}
    with serve_venue(venue_name, VENUE_CLOCK) as (venue, variables):
        add_history(venue, START, MARKET_COUNT)
        result = bare_cli.invoke(*build_arguments(venue_name, directory, until), env=variables)
    assert result.returncode == 0, result.stderr
    assert read_download(directory) == fixture["expected"][until]
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert not list(directory.glob(".*.draft"))


@pytest.mark.parametrize("venue_name", VENUES)
def test_fixture_has_an_interrupted_and_a_finished_directory(venue_name):
    fixture = read_fixture(1, "downloads")[venue_name]
    interrupted, finished = fixture["interrupted"], fixture["finished"]

    def count_parts(files):
        return sum(name.startswith("trades/") for name in files)

    planned_count = len(json.loads(interrupted[f"{venue_name}.json"])["parts"])
    assert 0 < count_parts(interrupted) < planned_count == count_parts(finished)
    assert any(name.endswith(".draft") for name in interrupted)
    assert f"resolutions/{venue_name}.parquet" in finished.keys() - interrupted.keys()
    for kind, rows in fixture["expected"][FIRST_UNTIL].items():
        assert 0 < len(rows) < len(fixture["expected"][EXTENDED_UNTIL][kind])
