"""Kalshi's REST and WebSocket payloads. Field names are those of the API."""

from typing import Annotated, Any

from pydantic import AliasChoices, Field

from streams.venues.client.payload import (
    NonEmptyStr,
    OptionalTimestamp,
    Payload,
    Price,
    Size,
    Timestamp,
)
from streams.venues.client.rest import Page
from streams.venues.core.records import Quote, RawTrade, Resolution

UnixMilliseconds = Annotated[int, Field(gt=10**12, lt=10**13)]


class _TradeFields(Payload):
    trade_id: NonEmptyStr
    ticker: NonEmptyStr = Field(validation_alias=AliasChoices("ticker", "market_ticker"))
    yes_price_dollars: Price
    count_fp: Size
    taker_outcome_side: str
    is_block_trade: bool | None = None

    def is_order_book_trade(self) -> bool:
        """Return False for combos, and for block trades, whose price was not publicly available."""
        return not (self.is_block_trade or self.ticker.startswith("KXMVE"))

    def _build_raw_trade(self, ts: int) -> RawTrade:
        taker = self.taker_outcome_side if self.taker_outcome_side in ("yes", "no") else None
        price, size = self.yes_price_dollars, self.count_fp
        return RawTrade(self.trade_id, ts, self.ticker, price, size, taker)


class RestTrade(_TradeFields):
    created_time: Timestamp

    def to_raw_trade(self) -> RawTrade:
        return self._build_raw_trade(self.created_time)


class SocketTrade(_TradeFields):
    ts_ms: UnixMilliseconds

    def to_raw_trade(self) -> RawTrade:
        return self._build_raw_trade(self.ts_ms * 1000)


class TopOfBook(Payload):
    ticker: NonEmptyStr = Field(validation_alias=AliasChoices("ticker", "market_ticker"))
    yes_bid_dollars: Price
    yes_ask_dollars: Price
    yes_bid_size_fp: Size | None = None
    yes_ask_size_fp: Size | None = None

    def to_quote(self, ts: int) -> Quote:
        sizes = self.yes_bid_size_fp, self.yes_ask_size_fp
        return Quote(self.ticker, ts, self.yes_bid_dollars, self.yes_ask_dollars, *sizes)


class TickerMessage(TopOfBook):
    ts_ms: UnixMilliseconds


class Frame(Payload):
    """The WebSocket envelope. `seq` numbers the frames of the subscription `sid`."""

    type: str
    sid: int | None = None
    seq: int | None = None
    msg: Any = None


class ErrorMessage(Payload):
    code: int
    msg: str = ""


class PriceRange(Payload):
    end: Price
    step: Price


class Listing(Payload):
    """A market. `close_time` is not read, because Kalshi rewrites it when a market ends early."""

    ticker: NonEmptyStr
    event_ticker: NonEmptyStr
    status: str
    result: str
    title: str | None = None
    yes_sub_title: str | None = None
    created_time: Timestamp
    expected_expiration_time: OptionalTimestamp = None
    latest_expiration_time: Timestamp
    settlement_ts: OptionalTimestamp = None
    price_ranges: list[PriceRange] | None = None

    def to_resolution(self) -> Resolution | None:
        """Return the resolution, or None while it can be disputed. A fractional payout is void."""
        if self.status != "finalized" or not self.result:
            return None
        # The fallback is the latest possible time, which cannot leak the result early.
        ts = self.settlement_ts or self.latest_expiration_time
        if self.result == "yes":
            return Resolution(self.ticker, ts, "yes")
        return Resolution(self.ticker, ts, "no" if self.result == "no" else "void")


class Event(Payload):
    event_ticker: NonEmptyStr
    series_ticker: NonEmptyStr
    title: str | None = None
    fee_multiplier_override: Size | None = None
    fee_type_override: str | None = None


class Series(Payload):
    ticker: NonEmptyStr
    category: str | None
    fee_type: str
    fee_multiplier: Size


class _CursorPage(Page):
    cursor: str | None

    def get_next_cursor(self) -> str | None:
        return self.cursor


class TradePage(_CursorPage):
    trades: list[RestTrade]


class MarketPage(_CursorPage):
    markets: list[Listing]


class QuotePage(_CursorPage):
    markets: list[TopOfBook]


class EventPage(_CursorPage):
    events: list[Event]


class SeriesResponse(Payload):
    series: Series


class SeriesList(Payload):
    series: list[Series]


class ArchiveCutoff(Payload):
    trades_created_ts: Timestamp
