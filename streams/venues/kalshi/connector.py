"""The `Venue` implementation for Kalshi."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import replace

from probbot.errors import ProbbotError
from probbot.settings.durations import to_microseconds
from streams.config.feed import FeedSettings
from streams.venues.client.cache import split_into_batches
from streams.venues.client.rest import HttpContext, Query, RestClient
from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.records import Market, Quote, RawTrade, Resolution, Trade
from streams.venues.core.timestamps import DAY, SECOND
from streams.venues.core.venue import JoinResult, TradeRange
from streams.venues.kalshi import websocket
from streams.venues.kalshi.catalogue import TICKERS_PER_REQUEST, Catalogue
from streams.venues.kalshi.payloads import ArchiveCutoff, QuotePage, TradePage
from streams.venues.kalshi.signing import ApiKey

_MARKETS_PER_PART = 50
_CUTOFF_TTL_SECONDS = 3600
_CUTOFF_RECHECK_WINDOW = 7 * DAY
"""Trades this soon after the archive cutoff may be archived while they are being fetched."""


class KalshiConnector:
    """Implements `Venue`. Trades before a moving cutoff are served by a separate archive tier."""

    name = "kalshi"

    def __init__(self, context: HttpContext, settings: FeedSettings) -> None:
        kalshi = settings.kalshi
        self._key = None
        if kalshi.key_id and kalshi.key_file:
            self._key = ApiKey(kalshi.key_id.get_secret_value(), kalshi.key_file)
        self._session = context.session
        self._socket_url = kalshi.socket_url
        sign_request = self._key.sign_request if self._key else None
        self._client = RestClient(context, kalshi.rest_url, kalshi.rate, sign_request)
        self._catalogue = Catalogue(self._client, miss_ttl=settings.poll)
        self._cutoff_ts = 0
        self._cutoff_expires_at = 0.0
        self.rest_lag = to_microseconds(kalshi.lag)
        self.reorder_window = to_microseconds(kalshi.reorder)
        self.has_socket = bool(self._key and kalshi.socket_url)

    def get_time(self) -> int:
        return self._client.get_time()

    async def prepare_connection(self) -> None:
        if self._key:
            # Public endpoints accept any key, so verify it on one that requires authentication.
            await self._client.request_json("GET", "account/limits")
        await self._refresh_cutoff()

    async def stream_records(self, on_record: Callable[[RawTrade | Quote], None]) -> None:
        assert self._key
        await websocket.stream_records(self._session, self._socket_url, self._key, on_record)

    def split_range(self, trade_range: TradeRange) -> list[TradeRange]:
        starts = range(trade_range.since, trade_range.until, DAY)
        return [TradeRange(start, min(start + DAY, trade_range.until)) for start in starts]

    async def plan_download(
        self, trade_range: TradeRange, market_filter: MarketFilter
    ) -> list[TradeRange]:
        if not market_filter.names:
            return self.split_range(trade_range)
        since, until, _ = trade_range
        tickers = {
            listing.ticker
            async for listing in self._catalogue.scan_matching_listings(market_filter)
            if listing.created_time < until and (listing.settlement_ts or until) >= since
        }
        batches = split_into_batches(tickers, _MARKETS_PER_PART)
        return [TradeRange(since, until, batch) for batch in batches]

    async def fetch_trade_pages(self, trade_range: TradeRange) -> AsyncIterator[list[RawTrade]]:
        if self._cutoff_expires_at <= time.monotonic():
            await self._refresh_cutoff()
        since, until, tickers = trade_range
        cutoff_ts = self._cutoff_ts
        tier_bounds = {
            "markets/trades": (max(since, cutoff_ts), until),
            "historical/trades": (since, min(until, cutoff_ts)),
        }
        for ticker in tickers or [""]:
            for path, (tier_since, tier_until) in tier_bounds.items():
                if tier_since < tier_until:
                    async for page in self._fetch_tier_pages(path, tier_since, tier_until, ticker):
                        yield page
        # Trades that were archived in the meantime would be missing from both tiers' responses.
        if since < cutoff_ts + _CUTOFF_RECHECK_WINDOW and until > cutoff_ts:
            await self._refresh_cutoff()
            if self._cutoff_ts > max(cutoff_ts, since):
                raise ProbbotError(
                    "Kalshi archived trades while they were being fetched: run the command again"
                )

    async def join_markets(self, raw_trades: Sequence[RawTrade]) -> JoinResult:
        markets = await self._catalogue.markets.get_many(raw.market for raw in raw_trades)
        return JoinResult(
            [Trade(raw, markets[raw.market]) for raw in raw_trades if raw.market in markets],
            [raw for raw in raw_trades if raw.market not in markets],
        )

    def strip_lookahead(self, market: Market) -> Market:
        return replace(market, ticks=())

    async def fetch_quotes(self, markets: Sequence[Market]) -> list[Quote]:
        quotes = []
        for tickers in split_into_batches((market.id for market in markets), TICKERS_PER_REQUEST):
            query: Query = {"tickers": ",".join(tickers), "limit": TICKERS_PER_REQUEST}
            page = await self._client.get(QuotePage, "markets", query)
            quotes += [top_of_book.to_quote(self.get_time()) for top_of_book in page.markets]
        return quotes

    async def fetch_resolutions(
        self, market_ids: Collection[str], since: int | None = None
    ) -> list[Resolution]:
        if since is None:
            listings = []
            for tickers in split_into_batches(market_ids, TICKERS_PER_REQUEST):
                listings += await self._catalogue.fetch_listings(tickers)
        else:
            query: Query = {
                "status": "settled",
                "min_settled_ts": since // SECOND,
                "mve_filter": "exclude",
            }
            listings = [row async for row in self._catalogue.scan_listings("markets", query)]
        return [
            resolution
            for listing in listings
            if listing.ticker in market_ids and (resolution := listing.to_resolution())
        ]

    async def _refresh_cutoff(self) -> None:
        cutoff = await self._client.get(ArchiveCutoff, "historical/cutoff")
        self._cutoff_ts = cutoff.trades_created_ts
        self._cutoff_expires_at = time.monotonic() + _CUTOFF_TTL_SECONDS

    async def _fetch_tier_pages(
        self, path: str, since: int, until: int, ticker: str
    ) -> AsyncIterator[list[RawTrade]]:
        """Yield one tier's trades in the market `ticker`, or in all markets if it is empty."""
        # Kalshi does not document whether the bounds are inclusive: widen them and filter here.
        query: dict[str, str | int] = {
            "min_ts": max(0, since // SECOND - 1),
            "max_ts": until // SECOND + 2,
            "limit": 1000,
        }
        if ticker:
            query["ticker"] = ticker
        async for page in self._client.fetch_pages(TradePage, path, query):
            yield [
                trade.to_raw_trade()
                for trade in page.trades
                if since <= trade.created_time < until
                and trade.is_order_book_trade()
                and ticker in ("", trade.ticker)
            ]
