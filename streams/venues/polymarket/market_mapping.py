"""Conversion of a Gamma listing to a `Market`."""

from urllib.parse import quote

from streams.venues.core.records import Market
from streams.venues.polymarket.payloads import Event, Listing

# A market has many tags, and gains more as news arrives. Only these broad tags set the category,
# and the first match in this order wins.
_CATEGORY_BY_TAG = {
    "sports": "Sports",
    "esports": "Sports",
    "crypto": "Crypto",
    "weather": "Weather",
    "mention-markets": "Mentions",
    "geopolitics": "Geopolitics",
    "elections": "Elections",
    "economy": "Economics",
    "finance": "Finance",
    "politics": "Politics",
    "tech": "Tech",
    "pop-culture": "Culture",
}
_KEYWORDS_BY_COIN = {
    "bitcoin": {"bitcoin", "btc"},
    "ethereum": {"ethereum", "eth"},
    "solana": {"solana", "sol"},
    "xrp": {"xrp", "ripple"},
    "dogecoin": {"dogecoin", "doge"},
    "bnb": {"bnb"},
}


def build_market(listing: Listing) -> Market:
    """Convert `listing`. The cluster is the coin of a crypto market, and otherwise the series."""
    event = listing.events[0] if listing.events else Event()
    slug, tags = listing.slug, {tag.slug for tag in listing.tags}
    tag_categories = (category for tag, category in _CATEGORY_BY_TAG.items() if tag in tags)
    category = next(tag_categories, listing.category)
    series = event.seriesSlug or next((series.slug for series in event.series), None)
    words = tags | set((slug or "").split("-")) if category == "Crypto" else set()
    coin = next((coin for coin, keywords in _KEYWORDS_BY_COIN.items() if keywords & words), None)
    fee_rate = listing.feeSchedule.rate if listing.feeSchedule else None
    tick_size = listing.orderPriceMinTickSize
    return Market(
        id=listing.conditionId,
        event=event.slug or listing.negRiskMarketID or listing.conditionId,
        series=series,
        cluster=coin or series,
        category=category or None,
        title=listing.question,
        url=f"https://polymarket.com/market/{quote(slug, safe='')}" if slug else None,
        closes_at=listing.endDate,
        closed=listing.closed,
        fee_rate=0.0 if listing.feesEnabled is False else fee_rate,
        ticks=((1.0, tick_size),) if tick_size else (),
        tokens=listing.token_ids,
    )
