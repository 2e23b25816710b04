"""The settings of fees, paper orders and stakes."""

from types import MappingProxyType
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from probbot.settings.durations import Duration
from probbot.settings.section import Section

OTHER_VENUES = "other"

_Fraction = Annotated[float, Field(ge=0, le=1)]


class FeeSchedule(Section):
    """One venue's fee for a contract bought at the price p."""

    rate: _Fraction = 0
    """A taker pays rate × (p × (1 − p)) ^ exponent. A trade's `fee_rate` replaces it."""
    fixed_rate: bool = False
    """Use `rate` even where a trade has a `fee_rate`."""
    exponent: float = Field(default=1, ge=0, le=4)
    """See `rate`."""
    maker_share: _Fraction = 0
    """The share of that taker fee which a maker pays."""
    flat: _Fraction = 0
    """An additional fee in dollars per contract, for takers and makers."""
    of_price: _Fraction = 0
    """An additional fee as a share of the price, for takers and makers."""
    step: _Fraction = 0
    """The fee of a fill is rounded to a multiple of this many dollars; 0 leaves it exact."""
    rounding: Literal["up", "down"] = "up"
    """The direction in which the fee is rounded to `step`."""
    cash_step: _Fraction = 0
    """Price and fee together are then rounded up to this. Kalshi through a broker: 0.01."""


# Kalshi's schedule of 2026-07-07 and Polymarket's of 2026-11-20. Where the charge differs by
# market and the trade has no rate, these use a high typical rate: on Kalshi most makers pay
# nothing, and on Polymarket 0.05 is the highest rate.
_DEFAULT_FEES = MappingProxyType(
    {
        "kalshi": FeeSchedule(rate=0.07, maker_share=0.25, step=0.0001, cash_step=0.0001),
        "polymarket": FeeSchedule(rate=0.05, step=0.00001, rounding="down"),
        OTHER_VENUES: FeeSchedule(),
    }
)


class MoneySettings(Section):
    """Fees, paper orders and stakes."""

    bankroll: float | None = Field(None, gt=0, le=1e12)
    """Dollars. With it, a signal also gives its stake in contracts."""
    kelly: _Fraction = 0.25
    """The fraction of the Kelly stake to bet."""
    caution: float = Field(2, ge=0, le=10)
    """A stake is sized on the expected profit less this many standard deviations."""
    event_cap: _Fraction = 0.02
    """The largest share of the bankroll at stake in one event."""
    cluster_cap: _Fraction = 0.05
    """The largest share of the bankroll at stake in one cluster."""
    total_cap: _Fraction = 0.5
    """The largest share at stake at once, in the bankroll curve of a backtest."""
    hurdle: float = Field(0.1, ge=0)
    """The yearly return that a stake must be expected to beat until its market closes."""
    max_width: float = Field(0.2, gt=0, le=1)
    """An interval this wide or wider is never tradeable."""
    min_events: float = Field(50, ge=0)
    """The number of events with settled paper fills that a stake or a verdict requires."""
    min_periods: float = Field(10, ge=4)
    """The number of days, and of non-overlapping cluster periods, that those fills must span."""
    half_life: Literal["none"] | Annotated[Duration, Field(ge=86400)] = 365 * 86400.0
    """The event time in which a fill's weight in the track record halves, or "none"."""
    order_size: float = Field(100, ge=1, le=1e9)
    """Contracts in each paper order."""
    latency: Duration = 2
    """The minimum time from a signal to the fill of its paper order."""
    order_expiry: Duration = 86400
    """The maximum time from a signal to the fill of its paper order."""
    half_spread: float = Field(0.01, ge=0, le=0.5)
    """The amount added to a price that has no quote and no taker side."""
    fees: dict[str, FeeSchedule] = Field(default_factory=lambda: dict(_DEFAULT_FEES))
    """A schedule by venue; "other" covers unlisted venues. Omitted fields keep their defaults."""

    @field_validator("fees", mode="before")
    @classmethod
    def _merge_with_default_fees(cls, fees: Any) -> Any:
        if not isinstance(fees, dict):
            return fees
        merged: dict[str, Any] = dict(_DEFAULT_FEES)
        for venue, schedule in fees.items():
            default = _DEFAULT_FEES.get(str(venue).lower())
            if default and isinstance(schedule, dict):
                overrides = {
                    str(name).lower().replace("-", "_"): value for name, value in schedule.items()
                }
                merged[venue.lower()] = default.model_dump() | overrides
            else:
                merged[venue.lower() if default else venue] = schedule
        return merged
