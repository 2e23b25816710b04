"""Venue-independent records. Timestamps are Unix microseconds."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple


class RawTrade(NamedTuple):
    """A trade before it is joined to its market.

    If `token` is set, `price` and `taker` refer to that token, which may be either outcome.
    """

    id: str
    ts: int
    market: str
    price: float
    size: float
    taker: str | None
    token: str = ""


class Quote(NamedTuple):
    """The best bid and ask for YES. A bid of 0 or an ask of 1 means an empty side."""

    market: str
    ts: int
    bid: float
    ask: float
    bid_size: float | None
    ask_size: float | None


class Resolution(NamedTuple):
    """A market's final result. `ts` is when the venue says that it became known."""

    market: str
    ts: int
    result: Literal["yes", "no", "void"]


@dataclass(frozen=True, slots=True)
class Market:
    """A market's metadata, from the venue's listing."""

    id: str
    event: str
    series: str | None
    cluster: str | None
    category: str | None
    title: str | None
    url: str | None
    closes_at: int | None
    closed: bool
    fee_rate: float | None
    ticks: tuple[tuple[float, float], ...]
    """(highest price, tick size) for each price range, in ascending order."""
    tokens: tuple[str, ...] = ()
    """Polymarket's token ids, YES first."""

    def get_tick_size(self, price: float) -> float | None:
        return next((size for max_price, size in self.ticks if price <= max_price), None)

    def merge_update(self, update: "Market") -> "Market":
        """Return `update` with the `closes_at` that was seen first, since venues rewrite it."""
        return replace(update, closes_at=self.closes_at or update.closes_at)


class Trade(NamedTuple):
    """A trade joined to its market. The price and taker of `raw` refer to YES."""

    raw: RawTrade
    market: Market
    quote: Quote | None = None
