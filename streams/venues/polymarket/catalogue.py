"""Polymarket's markets, tokens and resolutions."""

import math
from collections.abc import AsyncIterator, Sequence
from typing import Literal

from streams.venues.client.cache import BatchCache, split_into_batches
from streams.venues.client.rest import Query, RestClient
from streams.venues.core.records import Market, Resolution
from streams.venues.polymarket.market_mapping import build_market
from streams.venues.polymarket.payloads import (
    Listing,
    MarketPage,
    OracleState,
    OracleStateList,
    Token,
    TokenList,
)

IDS_PER_REQUEST = 50
CONDITIONS_PER_DATA_REQUEST = 20
"""The Data API's limit on the ids in its `condition` parameter."""


class Catalogue:
    """Fetches markets from the Gamma API, and tokens and oracle states from the Data API.

    Markets and tokens are cached. An unknown id is retried after `miss_ttl` seconds.
    """

    def __init__(self, gamma_client: RestClient, data_client: RestClient, miss_ttl: float) -> None:
        self._gamma_client = gamma_client
        self._data_client = data_client
        self.markets = BatchCache(
            self._fetch_markets,
            IDS_PER_REQUEST,
            ttl=600,
            miss_ttl=miss_ttl,
            merge=Market.merge_update,
        )
        self.tokens = BatchCache(self._fetch_tokens, IDS_PER_REQUEST, ttl=86400, miss_ttl=miss_ttl)

    async def scan_listings(
        self, closed: bool, market_ids: Sequence[str] = ()
    ) -> AsyncIterator[Listing]:
        """Yield the closed or the open markets among `market_ids`, or all if that is empty."""
        query: Query = {
            "closed": "true" if closed else "false",
            "version": ["v1", "v2"],
            "include_tag": "true",
            "limit": 100,
            "condition_ids": market_ids,
        }
        pages = self._gamma_client.fetch_pages(MarketPage, "markets/keyset", query, "after_cursor")
        async for page in pages:
            for listing in page.markets:
                if not market_ids or listing.conditionId in market_ids:
                    yield listing

    async def fetch_resolutions(self, market_ids: list[str]) -> list[Resolution]:
        """Return the final results among at most `IDS_PER_REQUEST` markets."""
        scan = self.scan_listings(closed=True, market_ids=market_ids)
        listings = [listing async for listing in scan if listing.closed]
        oracle_states = await self._fetch_oracle_states([row.conditionId for row in listings])
        resolutions = []
        for listing in listings:
            oracle_state = oracle_states.get(listing.conditionId)
            result = _classify_payout(listing.outcomePrices)
            if result and await self._is_final(listing, oracle_state):
                resolved_at = oracle_state.resolved_at if oracle_state else None
                reported_ts = max(listing.closedTime or 0, resolved_at or 0)
                ts = reported_ts or listing.updatedAt or self._data_client.get_time()
                resolutions.append(Resolution(listing.conditionId, ts, result))
        return resolutions

    async def _is_final(self, listing: Listing, oracle_state: OracleState | None) -> bool:
        statuses = listing.umaResolutionStatus, listing.resolutionStatus
        if "resolved" in statuses:
            return oracle_state is None or oracle_state.status == "resolved"
        yes_price = listing.outcomePrices[0]
        if any(statuses) or yes_price not in (0, 0.5, 1) or not listing.token_ids:
            return False
        # Without a status, `outcomePrices` may be the last traded prices: the token must confirm.
        tokens = await self._fetch_tokens([listing.token_ids[0]])
        return any(token.resolved and token.final_price == yes_price for token in tokens.values())

    async def _fetch_oracle_states(self, market_ids: list[str]) -> dict[str, OracleState]:
        states: dict[str, OracleState] = {}
        for batch in split_into_batches(market_ids, CONDITIONS_PER_DATA_REQUEST):
            query = {"condition": ",".join(batch)}
            response = await self._data_client.get(OracleStateList, "v2/resolutions", query)
            states |= {state.condition_id: state for state in response.data}
        return states

    async def _fetch_markets(self, market_ids: list[str]) -> dict[str, Market]:
        markets: dict[str, Market] = {}
        for closed in (False, True):
            if missing_ids := [market_id for market_id in market_ids if market_id not in markets]:
                async for listing in self.scan_listings(closed, missing_ids):
                    markets[listing.conditionId] = build_market(listing)
        return markets

    async def _fetch_tokens(self, token_ids: list[str]) -> dict[str, Token]:
        query = {"token_id": ",".join(token_ids)}
        response = await self._data_client.get(TokenList, "v2/tokens", query)
        return {token.token_id: token for token in response.data if token.token_id in token_ids}


def _classify_payout(prices: Sequence[float]) -> Literal["yes", "no", "void"] | None:
    """Return the first outcome's result, or None unless `prices` are two values that sum to 1."""
    if len(prices) != 2 or not math.isclose(sum(prices), 1):
        return None
    return "yes" if prices[0] == 1 else "no" if prices[0] == 0 else "void"
