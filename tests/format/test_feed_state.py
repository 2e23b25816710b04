"""A feed resumes from the Redis keys that a release wrote."""

import pytest

from tests.format.feeds import (
    HISTORY_DURATION,
    INTERRUPTED_AFTER,
    MARKET_COUNT,
    get_history_start,
    read_events,
    wait_until_fed,
)
from tests.format.fixture_files import read_fixture, restore_keys
from tests.format.venue_data import HOUR, VENUES, add_history, serve_venue


def shift_times(fixture, venue_name, shift):
    """Add `shift` microseconds to every event time in `fixture`."""
    position = fixture["keys"][f"feed:{venue_name}:position"]["value"]
    open_markets = fixture["keys"][f"feed:{venue_name}:open"]["value"]
    for times in (position, open_markets):
        times.update({name: int(ts) + shift for name, ts in times.items()})
    for rows in (*fixture["sent"].values(), *fixture["expected"].values()):
        for row in rows:
            row.update({name: row[name] + shift for name in row.keys() & {"ts", "closes_at"}})


@pytest.mark.parametrize("venue_name", VENUES)
def test_resumed_feed_sends_each_remaining_event_once(venue_name, namespace, cli):
    fixture, start = read_fixture(1, "feeds")[venue_name], get_history_start()
    shift_times(fixture, venue_name, start - fixture["start"])
    # The topics start empty, so the position and the open markets can only come from Redis.
    namespace.create_topics()
    restore_keys(namespace.redis, namespace.name, fixture["keys"])
    with serve_venue(venue_name, start + HISTORY_DURATION) as (venue, variables):
        add_history(venue, start, MARKET_COUNT)
        feed = cli.start("feed", venue_name, env=variables)
        wait_until_fed(namespace, feed, venue)
        feed.terminate()
        assert feed.wait(60) == 0
    for kind, rows in read_events(namespace).items():
        assert fixture["sent"][kind] + rows == fixture["expected"][kind]


@pytest.mark.parametrize("venue_name", VENUES)
def test_fixture_has_a_position_and_markets_that_await_only_a_resolution(venue_name):
    fixture = read_fixture(1, "feeds")[venue_name]
    position = fixture["keys"][f"feed:{venue_name}:position"]["value"]
    assert position.keys() == {"watermark", "floor", "attempted"}
    assert abs(int(position["watermark"]) - fixture["start"] - INTERRUPTED_AFTER) < HOUR

    remaining_markets = {}
    for kind, rows in fixture["expected"].items():
        assert 0 < len(fixture["sent"][kind]) < len(rows)
        remaining_markets[kind] = {row["market"] for row in rows[len(fixture["sent"][kind]) :]}
    without_further_trades = remaining_markets["resolutions"] - remaining_markets["trades"]
    assert without_further_trades
    assert without_further_trades <= fixture["keys"][f"feed:{venue_name}:open"]["value"].keys()
