"""Polymarket's payloads, with the APIs' field names. Wallets and user names are never read."""

import re
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from streams.venues.client.payload import NonEmptyStr, OptionalTimestamp, Payload, Price, Size
from streams.venues.client.rest import Page
from streams.venues.core.records import Quote, RawTrade
from streams.venues.core.timestamps import SECOND


def is_condition_id(text: str) -> bool:
    """Return whether `text` is a normalized condition id: 0x and 64 lower-case hex digits."""
    return re.fullmatch(r"0x[0-9a-f]{64}", text) is not None


def _normalize_condition_id(text: str) -> str:
    """Convert to lower case, and pad an id of 62 hex digits to 64."""
    return text.lower() + "00" if len(text) == 64 else text.lower()


def _decode_array(value: Any) -> Any:
    """Gamma sends an array either directly or as a JSON string."""
    return orjson.loads(value) if value and isinstance(value, str) else value or []


ConditionId = Annotated[str, AfterValidator(_normalize_condition_id)]
GammaArray = BeforeValidator(_decode_array)


class TakerTrade(Payload):
    """A matched taker order. The Data API and the WebSocket name its fields differently."""

    condition_id: ConditionId = Field(validation_alias=AliasChoices("condition_id", "conditionId"))
    token_id: NonEmptyStr = Field(validation_alias=AliasChoices("token_id", "asset"))
    transaction_hash: NonEmptyStr = Field(
        validation_alias=AliasChoices("transaction_hash", "transactionHash")
    )
    side: NonEmptyStr
    price: Price
    size: Size
    timestamp: int = Field(gt=10**9, lt=10**10)

    def is_combo(self) -> bool:
        """Return whether the condition id belongs to the combo module, 0x03.

        A structured id starts with its module and ends in zeros; an older id is a plain hash.
        """
        return self.condition_id.startswith("0x03") and self.condition_id.endswith("00000000")

    def to_raw_trade(self) -> RawTrade:
        # The id excludes the timestamp, which differs between the Data API and the WebSocket.
        trade_id = f"{self.transaction_hash.lower()}:{self.token_id[-12:]}:{self.side[0].lower()}"
        taker = {"BUY": "yes", "SELL": "no"}.get(self.side)
        ts = self.timestamp * SECOND
        return RawTrade(
            trade_id, ts, self.condition_id, self.price, self.size, taker, self.token_id
        )


class Frame(Payload):
    """The WebSocket envelope."""

    topic: str | None = None
    type: str | None = None
    payload: Any = None


class Pagination(Payload):
    has_more: bool
    next_cursor: str | None = None


class TradePage(Page):
    data: list[TakerTrade]
    pagination: Pagination

    def get_next_cursor(self) -> str | None:
        return self.pagination.next_cursor if self.pagination.has_more else None


class SlugReference(Payload):
    """A tag or a series."""

    slug: str | None = None


class Event(Payload):
    slug: str | None = None
    seriesSlug: str | None = None
    series: Annotated[tuple[SlugReference, ...], GammaArray] = ()


class FeeSchedule(Payload):
    rate: Price


class Listing(Payload):
    """A market in the Gamma API."""

    conditionId: ConditionId
    question: str | None = None
    slug: str | None = None
    closed: bool
    version: str | None = None
    clobTokenIds: Annotated[tuple[str, ...], GammaArray] = ()
    positionIds: Annotated[tuple[str, ...], GammaArray] = ()
    outcomePrices: Annotated[tuple[float, ...], GammaArray] = ()
    umaResolutionStatus: str | None = None
    resolutionStatus: str | None = None
    endDate: OptionalTimestamp = None
    closedTime: OptionalTimestamp = None
    updatedAt: OptionalTimestamp = None
    category: str | None = None
    tags: Annotated[tuple[SlugReference, ...], GammaArray] = ()
    events: Annotated[tuple[Event, ...], GammaArray] = ()
    negRiskMarketID: str | None = None
    orderPriceMinTickSize: Price | None = None
    feesEnabled: bool | None = None
    feeSchedule: FeeSchedule | None = None

    @property
    def token_ids(self) -> tuple[str, ...]:
        return self.positionIds if self.version == "v2" else self.clobTokenIds


class MarketPage(Page):
    markets: list[Listing]
    next_cursor: str | None = None

    def get_next_cursor(self) -> str | None:
        return self.next_cursor


class Token(Payload):
    token_id: NonEmptyStr
    condition_id: ConditionId
    module: str | None = None
    outcome_index: int | None
    clob_index: int | None = None
    resolved: bool | None = None
    final_price: float | None = None

    def get_outcome_index(self) -> int | None:
        """Return `clob_index`, or `outcome_index` for an outcome's second token, which has none."""
        return self.outcome_index if self.clob_index is None else self.clob_index


class TokenList(Payload):
    data: list[Token]


class OracleState(Payload):
    condition_id: ConditionId
    status: str
    resolved_at: OptionalTimestamp = None


class OracleStateList(Payload):
    data: list[OracleState]


class PriceLevel(Payload):
    price: Price
    size: Size


class OrderBook(Payload):
    asset_id: NonEmptyStr
    bids: list[PriceLevel]
    asks: list[PriceLevel]

    def to_quote(self, market_id: str, ts: int) -> Quote:
        """Return the best bid and ask. The book must be that of the YES token."""
        bid, bid_size = max(((level.price, level.size) for level in self.bids), default=(0.0, 0.0))
        ask, ask_size = min(((level.price, level.size) for level in self.asks), default=(1.0, 0.0))
        return Quote(market_id, ts, bid, ask, bid_size, ask_size)


class OrderBookList(Payload):
    books: list[OrderBook]
