"""Ordering, deduplication and late events; and the as-of join of trades with quotes."""

import random

import pytest

from streams.venues.core.records import Market, Quote, RawTrade, Resolution, Trade
from streams.venues.core.timestamps import DAY, SECOND
from streams.venues.feed.quotes import QuoteCache
from streams.venues.feed.sequencer import Sequencer
from streams.venues.feed.state import ALLOWED_LATENESS, DEDUPLICATION_WINDOW, FeedState

START = 20_000 * DAY


def make_trade(trade_id, seconds, market_id="m", price=0.4):
    market = Market(market_id, market_id, *[None] * 6, closed=False, fee_rate=None, ticks=())
    ts = START + round(seconds * SECOND)
    return Trade(RawTrade(trade_id, ts, market_id, price, 1, "yes"), market)


def process_batch(sequencer, trades, watermark_seconds):
    """Add `trades` and advance the watermark. Return (id, seconds) of each trade that is ready."""
    unseen = sequencer.filter_unseen(raw for raw, *_ in trades)
    sequencer.add_trades(row for row in trades if row.raw in unseen)
    ready = sequencer.advance_watermark(START + round(watermark_seconds * SECOND)).trades
    return [(raw.id, (raw.ts - START) / SECOND) for raw, *_ in ready]


@pytest.fixture
def sequencer():
    return Sequencer(FeedState(START, START))


def test_shuffled_and_duplicated_trades_are_emitted_once_in_order_in_bounded_memory():
    state, rng = FeedState(START, START), random.Random(1)
    sequencer, emitted = Sequencer(state), []
    for second in range(2000):
        batch = [make_trade(str(n), n) for n in range(max(0, second - 5), second + 3)]
        rng.shuffle(batch)
        emitted += process_batch(sequencer, batch, second)
    assert emitted == [(str(n), n) for n in range(1999)]
    assert len(state.recent_trades) <= DEDUPLICATION_WINDOW / SECOND


def test_trades_with_equal_timestamps_keep_their_order(sequencer):
    batch = [make_trade(trade_id, 1) for trade_id in "bca"]
    assert process_batch(sequencer, batch, 2) == [("b", 1), ("c", 1), ("a", 1)]


def test_one_id_with_two_timestamps_is_emitted_once(sequencer):
    assert process_batch(sequencer, [make_trade("a", 1)], 2) == [("a", 1)]
    assert process_batch(sequencer, [make_trade("a", 3)], 9) == []


def test_a_late_trade_is_emitted_only_if_it_is_its_markets_newest(sequencer, caplog):
    process_batch(sequencer, [make_trade("on time", 5, "active")], 10)
    late_trades = [make_trade("stale", 4, "active"), make_trade("newest", 4, "idle")]
    assert process_batch(sequencer, late_trades, 11) == [("newest", 10)]
    assert process_batch(sequencer, late_trades, 12) == []
    assert caplog.text.count("'stale'") == 1


def test_a_trade_beyond_the_allowed_lateness_is_dropped(sequencer):
    process_batch(sequencer, [], ALLOWED_LATENESS / SECOND + 2)
    assert process_batch(sequencer, [make_trade("a", 1)], 1000) == []


def test_trades_before_start_ts_are_ignored(sequencer):
    assert process_batch(sequencer, [make_trade("a", -1)], 5) == []


def test_a_resolution_waits_for_the_watermark_and_is_emitted_once(sequencer):
    process_batch(sequencer, [make_trade("a", 1)], 2)
    assert sequencer.unresolved_market_ids == {"m"}
    resolution = Resolution("m", START + 5 * SECOND, "yes")
    sequencer.add_resolutions([resolution])
    assert sequencer.advance_watermark(resolution.ts).resolutions == []
    assert sequencer.advance_watermark(resolution.ts + 1).resolutions == [resolution]
    sequencer.add_resolutions([resolution])
    process_batch(sequencer, [make_trade("b", 6)], 7)
    assert sequencer.advance_watermark(START + DAY).resolutions == []
    assert sequencer.unresolved_market_ids == set()


@pytest.mark.parametrize(
    ("seconds", "price", "expected_bid"),
    [
        (9, 0.4, None),
        (10, 0.4, 0.3),
        (11, 0.4, 0.3),
        (13, 0.4, 0.35),
        (18, 0.4, None),
        (11, 0.9, None),
    ],
    ids=["later", "same time", "earlier", "newest", "too old", "price outside the spread"],
)
def test_a_trade_gets_only_a_quote_that_was_valid_at_its_timestamp(seconds, price, expected_bid):
    cache = QuoteCache(max_age=5 * SECOND)
    cache.add(Quote("m", START + 12 * SECOND, 0.35, 0.5, 1, 1))
    cache.add(Quote("m", START + 10 * SECOND, 0.3, 0.5, 1, 1))
    quote = cache.attach_quote(make_trade("a", seconds, price=price)).quote
    assert (quote and quote.bid) == expected_bid
