"""The interface through which feeds and downloads read a venue."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.records import Market, Quote, RawTrade, Resolution, Trade


class TradeRange(NamedTuple):
    """The trades with `since <= ts < until` in `markets`, or in all markets if that is empty.

    A download's manifest stores a range as a JSON array, so the field order is a file format.
    """

    since: int
    until: int
    markets: Sequence[str] = ()


class JoinResult(NamedTuple):
    """The trades whose market is listed, and the others. Combo trades are in neither list."""

    trades: list[Trade]
    unlisted: list[RawTrade]


class Venue(Protocol):
    """A read-only connector. Timestamps and durations are in microseconds."""

    name: str
    rest_lag: int
    """The longest delay between a trade and its appearance in `fetch_trade_pages`."""
    reorder_window: int
    """The longest time by which trades may arrive out of order."""
    has_socket: bool

    def get_time(self) -> int:
        """Return the local time, less its lead over the venue's last response about trades."""

    async def prepare_connection(self) -> None:
        """Fetch what later calls need. Raise `ProbbotError` if the venue rejects the API key."""

    async def stream_records(self, on_record: Callable[[RawTrade | Quote], None]) -> None:
        """Pass each record from the WebSocket to `on_record`, until `SocketError` is raised."""

    def split_range(self, trade_range: TradeRange) -> list[TradeRange]:
        """Split `trade_range` into consecutive ranges, as short as the API can serve."""

    async def plan_download(
        self, trade_range: TradeRange, market_filter: MarketFilter
    ) -> list[TradeRange]:
        """Return disjoint ranges that cover the trades of `trade_range` in matching markets."""

    def fetch_trade_pages(self, trade_range: TradeRange) -> AsyncIterator[list[RawTrade]]:
        """Yield pages of trades, newest first: overall, or within each market of the range."""

    async def join_markets(self, raw_trades: Sequence[RawTrade]) -> JoinResult:
        """Look up the market of each trade."""

    def strip_lookahead(self, market: Market) -> Market:
        """Return `market` without the fields that may have changed since a historical trade."""

    async def fetch_quotes(self, markets: Sequence[Market]) -> list[Quote]:
        """Return the current quotes of `markets`."""

    async def fetch_resolutions(
        self, market_ids: Collection[str], since: int | None = None
    ) -> list[Resolution]:
        """Return the final results of `market_ids`. Those known before `since` may be omitted."""
