"""Opening a venue's connector by name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from streams.config.feed import FeedSettings
from streams.venues.client.rest import HttpContext
from streams.venues.core.venue import Venue
from streams.venues.kalshi.connector import KalshiConnector
from streams.venues.polymarket.connector import PolymarketConnector


@asynccontextmanager
async def open_venue(
    venue_name: str, settings: FeedSettings, max_attempts: int | None
) -> AsyncIterator[Venue]:
    """Yield a prepared connector for "kalshi" or "polymarket".

    `max_attempts` limits the attempts for each request; None retries indefinitely.
    """
    timeout = aiohttp.ClientTimeout(total=60, sock_connect=10, sock_read=20)
    async with aiohttp.ClientSession(timeout=timeout, headers={"User-Agent": "probbot"}) as session:
        connector_type = KalshiConnector if venue_name == "kalshi" else PolymarketConnector
        context = HttpContext(session, settings.backoff, max_attempts)
        venue: Venue = connector_type(context, settings)
        await venue.prepare_connection()
        yield venue
