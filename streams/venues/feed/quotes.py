"""An as-of join of trades with recent quotes."""

from collections import OrderedDict, deque

from streams.venues.core.records import Market, Quote, Trade
from streams.venues.core.timestamps import MINUTE

_MAX_ACTIVE_MARKETS = 300
_ACTIVITY_WINDOW = 10 * MINUTE
_MAX_QUOTES_PER_MARKET = 64
_MAX_QUOTED_MARKETS = 50_000
_QUOTE_RETENTION = 2 * MINUTE
"""No buffered trade needs a quote that is this much older than its market's newest."""


class QuoteCache:
    """Recent quotes by market.

    A quote that is `max_age` microseconds old is never attached to a trade, since its prices may
    no longer be available.
    """

    def __init__(self, max_age: int) -> None:
        self._max_age = max_age
        self._quotes: OrderedDict[str, deque[Quote]] = OrderedDict()
        self._last_trades: OrderedDict[str, Trade] = OrderedDict()

    def add(self, quote: Quote) -> None:
        quotes = self._quotes.setdefault(quote.market, deque(maxlen=_MAX_QUOTES_PER_MARKET))
        while quotes and quotes[0].ts < quote.ts - _QUOTE_RETENTION:
            quotes.popleft()
        quotes.append(quote)
        self._quotes.move_to_end(quote.market)
        if len(self._quotes) > _MAX_QUOTED_MARKETS:
            self._quotes.popitem(last=False)

    def attach_quote(self, trade: Trade) -> Trade:
        """Return `trade` with the newest quote at or before it, and mark its market as active.

        The quote is omitted if it is too old or if the trade's price is outside its spread.
        """
        raw = trade.raw
        self._last_trades[raw.market] = trade
        self._last_trades.move_to_end(raw.market)
        if len(self._last_trades) > _MAX_ACTIVE_MARKETS:
            self._last_trades.popitem(last=False)
        earlier_quotes = [quote for quote in self._quotes.get(raw.market, ()) if quote.ts <= raw.ts]
        quote = max(reversed(earlier_quotes), key=lambda quote: quote.ts, default=None)
        if quote and raw.ts - quote.ts < self._max_age and quote.bid <= raw.price <= quote.ask:
            return trade._replace(quote=quote)
        return trade

    def list_active_markets(self, now: int) -> list[Market]:
        """Return the most recently traded open markets, or none if quotes are disabled."""
        return [
            trade.market
            for trade in self._last_trades.values()
            if self._max_age and trade.raw.ts > now - _ACTIVITY_WINDOW and not trade.market.closed
        ]
