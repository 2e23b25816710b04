"""Both feeds, from a fake venue to real Kafka. `TopicMonitor` checks the ordering throughout.

A reference such as py-clob-client#292 names another client's bug that the test guards against.
"""

import logging

import pytest

from probbot.errors import ProbbotError
from streams.venues.core.timestamps import DAY, SECOND, read_clock
from tests.venues.clock import wait_until
from tests.venues.harness import get_column


@pytest.fixture
def trade_until_streaming(caplog, clock):
    """A function that adds trades until the feed next switches to the WebSocket.

    It returns the ids of those trades.
    """
    caplog.set_level(logging.INFO, "streams.venues")

    def add_trades(fake, market):
        def add_trade_and_check():
            trade_ids.append(fake.add_trade(market, ts=read_clock() + SECOND))
            has_switched = "switched from polling to the WebSocket" in caplog.messages
            return has_switched and fake.server.sockets

        trade_ids = []
        clock.wait_until(add_trade_and_check, "the switch to the WebSocket", max_skip=30 * SECOND)
        caplog.clear()
        return trade_ids

    return add_trades


def drain_trades(fake, topics, market):
    """Wait until all trades so far are in Kafka, and return those of `market`.

    On the WebSocket only trades advance the watermark, so this adds some in another market.
    """
    target_ts = read_clock() + SECOND
    other_market = fake.add_market("OTHER-MON-X")
    topics.wait_until(lambda: fake.add_trade(other_market) and topics.poll_watermark() > target_ts)
    return [row for row in topics.trades if row["market"] == market]


def test_a_trade_has_its_market_fields_and_the_preceding_quote(
    fake, start_feed, topics, trade_until_streaming
):
    closes_at = read_clock() + DAY
    market = fake.add_market(closes_at=closes_at)
    start_feed(fake, quote_age=60)
    trade_until_streaming(fake, market)
    fake.set_quote(market, 0.38, 0.41)
    topics.wait_until(
        lambda: (
            fake.add_trade(market)
            and topics.poll_watermark()
            and 0.38 in get_column(topics.trades, "bid")
        )
    )
    trade_id = fake.add_trade(market, 0.41, taker="no")
    (row,) = (row for row in drain_trades(fake, topics, market) if row["id"] == trade_id)
    assert row.pop("url").startswith(f"https://{fake.name}.com/market")
    assert row.pop("cluster").upper() == "RAIN"
    assert row == {
        "venue": fake.name,
        "market": market,
        "event": "RAIN-MON",
        "id": trade_id,
        "ts": row["ts"],
        "price": 0.41,
        "size": 3.5,
        "taker": "no",
        "bid": 0.38,
        "ask": 0.41,
        "bid_size": 10,
        "ask_size": 20,
        "tick": 0.01,
        "fee_rate": {"kalshi": 0.07, "polymarket": 0.01}[fake.name],
        "category": "Weather",
        "closes_at": closes_at,
        "title": "Rain? In town",
    }


@pytest.mark.parametrize("fault", ["abort_sockets", "mute_sockets"])
def test_no_trade_is_lost_or_duplicated_when_the_socket_fails(
    fake, start_feed, topics, trade_until_streaming, fault
):
    """A muted socket is py-clob-client#292 and real-time-data-client#26."""
    fake.page_size = 50
    fake.block_delay = 1
    market = fake.add_market()
    start_feed(fake, silence=1)
    trade_ids = trade_until_streaming(fake, market)
    getattr(fake.server, fault)()
    fake.server.stub_response("trades", 429, count=2)
    trade_ids += [fake.add_trade(market, ts=read_clock() + SECOND) for _ in range(120)]
    trade_ids += trade_until_streaming(fake, market)
    assert sorted(get_column(drain_trades(fake, topics, market), "id")) == sorted(trade_ids)
    assert fake.server.connection_count > 1


def test_an_old_first_trade_on_the_socket_does_not_end_polling_early(fake, start_feed, topics):
    # In real time: after a skip, any poll would find the trade, whether or not it was the last.
    topics.wait_until = wait_until
    market = fake.add_market()
    start_feed(fake)
    fake.server.wait_for_subscription()
    # Not pushed, as if it had preceded the subscription.
    trade_id = fake.add_trade(market, ts=read_clock() + SECOND, pushed=False)
    fake.add_trade(market, ts=read_clock() - 30 * SECOND)
    assert get_column(drain_trades(fake, topics, market), "id") == [trade_id]


def test_a_sequence_gap_is_backfilled_in_order(
    keyed_kalshi, start_feed, topics, trade_until_streaming
):
    fake, market = keyed_kalshi, keyed_kalshi.add_market()
    start_feed(fake, silence=45)
    trade_ids = trade_until_streaming(fake, market)
    trade_ids.append(fake.add_trade(market, ts=read_clock() + SECOND, pushed=False))
    fake.skip_sequence_number()
    trade_ids += trade_until_streaming(fake, market)
    assert get_column(drain_trades(fake, topics, market), "id") == trade_ids


def test_a_numbered_frame_of_another_type_is_not_a_sequence_gap(
    keyed_kalshi, start_feed, topics, trade_until_streaming
):
    fake, market = keyed_kalshi, keyed_kalshi.add_market()
    start_feed(fake, silence=45)
    trade_until_streaming(fake, market)
    fake.push_frame("ok", {})
    drain_trades(fake, topics, market)
    assert fake.server.connection_count == 1


@pytest.mark.parametrize(
    "fixture_name",
    ["kalshi", "keyed_kalshi", "polymarket"],
    ids=["no API key", "subscription rejected", "endpoint removed"],
)
def test_a_feed_without_a_usable_socket_polls(request, start_feed, topics, fixture_name):
    fake = request.getfixturevalue(fixture_name)
    fake.rejects_unfiltered_subscription = True
    fake.server.stub_response("/live", 410, count=1000)
    market = fake.add_market()
    start_feed(fake)
    trade_ids = [fake.add_trade(market, ts=read_clock() + SECOND + n) for n in range(5)]
    topics.wait_for_watermark(read_clock() + SECOND)
    assert get_column(topics.trades, "id") == trade_ids
    assert not fake.server.sockets


def test_a_resolution_is_polled_and_never_sent_behind_the_watermark(fake, start_feed, topics):
    """rs-clob-client#226. The watermark advances even though no further trade arrives."""
    market = fake.add_market()
    start_feed(fake, silence=0.5)
    fake.add_trade(market, ts=read_clock() + SECOND)
    topics.wait_for_watermark(read_clock() + SECOND)
    watermark = topics.poll_watermark()
    fake.resolve_market(market, "no", ts=read_clock() - 60 * SECOND)
    topics.wait_for_resolution()
    topics.wait_for_watermark(topics.poll_watermark())
    ((venue, resolved_market, ts, result),) = (row.values() for row in topics.resolutions)
    assert (venue, resolved_market, result) == (fake.name, market, "no")
    assert ts >= watermark


def test_trades_in_an_unlisted_market_are_sent_once_it_is_listed(fake, start_feed, topics):
    market = fake.add_market()
    listing = fake.markets.pop(market)
    start_feed(fake)
    trade_ids = [fake.add_trade(market, ts=read_clock() + SECOND + n) for n in range(3)]
    assert drain_trades(fake, topics, market) == []
    fake.markets[market] = listing
    wait_until(lambda: drain_trades(fake, topics, market), "the next lookup of the market")
    assert get_column(drain_trades(fake, topics, market), "id") == trade_ids


def test_a_filter_excludes_the_events_of_other_markets(fake, start_feed, topics):
    included, excluded = fake.add_market("RAIN-MON-A"), fake.add_market("GOAL-MON-A", "Sports")
    start_feed(fake, categories=["weather"], silence=0.5)
    trade_ids = [
        fake.add_trade(market, ts=read_clock() + SECOND) for market in (included, excluded)
    ]
    fake.resolve_market(excluded, "yes")
    topics.wait_for_watermark(read_clock() + SECOND)
    assert (get_column(topics.trades, "id"), topics.resolutions) == (trade_ids[:1], [])


def test_a_renamed_field_on_the_socket_stops_the_feed(
    fake, start_feed, topics, trade_until_streaming
):
    market = fake.add_market()
    start_feed(fake)
    trade_until_streaming(fake, market)
    fake.transform_trade = lambda row: {name.replace("price", "cost"): row[name] for name in row}
    fake.add_trade(market)
    with pytest.raises(ProbbotError, match=r"price.* is invalid \(Field required"):
        topics.wait_for_watermark(read_clock() + DAY)


def test_trades_are_sent_while_quote_polls_fail(polymarket, start_feed, topics, caplog):
    polymarket.server.stub_response("books", 404, count=1000)
    market = polymarket.add_market()
    start_feed(polymarket)
    trade_ids = [polymarket.add_trade(market, ts=read_clock() + SECOND)]
    topics.wait_until(lambda: caplog.text.count("quote poll failed") >= 2)
    trade_ids.append(polymarket.add_trade(market, ts=read_clock() + SECOND))
    assert get_column(drain_trades(polymarket, topics, market), "id") == trade_ids


def test_frame_and_request_sizes_are_bounded_with_thousands_of_tokens(
    polymarket, start_feed, topics, trade_until_streaming
):
    """rs-clob-client-v2#117."""
    markets = [polymarket.add_market(f"RAIN-{day}-NYC") for day in range(1100)]
    start_feed(polymarket)
    trade_ids = [polymarket.add_trade(market, ts=read_clock() + SECOND) for market in markets]
    trade_until_streaming(polymarket, markets[0])
    polymarket.server.abort_sockets()
    trade_until_streaming(polymarket, markets[0])
    drain_trades(polymarket, topics, markets[0])
    assert set(trade_ids) <= set(get_column(topics.trades, "id"))
    assert max(map(len, polymarket.server.received_frames)) < 200
    assert "PING" in polymarket.server.received_frames
    assert 0 < max(map(len, polymarket.book_requests)) <= 500


def test_cached_responses_delay_trades_and_lose_none(polymarket, start_feed, topics):
    polymarket.settings |= {"socket_url": "", "lag": 2}
    polymarket.ignored_cache_parameters, polymarket.cache_ttl = ["end"], 5
    market = polymarket.add_market()
    start_feed(polymarket, overlap=0)
    wait_until(lambda: polymarket.cache)
    trade_id = polymarket.add_trade(market, ts=read_clock() + SECOND)
    topics.wait_for_watermark(read_clock() + 2 * SECOND)
    assert get_column(topics.trades, "id") == [trade_id]


def test_a_fast_local_clock_does_not_advance_the_watermark(kalshi, start_feed, topics, clock):
    server, market = kalshi.server, kalshi.add_market()
    start_feed(kalshi)
    venue_ts = server.frozen_time = read_clock() + 2 * SECOND
    clock.skip_ahead(5 * SECOND)
    poll_count = server.count_requests("trades")
    wait_until(lambda: server.count_requests("trades") >= poll_count + 3, "three polls")
    kalshi.add_trade(market, ts=venue_ts + SECOND)
    server.frozen_time = None
    topics.wait_for_watermark(read_clock())
    assert get_column(topics.trades, "ts") == [venue_ts + SECOND]
