"""Fixed histories for the fake venues, shared by the captures and the tests that resume them."""

from contextlib import closing, contextmanager

import pyarrow as pa

from tests.venues.fake_kalshi import FakeKalshi
from tests.venues.fake_polymarket import FakePolymarket
from tests.venues.harness import build_feed_environment

VENUES = {"kalshi": FakeKalshi, "polymarket": FakePolymarket}
HOUR = 3600 * 10**6
DAY = 24 * HOUR


@contextmanager
def serve_venue(name, clock):
    """Serve a fake venue whose clock is stopped at `clock`. Yields it and its settings."""
    venue = VENUES[name]()
    with closing(venue.server):
        venue.server.frozen_time, venue.cutoff = clock, 0
        variables = build_feed_environment(venue) | {
            f"PROBBOT_FEED__{name.upper()}__SOCKET_URL": ""
        }
        yield venue, variables


def add_history(venue, start, market_count):
    """Add markets that open 2 hours apart from `start`, trade 3 times, and resolve after 30 hours.

    Every fifth market never resolves. The fixtures' expected values depend on this history.
    """
    for index in range(market_count):
        opens_at = start + 2 * index * HOUR
        market = venue.add_market(f"RAIN-{index}-NYC", closes_at=opens_at + DAY)
        for hours, price in ((0, 0.3), (1, 0.4), (5, 0.5)):
            ts = opens_at + hours * HOUR + (index + 1) * 10**6
            venue.add_trade(market, price, ts=ts, pushed=False)
        if index % 5:
            venue.resolve_market(market, ("yes", "no", "void")[index % 3], opens_at + 30 * HOUR)


def convert_to_rows(table, columns=None):
    """Return the rows of `table` with timestamps as Unix microseconds, which JSON can store."""
    table = table.select(columns or table.column_names)
    fields = [f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in table.schema]
    return table.cast(pa.schema(fields)).to_pylist()
