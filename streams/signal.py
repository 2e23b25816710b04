"""The typed model of a record on the signal topic."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator

Probability = Annotated[float, Field(ge=0, le=1)]


class Signal(BaseModel):
    """A price outside its credible interval, or the withdrawal of such a signal."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    id: str = Field(min_length=1)
    """The deduplication key: a redelivered signal has the same id."""
    ts: AwareDatetime
    """The time of the trade or resolution that caused it."""
    status: Literal["open", "withdrawn"]
    """Whether this opens a signal or withdraws an earlier one."""
    withdraws: str | None = None
    """On a withdrawal, the id of the earlier signal."""
    venue: str | None = None
    """The venue that lists the market."""
    market: str
    """The market's name at its venue."""
    event: str | None = None
    """The group of sibling markets."""
    category: str | None = None
    """The market's category."""
    cluster: str | None = None
    """Groups events with the same underlying."""
    title: str | None = None
    """The market's question. This is untrusted text: escape it before display."""
    url: str | None = None
    """The market's web page."""
    side: Literal["yes", "no"]
    """The underpriced side. A withdrawal repeats that of the earlier signal."""
    price: Probability | None = None
    """The price of YES."""
    prob: Probability | None = None
    """The estimated probability of YES."""
    low: Probability | None = None
    """The lower bound of its credible interval."""
    high: Probability | None = None
    """The upper bound of its credible interval."""
    edge: float | None = None
    """Probability minus price, for the signal's side, before fees."""
    bucket: str | None = None
    """The bucket whose posterior priced the trade."""
    n: float | None = None
    """The number of trials in that posterior, after decay."""
    role: Literal["take", "make"] | None = None
    """Whether to take liquidity or to post a resting order."""
    limit: float | None = None
    """The limit price for one contract of the signal's side."""
    fee: float | None = None
    """The venue's fee for one such contract."""
    expected: float | None = None
    """Expected profit per filled contract after fees, estimated from paper trading."""
    stake: float | None = Field(None, ge=0, le=1)
    """The suggested fraction of the bankroll."""
    contracts: int | None = Field(None, ge=0, lt=2**63)
    """That stake in contracts, when a bankroll is set."""
    tradeable: bool | None = None
    """Whether the stake is above zero."""

    @field_validator("ts")
    @classmethod
    def _convert_to_utc(cls, ts: datetime) -> datetime:
        try:
            return ts.astimezone(UTC)
        except OverflowError:
            raise ValueError("the year is out of range") from None
