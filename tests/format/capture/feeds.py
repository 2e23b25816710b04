"""Capture of each venue's feed position and open markets."""

import json

from tests.format.feeds import (
    HISTORY_DURATION,
    INTERRUPTED_AFTER,
    MARKET_COUNT,
    get_history_start,
    read_events,
    wait_until_fed,
)
from tests.format.fixture_files import dump_keys
from tests.format.venue_data import DAY, HOUR, VENUES, add_history, serve_venue


def capture_feeds(release):
    # Earlier than the test's start, so that its time shift is never zero.
    fixture, start = {}, get_history_start() - 3 * DAY
    for name in VENUES:
        interrupted = _run_feed(release, name, start, INTERRUPTED_AFTER)
        fixture[name] = {
            "start": start,
            "keys": dump_keys(interrupted.redis, interrupted.name),
            "sent": read_events(interrupted),
            "expected": read_events(_run_feed(release, name, start, HISTORY_DURATION)),
        }
    return fixture


def _run_feed(release, venue_name, start, duration):
    """Feed a new namespace with `duration` of the history from `start`, then kill the feed."""
    namespace = release.create_namespace()
    namespace.create_topics()
    with serve_venue(venue_name, start - HOUR) as (venue, variables):
        add_history(venue, start, MARKET_COUNT)
        # A feed starts after the newest trade in the topics, or else at this machine's time.
        market = venue.add_market("HISTORY-0-NYC")
        trade = {"venue": venue_name, "market": market, "ts": start - 2 * HOUR, "price": 0.5}
        namespace.write_records({"trades:0": [[None, json.dumps(trade).encode()]]})
        feed = release.start("feed", venue_name, env=namespace.variables | variables)
        wait_until_fed(namespace, feed, venue)
        venue.server.frozen_time = start + duration
        wait_until_fed(namespace, feed, venue)
        feed.kill()
        feed.wait()
    return namespace
