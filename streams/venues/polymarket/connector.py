"""The `Venue` implementation for Polymarket."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from probbot.errors import InvalidInput, ProbbotError
from probbot.settings.durations import to_microseconds
from streams.config.feed import FeedSettings
from streams.venues.client.cache import split_into_batches
from streams.venues.client.payload import parse_payload
from streams.venues.client.rest import HttpContext, RestClient
from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.records import Market, Quote, RawTrade, Resolution, Trade
from streams.venues.core.timestamps import SECOND, format_timestamp
from streams.venues.core.venue import JoinResult, TradeRange
from streams.venues.polymarket import websocket
from streams.venues.polymarket.catalogue import (
    CONDITIONS_PER_DATA_REQUEST,
    IDS_PER_REQUEST,
    Catalogue,
)
from streams.venues.polymarket.market_mapping import build_market
from streams.venues.polymarket.payloads import OrderBookList, TradePage, is_condition_id

_BOOKS_PER_REQUEST = 100


class PolymarketConnector:
    """Implements `Venue`. YES is a market's first outcome, whatever its label."""

    name = "polymarket"

    def __init__(self, context: HttpContext, settings: FeedSettings) -> None:
        polymarket = settings.polymarket
        self._session = context.session
        self._socket_url = polymarket.socket_url
        self._trade_client = RestClient(context, polymarket.data_url, polymarket.rate)
        self._clob_client = RestClient(context, polymarket.clob_url, polymarket.rate)
        # A second Data API client, so that `get_time` reflects only the age of trade responses.
        self._catalogue = Catalogue(
            gamma_client=RestClient(context, polymarket.gamma_url, polymarket.rate),
            data_client=RestClient(context, polymarket.data_url, polymarket.rate),
            miss_ttl=settings.poll,
        )
        self.rest_lag = to_microseconds(polymarket.lag)
        self.reorder_window = to_microseconds(polymarket.reorder)
        self.has_socket = bool(polymarket.socket_url)

    def get_time(self) -> int:
        return self._trade_client.get_time()

    async def prepare_connection(self) -> None:
        """Do nothing: Polymarket needs no API key."""

    async def stream_records(self, on_record: Callable[[RawTrade | Quote], None]) -> None:
        await websocket.stream_trades(self._session, self._socket_url, on_record)

    def split_range(self, trade_range: TradeRange) -> list[TradeRange]:
        """Return `trade_range` whole: the API has no time filter and starts at the newest trade.

        Without a market filter, it serves trades back to the first day of the previous month.
        """
        month_start = datetime.fromtimestamp(self.get_time() // SECOND, UTC).date().replace(day=1)
        earliest_date = (month_start - timedelta(days=1)).replace(day=1)
        if datetime.fromtimestamp(trade_range.since // SECOND, UTC).date() < earliest_date:
            raise ProbbotError(
                "Polymarket's recent trades do not reach back to "
                f"{format_timestamp(trade_range.since)}: download and replay the time since then, "
                "or start with --from-now to skip the gap"
            )
        return [trade_range]

    async def plan_download(
        self, trade_range: TradeRange, market_filter: MarketFilter
    ) -> list[TradeRange]:
        if not all(map(is_condition_id, market_filter.markets)):
            raise InvalidInput("name a Polymarket market by its condition id: 0x and 64 hex digits")
        id_batches: list[list[str]] = [[]]  # An empty batch scans all markets.
        if market_filter.markets and not (market_filter.categories or market_filter.series):
            id_batches = list(split_into_batches(market_filter.markets, IDS_PER_REQUEST))
        since, until, _ = trade_range
        market_ids: set[str] = set()
        for id_batch in id_batches:
            # Open markets first, so that one that closes in the meantime is in the second scan.
            # `endDate` cannot serve as a filter, because markets trade after it.
            for closed in (False, True):
                market_ids |= {
                    listing.conditionId
                    async for listing in self._catalogue.scan_listings(closed, id_batch)
                    if is_condition_id(listing.conditionId)
                    and not (listing.closed and (listing.closedTime or until) < since)
                    and market_filter.is_match(build_market(listing))
                }
        batches = split_into_batches(market_ids, CONDITIONS_PER_DATA_REQUEST)
        return [TradeRange(since, until, batch) for batch in batches]

    async def fetch_trade_pages(self, trade_range: TradeRange) -> AsyncIterator[list[RawTrade]]:
        since, until, market_ids = trade_range
        # `end` does not filter. It varies the URL, by which responses are cached for 300 s.
        query = {"taker_only": "true", "limit": "1000", "end": str(until // SECOND + 1)}
        if market_ids:
            query["condition"] = ",".join(market_ids)
        async for page in self._trade_client.fetch_pages(TradePage, "v2/trades", query):
            raw_trades = [trade.to_raw_trade() for trade in page.data if not trade.is_combo()]
            yield [
                raw
                for raw in raw_trades
                if since <= raw.ts < until and (not market_ids or raw.market in market_ids)
            ]
            if page.data and page.data[-1].timestamp * SECOND < since:
                return

    async def join_markets(self, raw_trades: Sequence[RawTrade]) -> JoinResult:
        catalogue = self._catalogue
        markets = await catalogue.markets.get_many(raw.market for raw in raw_trades if raw.market)
        outcomes_by_token = {
            token_id: (market, outcome_index)
            for market in markets.values()
            for outcome_index, token_id in enumerate(market.tokens)
        }
        # Some trades name no market, and some outcomes have a second token that Gamma omits.
        unknown_token_ids = {raw.token for raw in raw_trades} - outcomes_by_token.keys()
        tokens = await catalogue.tokens.get_many(unknown_token_ids)
        combo_token_ids = {token.token_id for token in tokens.values() if token.module == "combo"}
        market_tokens = [token for token in tokens.values() if token.module != "combo"]
        markets = await catalogue.markets.get_many(token.condition_id for token in market_tokens)
        for token in market_tokens:
            if token.condition_id in markets and (index := token.get_outcome_index()) is not None:
                outcomes_by_token[token.token_id] = markets[token.condition_id], index
        joined = JoinResult([], [])
        for raw in raw_trades:
            market, index = outcomes_by_token.get(raw.token, (None, None))
            if market and index in (0, 1):
                joined.trades.append(Trade(_convert_to_yes(raw, market.id, index == 1), market))
            elif raw.token not in combo_token_ids:
                joined.unlisted.append(raw)
        return joined

    def strip_lookahead(self, market: Market) -> Market:
        # A small tick size reveals that the price later approached 0 or 1.
        return replace(market, ticks=(), fee_rate=None)

    async def fetch_quotes(self, markets: Sequence[Market]) -> list[Quote]:
        market_id_by_token = {market.tokens[0]: market.id for market in markets if market.tokens}
        quotes = []
        for token_ids in split_into_batches(market_id_by_token, _BOOKS_PER_REQUEST):
            body = [{"token_id": token_id} for token_id in token_ids]
            response = await self._clob_client.request_json("POST", "books", body=body)
            books = parse_payload(OrderBookList, {"books": response}).books
            ts = self._clob_client.get_time()
            quotes += [
                book.to_quote(market_id_by_token[book.asset_id], ts)
                for book in books
                if book.asset_id in market_id_by_token
            ]
        return quotes

    async def fetch_resolutions(
        self, market_ids: Collection[str], since: int | None = None
    ) -> list[Resolution]:
        resolutions = []
        for batch in split_into_batches(filter(is_condition_id, market_ids), IDS_PER_REQUEST):
            resolutions += await self._catalogue.fetch_resolutions(batch)
        return resolutions


def _convert_to_yes(raw: RawTrade, market_id: str, is_no_token: bool) -> RawTrade:
    """Express `raw` in terms of YES: a trade of NO at p is the opposite side at 1 - p."""
    if not is_no_token:
        return raw._replace(market=market_id, token="")
    taker = raw.taker and {"yes": "no", "no": "yes"}[raw.taker]
    return raw._replace(market=market_id, token="", price=round(1 - raw.price, 12), taker=taker)
