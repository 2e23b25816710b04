"""Joining raw trades to their markets and filtering them."""

import logging
from collections.abc import Sequence

from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.records import RawTrade, Trade
from streams.venues.core.venue import JoinResult, Venue

log = logging.getLogger(__name__)


async def select_trades(
    venue: Venue, market_filter: MarketFilter, raw_trades: Sequence[RawTrade], is_historical: bool
) -> JoinResult:
    """Join `raw_trades` to their markets; keep those that match and have `0 < price < 1`.

    With `is_historical`, market fields that are valid only at the time of the lookup are removed.
    """
    joined = await venue.join_markets(raw_trades)
    markets = {trade.market.id: trade.market for trade in joined.trades}
    matching_markets = {
        market_id: venue.strip_lookahead(market) if is_historical else market
        for market_id, market in markets.items()
        if market_filter.is_match(market)
    }
    matching_trades = [
        Trade(raw, matching_markets[raw.market])
        for raw, *_ in joined.trades
        if raw.market in matching_markets
    ]
    valid_trades = [trade for trade in matching_trades if 0 < trade.raw.price < 1]
    if dropped_count := len(matching_trades) - len(valid_trades):
        log.warning("dropped %d trades with a price of 0 or 1", dropped_count)
    return JoinResult(valid_trades, joined.unlisted)
