"""Named scenarios."""

from collections.abc import Mapping
from types import MappingProxyType

from probbot.errors import InvalidInput
from probbot.history.simulate.scenario import MAX_TRADES, Scenario

_BUSY_TRADES_PER_HOUR = 50_000
_BUSY_TRADES_PER_MARKET = 200
_BUSY_MARKETS_PER_EVENT = 5


def busy(trades: int = 1_000_000, open_markets: int = 1000, **changes: object) -> Scenario:
    """Return a biased scenario with exactly `trades` trades, at 50,000 per hour.

    `open_markets` markets are listed and unresolved at any time. A market has 200 trades on
    average, so its lifetime is proportional to `open_markets`.

    >>> busy(100_000, categories=40).days * 24
    2.0
    """
    if not 1 <= trades <= MAX_TRADES:
        raise InvalidInput(f"trades must be from 1 to {MAX_TRADES:,}, not {trades}")
    if not _BUSY_MARKETS_PER_EVENT <= open_markets <= 1_000_000:
        raise InvalidInput(f"open_markets must be from 5 to 1,000,000, not {open_markets}")
    base = Scenario(slope=1.25, tail=0.8, ties=0.3, takers=True, sizes=True, labels=True)
    days = trades / _BUSY_TRADES_PER_HOUR / 24
    days_listed = open_markets * _BUSY_TRADES_PER_MARKET / _BUSY_TRADES_PER_HOUR / 24
    events = round(open_markets / _BUSY_MARKETS_PER_EVENT * (1 + days / days_listed))
    return base.but(
        events=events,
        trades_per_event=trades / events,
        days=max(days, 1e-6),
        life=days_listed / (1 + base.settles_after),
        siblings=_BUSY_MARKETS_PER_EVENT,
        warm=True,
        cut_off=True,
        clip=True,
    ).but(**changes)


_WITH_ORDER_BOOK = Scenario(takers=True, quotes=True, sizes=True, spread=0.02, fee_rate=0.07)

PRESETS: Mapping[str, Scenario] = MappingProxyType(
    {
        "fair": Scenario(),
        "deadlines": Scenario(early=1, life=(180, 720), days=1080, growth=10, cut_off=True),
        "correlated": Scenario(correlation=0.4, life=(2, 2)),
        "overlapping": Scenario(correlation=1, underlyings=1, life=(7, 60), siblings=(1, 1)),
        "clipped": Scenario(events=100_000, clip=True),
        "spread": _WITH_ORDER_BOOK.but(spread=0.04),
        "biased": Scenario(slope=1.25),
        "partly-biased": Scenario(slope=1.25, biased_categories=2),
        "bias-ends": Scenario(slope=1.25, bias_ends=180),
        "edge": _WITH_ORDER_BOOK.but(edge=0.03, siblings=1),
        "busy": busy(),
        "demo": _WITH_ORDER_BOOK.but(
            events=4000,
            days=30,
            life=(0.25, 1),
            trades_per_event=40,
            slope=2,
            categories=4,
            biased_categories=3,
            labels=True,
        ),
    }
)


def preset(name: str, /, **changes: object) -> Scenario:
    """Return the scenario `PRESETS[name]` with `changes` applied.

    >>> preset("correlated", seed=7).correlation
    0.4
    """
    if name not in PRESETS:
        raise InvalidInput(f"there is no preset {name!r}: choose from {', '.join(PRESETS)}")
    return PRESETS[name].but(**changes)
