"""Kalshi's market metadata, joined from markets, events and series."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from streams.venues.client.cache import BatchCache, split_into_batches
from streams.venues.client.rest import NotFoundError, Query, RestClient
from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.records import Market
from streams.venues.kalshi.payloads import (
    Event,
    EventPage,
    Listing,
    MarketPage,
    Series,
    SeriesList,
    SeriesResponse,
)

TICKERS_PER_REQUEST = 100

_TIER_PATHS = ("markets", "historical/markets")
"""The live tier and the archive. Each silently omits the other's markets."""
_TAKER_FEE_RATE = 0.07


class Catalogue:
    """Fetches and caches market metadata. An unknown ticker is retried after `miss_ttl` seconds."""

    def __init__(self, client: RestClient, miss_ttl: float) -> None:
        self._client = client
        self._events = BatchCache(
            self._fetch_events, TICKERS_PER_REQUEST, ttl=3600, miss_ttl=miss_ttl
        )
        self._series = BatchCache(self._fetch_series, batch_size=1, ttl=6 * 3600, miss_ttl=miss_ttl)
        self.markets = BatchCache(
            self._fetch_markets,
            TICKERS_PER_REQUEST,
            ttl=600,
            miss_ttl=miss_ttl,
            merge=Market.merge_update,
        )

    async def fetch_listings(self, tickers: list[str]) -> list[Listing]:
        """Return the listings of at most `TICKERS_PER_REQUEST` tickers, from either tier."""
        listings, missing_tickers = [], set(tickers)
        for path in _TIER_PATHS:
            if missing_tickers:
                query = {"tickers": ",".join(sorted(missing_tickers))}
                async for listing in self.scan_listings(path, query):
                    if listing.ticker in missing_tickers:
                        missing_tickers.remove(listing.ticker)
                        listings.append(listing)
        return listings

    async def scan_listings(self, path: str, query: Query) -> AsyncIterator[Listing]:
        async for page in self._client.fetch_pages(MarketPage, path, {**query, "limit": 1000}):
            for listing in page.markets:
                yield listing

    async def scan_matching_listings(self, market_filter: MarketFilter) -> AsyncIterator[Listing]:
        """Yield the listings that a non-empty `market_filter` names, possibly with duplicates."""
        market_tickers = (name.upper() for name in market_filter.markets)
        for tickers in split_into_batches(market_tickers, TICKERS_PER_REQUEST):
            for listing in await self.fetch_listings(tickers):
                yield listing
        series_tickers = {name.upper() for name in market_filter.series}
        if market_filter.categories:
            series_tickers |= {
                series.ticker
                for series in (await self._client.get(SeriesList, "series")).series
                if (series.category or "").lower() in market_filter.categories
            }
        for series_ticker in sorted(series_tickers):
            for path in _TIER_PATHS:
                async for listing in self.scan_listings(path, {"series_ticker": series_ticker}):
                    yield listing

    async def _fetch_markets(self, tickers: list[str]) -> dict[str, Market]:
        listings = await self.fetch_listings(tickers)
        events = await self._events.get_many(listing.event_ticker for listing in listings)
        series = await self._series.get_many(event.series_ticker for event in events.values())
        return {
            listing.ticker: _build_market(listing, event, series[event.series_ticker])
            for listing in listings
            if (event := events.get(listing.event_ticker)) and event.series_ticker in series
        }

    async def _fetch_events(self, tickers: list[str]) -> dict[str, Event]:
        query: Query = {"tickers": ",".join(tickers), "limit": 200}
        pages = self._client.fetch_pages(EventPage, "events", query)
        return {event.event_ticker: event async for page in pages for event in page.events}

    async def _fetch_series(self, tickers: list[str]) -> dict[str, Series]:
        (ticker,) = tickers
        try:
            return {ticker: (await self._client.get(SeriesResponse, f"series/{ticker}")).series}
        except NotFoundError:
            return {}


def _build_market(listing: Listing, event: Event, series: Series) -> Market:
    fee_override = event.fee_multiplier_override
    fee_multiplier = series.fee_multiplier if fee_override is None else fee_override
    has_quadratic_fee = (event.fee_type_override or series.fee_type).startswith("quadratic")
    title = listing.title
    if event.title:
        title = " ".join(filter(None, (event.title, listing.yes_sub_title)))
    return Market(
        id=listing.ticker,
        event=listing.event_ticker,
        series=series.ticker,
        cluster=series.ticker,
        category=series.category or None,
        title=title,
        url=f"https://kalshi.com/markets/{quote(series.ticker.lower(), safe='')}",
        closes_at=listing.expected_expiration_time or listing.latest_expiration_time,
        closed=listing.status == "finalized",
        fee_rate=_TAKER_FEE_RATE * fee_multiplier if has_quadratic_fee else None,
        ticks=tuple(sorted((band.end, band.step) for band in listing.price_ranges or ())),
    )
