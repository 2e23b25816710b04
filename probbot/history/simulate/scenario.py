"""The parameters of a simulation."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from probbot.errors import InvalidInput
from probbot.settings.section import Section

MAX_TRADES = 100_000_000
MAX_MARKETS = 20_000_000

_Fraction = Annotated[float, Field(ge=0, le=1)]
_Days = Annotated[float, Field(ge=1e-6, le=20_000)]
_MarketCount = Annotated[int, Field(ge=1, le=100)]


class Scenario(Section):
    """A simulated venue. By default, each price is the true probability rounded to a cent."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    """The same scenario and seed give the same data."""
    start: datetime = datetime(2020, 1, 1, tzinfo=UTC)
    """When trading begins; UTC if it has no time zone."""
    events: int = Field(default=20_000, ge=1, le=MAX_MARKETS)
    """The number of events."""
    days: _Days = 360
    """The number of days over which events open."""
    growth: float = Field(default=1, ge=1e-3, le=1e6)
    """The rate of new events on the last day, as a multiple of the rate on the first."""
    life: tuple[_Days, _Days] = (1, 4)
    """The minimum and maximum days from an event's opening to its scheduled close."""
    settles_after: float = Field(default=0.15, ge=0.001, le=2)
    """The delay from close to resolution, as a fraction of `life`. Information keeps arriving."""
    siblings: tuple[_MarketCount, _MarketCount] = (1, 4)
    """The minimum and maximum markets per event. Of two or more, exactly one resolves YES."""
    categories: int = Field(default=6, ge=1, le=1_000_000)
    """The number of categories."""
    warm: bool = False
    """Begin with markets already open, rather than with an empty venue."""
    cut_off: bool = False
    """End the data after `days`, leaving markets open, rather than when all have settled."""

    trades_per_event: float = Field(default=25, gt=0, le=MAX_TRADES)
    """The mean number of trades sampled; those in an already decided market are then dropped."""
    tail: float = Field(default=1.2, ge=0, le=5)
    """The standard deviation of the logarithm of an event's activity."""
    ties: _Fraction = 0
    """The fraction of trades that repeat the time, market and side of the event's last trade."""

    early: _Fraction = 0
    """The fraction of events that ask "will it happen by the close?" and settle when it does."""
    correlation: _Fraction = 0
    """The fraction of variance that is common to events with one closing day or underlying."""
    underlyings: int = Field(default=0, ge=0, le=1_000_000)
    """The number of underlyings, named in `cluster`; at 0, events are grouped by closing day."""
    void: _Fraction = 0
    """The fraction of events whose markets are voided."""
    unresolved: _Fraction = 0
    """The fraction of events that never get a resolution."""

    slope: float = Field(default=1, ge=0.1, le=10)
    """The injected bias: the true log-odds are this many times the price's."""
    edge: float = Field(default=0, ge=0, le=0.5)
    """The expected profit of a YES contract bought at the ask, after the fee."""
    biased_categories: int | None = Field(default=None, ge=0)
    """Apply `slope` or `edge` only to this many categories, the first ones."""
    bias_ends: float | None = Field(default=None, ge=0, le=20_000)
    """The day from which prices are fair."""

    tick: float = Field(default=0.01, ge=0, le=0.1)
    """Prices are multiples of this; at 0 they are not rounded."""
    clip: bool = False
    """Keep trading a decided market, at the lowest or highest price."""
    spread: float = Field(default=0, ge=0, le=0.5)
    """The ask minus the bid. A YES taker pays the ask, and a NO taker sells at the bid."""
    fee_rate: float | None = Field(default=None, ge=0, le=0.5)
    """Write `fee_rate`: a taker pays this times price × (1 − price)."""
    takers: bool = False
    """Write `taker`."""
    quotes: bool = False
    """Write `bid` and `ask`."""
    sizes: bool = False
    """Write `size`, and with quotes `bid_size` and `ask_size`."""
    labels: bool = False
    """Write `id` and `title`, which make a record as long as a real venue's."""

    @property
    def candidate_trade_count(self) -> int:
        """The number of trades sampled, before those in decided markets are dropped."""
        return round(self.events * self.trades_per_event)

    def but(self, /, **changes: object) -> Self:
        """Return a validated copy with `changes` applied.

        >>> Scenario().but(spread=0.04).spread
        0.04
        """
        try:
            return self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            detail = error.errors()[0]
            name = detail["loc"][0] if detail["loc"] else "scenario"
            raise InvalidInput(f"{name}: {detail['msg'].removeprefix('Value error, ')}") from None

    @field_validator("life", "siblings", mode="before")
    @classmethod
    def _parse_range(cls, value: object) -> object:
        """Accept a pair, the string "MIN,MAX", or one value for both bounds."""
        bounds = value.split(",") if isinstance(value, str) else value
        if not isinstance(bounds, list | tuple):
            return (bounds, bounds)
        return (*bounds, *bounds) if len(bounds) == 1 else bounds

    @field_validator("start")
    @classmethod
    def _validate_start(cls, start: datetime) -> datetime:
        if not 1971 <= start.year <= 2200:
            raise ValueError("must be between the years 1971 and 2200")
        return start if start.tzinfo else start.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.life[0] > self.life[1] or self.siblings[0] > self.siblings[1]:
            raise ValueError("life and siblings must be MIN,MAX with MIN <= MAX")
        if self.edge and self.slope != 1:
            raise ValueError("set slope or edge, not both")
        if self.void + self.unresolved > 1:
            raise ValueError("void + unresolved must be at most 1")
        if self.tick and (self.tick < 1e-6 or abs(round(1 / self.tick) * self.tick - 1) > 1e-9):
            raise ValueError("tick must divide 1, as 0.01 and 0.001 do")
        max_market_count = self.events * self.siblings[1]
        if self.candidate_trade_count > MAX_TRADES or max_market_count > MAX_MARKETS:
            raise ValueError(f"at most {MAX_TRADES:,} trades and {MAX_MARKETS:,} markets")
        return self
