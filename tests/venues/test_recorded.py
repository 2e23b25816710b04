"""The connectors on recorded venue payloads. Expected values come from the payload files."""

from datetime import datetime

import orjson
import pytest

from probbot.errors import ProbbotError
from streams.venues.client.payload import parse_payload
from streams.venues.client.websocket import SocketError
from streams.venues.core.records import Quote, RawTrade, Resolution
from streams.venues.core.timestamps import SECOND
from streams.venues.core.venue import TradeRange
from streams.venues.kalshi import payloads as kalshi_payloads
from streams.venues.kalshi.websocket import decode_frame
from streams.venues.polymarket import payloads
from streams.venues.polymarket.market_mapping import build_market
from tests.venues.fake_polymarket import compute_token_id
from tests.venues.harness import run_with_venue


def parse_timestamp(text):
    return round(datetime.fromisoformat(text + "Z").timestamp() * SECOND)


def stub_json(fake, path, body, status=200):
    fake.server.stub_response(path, status, orjson.dumps(body).decode())


async def fetch_first_page(venue, since, until):
    return await anext(venue.fetch_trade_pages(TradeRange(since, until)))


def test_a_kalshi_trade_is_joined_to_its_market_event_and_series(kalshi, load_payload):
    event = load_payload("kalshi/rest_event")["event"]
    stub_json(kalshi, "cutoff", load_payload("kalshi/rest_historical_cutoff"))
    stub_json(kalshi, "markets/trades", load_payload("kalshi/rest_trades"))
    stub_json(kalshi, "markets", {"cursor": "", "markets": event["markets"]})
    stub_json(kalshi, "events", {"cursor": "", "events": [event]})
    stub_json(kalshi, "series/KXLALIGAGOAL", load_payload("kalshi/rest_series"))

    async def fetch_and_join(venue):
        return await venue.join_markets(
            await fetch_first_page(
                venue, parse_timestamp("2026-10-18T00"), parse_timestamp("2026-10-19T00")
            )
        )

    ((row, market, _),) = run_with_venue(kalshi, fetch_and_join).trades
    assert (row.ts, *row[3:6]) == (parse_timestamp("2026-10-18T13:33:37.114151"), 0.06, 1, "yes")
    assert (market.event, market.closes_at) == (
        event["event_ticker"],
        parse_timestamp("2026-10-18T17:15"),
    )
    assert (market.category, market.fee_rate) == ("Climate and Weather", 0.07)
    assert market.get_tick_size(0.06) == 0.01
    assert market.title.startswith(event["title"])


def test_kalshi_listings_convert_to_resolutions_and_quotes(load_payload):
    settled = parse_payload(
        kalshi_payloads.MarketPage, load_payload("kalshi/rest_markets_settled")
    ).markets
    settlement_ts = parse_timestamp("2026-10-22T09:03:05.040292")
    assert [row.to_resolution()[1:] for row in settled] == [
        (settlement_ts, "yes"),
        (settlement_ts, "no"),
    ]
    archived = parse_payload(
        kalshi_payloads.Listing, load_payload("kalshi/rest_historical_market")["market"]
    )
    assert archived.to_resolution()[1:] == (parse_timestamp("2026-08-14T12:04:54.405038"), "no")
    open_markets = load_payload("kalshi/rest_markets_open")
    assert (
        parse_payload(kalshi_payloads.MarketPage, open_markets).markets[0].to_resolution() is None
    )
    (top_of_book,) = parse_payload(kalshi_payloads.QuotePage, open_markets).markets
    assert top_of_book.to_quote(0)[2:] == (0.01, 0.42, 1, 2)


def test_every_kalshi_frame_is_decoded(load_payload, real_data_directory):
    def decode_recorded(name):
        return decode_frame(parse_payload(kalshi_payloads.Frame, load_payload(f"kalshi/{name}")))

    row, quote = decode_recorded("ws_trade"), decode_recorded("ws_ticker")
    assert isinstance(row, RawTrade) and isinstance(quote, Quote)
    assert (row.ts, *row[3:6]) == (1792578960491000, 0.52, 2, "yes")
    assert quote[1:] == (1792578960015000, 0.01, 1, 410, 0)
    with pytest.raises(SocketError, match="error 13"):
        decode_recorded("ws_error")
    frame_names = {file.stem for file in real_data_directory.glob("venues/payloads/kalshi/ws_*")}
    assert {
        decode_recorded(name) for name in frame_names - {"ws_trade", "ws_ticker", "ws_error"}
    } == {None}


@pytest.mark.parametrize(
    ("name", "status", "expected_message"),
    [
        ("kalshi/rest_error_400", 400, "Invalid format"),
        ("kalshi/rest_error_401", 401, "token authentication failure"),
        ("kalshi/rest_error_429", 429, "returned status 429"),
        ("polymarket/data_v1_error_410", 410, "has been retired"),
        ("polymarket/gamma_error_422", 422, "offset too large"),
    ],
)
def test_an_error_response_appears_in_the_error_message(
    request, load_payload, name, status, expected_message
):
    fake = request.getfixturevalue(name.split("/")[0])
    stub_json(fake, "", load_payload(name), status)
    with pytest.raises(ProbbotError, match=expected_message):
        run_with_venue(
            fake, lambda venue: venue.fetch_resolutions(["0x" + "1" * 64]), max_attempts=1
        )


def test_polymarket_trades_are_parsed_from_rest_and_the_websocket(polymarket, load_payload):
    stub_json(polymarket, "trades", load_payload("polymarket/data_v2_trades"))
    raw_trades = run_with_venue(
        polymarket, lambda venue: fetch_first_page(venue, 0, parse_timestamp("2026-10-01T00"))
    )
    assert [row[3:6] for row in raw_trades] == [(0.52, 22.84, "yes"), (0.002, 5, "yes")]
    frame = parse_payload(payloads.Frame, load_payload("polymarket/rtds_activity_trade"))
    row = parse_payload(payloads.TakerTrade, frame.payload).to_raw_trade()
    assert (row.ts, *row[3:6]) == (1785027308 * SECOND, 0.45, 4.33, "yes")


def test_polymarket_listings_and_order_books_are_parsed(load_payload):
    def load_market(name):
        return build_market(
            parse_payload(payloads.Listing, load_payload(f"polymarket/gamma_market_{name}"))
        )

    negrisk, v2, early = (
        load_market("open_negrisk"),
        load_market("protocol_v2"),
        load_market("closed_early"),
    )
    assert (negrisk.event, negrisk.fee_rate) == ("democratic-presidential-nominee-2028", 0.04)
    assert (negrisk.get_tick_size(0.5), negrisk.closes_at) == (
        0.001,
        parse_timestamp("2028-11-08T04:59"),
    )
    assert ([token[-3:] for token in v2.tokens], v2.fee_rate) == (["944", "945"], None)
    assert (early.closes_at, early.fee_rate) == (parse_timestamp("2027-12-31T00"), 0)
    book = parse_payload(payloads.OrderBook, load_payload("polymarket/book_snapshot_v2"))
    assert book.to_quote("m", 0)[2:] == (0.64, 0.74, 31, 31)
    assert book.model_copy(update={"bids": [], "asks": []}).to_quote("m", 0)[2:4] == (0, 1)


@pytest.mark.parametrize("name", ["early", "scalar", "zero_prices"])
def test_a_polymarket_payout_without_a_status_needs_the_tokens_confirmation(
    polymarket, load_payload, name
):
    row = load_payload(f"polymarket/gamma_market_closed_{name}")
    market = row["conditionId"]
    polymarket.markets[market] = row | {"version": "v1"}
    assert run_with_venue(polymarket, lambda venue: venue.fetch_resolutions([market])) == []
    token = orjson.loads(row["clobTokenIds"])[0]
    polymarket.add_token(token, market, 0, resolved=True, final_price=1.0)
    expected = (
        [Resolution(market, parse_timestamp("2026-05-09T02:07:01"), "yes")]
        if name == "early"
        else []
    )
    assert run_with_venue(polymarket, lambda venue: venue.fetch_resolutions([market])) == expected


@pytest.mark.parametrize("name", ["resolved", "pending"])
def test_the_oracle_state_sets_the_timestamp_or_defers_the_resolution(
    polymarket, load_payload, name
):
    response = load_payload(f"polymarket/data_v2_resolutions_{name}")
    markets = [polymarket.add_market(conditionId=row["condition_id"]) for row in response["data"]]
    for market in markets:
        polymarket.resolve_market(market, "yes", parse_timestamp("2026-09-09T20"))
    stub_json(polymarket, "resolutions", response)
    expected = (
        [Resolution(markets[0], parse_timestamp("2026-09-09T21:19:19"), "yes")]
        if name == "resolved"
        else []
    )
    assert run_with_venue(polymarket, lambda venue: venue.fetch_resolutions(markets)) == expected


def test_a_trade_without_a_market_is_joined_by_token_and_combos_are_dropped(
    polymarket, load_payload
):
    tokens = load_payload("polymarket/data_v2_tokens")["data"]
    market = polymarket.add_market(conditionId=tokens[0]["condition_id"])
    polymarket.tokens |= {row["token_id"]: row for row in tokens}
    combo = "0x03" + "a" * 32 + "0" * 28
    polymarket.add_token("5", combo, 0, module="combo")
    polymarket.add_trade(combo, token=compute_token_id(combo, 0))
    token_ids = [*(row["token_id"] for row in tokens), "5", "6"]
    raw_trades = [RawTrade(token, 0, "", 0.2, 1, "yes", token) for token in token_ids]
    trades, unlisted = run_with_venue(polymarket, lambda venue: venue.join_markets(raw_trades))
    assert [joined.raw[2:4] for joined in trades] == [(market, 0.2), (market, 0.8)] * 2
    assert [row.id for row in unlisted] == ["6"]
    assert run_with_venue(polymarket, lambda venue: fetch_first_page(venue, 0, 2**60)) == []
