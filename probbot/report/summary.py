"""The schema of a backtest's `summary.json`, which is the only input of its HTML report.

Profits are dollars per contract after fees, weighted by contracts filled: 0.03 is 3¢. Intervals
are 95%. An undefined value is None, never NaN. Names are unescaped text from the user's data.
"""

from typing import Any, Literal, TypedDict

Answer = Literal["edge", "no edge", "too little data"]


class Profit(TypedDict):
    """The profit of a set of settled paper fills."""

    fills: int
    events: int
    contracts: float
    dollars: float
    """The total profit."""
    claimed: float | None
    """The profit that the model's probabilities predicted."""
    expected: float | None
    """The profit that the signals predicted, adjusted by the track record at the time."""
    earned: float | None
    """The realized profit. `se`, `low` and `high` are its standard error and interval."""
    se: float | None
    low: float | None
    high: float | None
    enough: bool
    """Whether the effective sample sizes reach `money.min_events` and `money.min_periods`."""


class NamedProfit(Profit):
    """The profit of one month ("2025-01", by settlement) or one category ("" for none)."""

    name: str


class Verdict(TypedDict):
    """Whether the backtest shows an edge."""

    answer: Answer
    reason: str
    """The evidence for `answer`, as text."""


class Score(TypedDict):
    """The model's scores and the price's, on the same trials. Lower is better."""

    trials: int
    brier: float | None
    log_loss: float | None
    price_brier: float | None
    price_log_loss: float | None


class MonthlyScore(Score):
    """The scores of the trials that settled in one month."""

    month: str


class Outcome(TypedDict):
    """The evaluation of all the data, or of one side of the holdout date."""

    verdict: Verdict
    signals: int
    """The number of signals opened; withdrawals are not counted."""
    tradeable_signals: int
    fills: int
    """The number of paper fills, settled or not."""
    all: Profit
    tradeable: Profit
    scores: Score


class Holdout(TypedDict):
    """The data split at a date, by the `ts` of each signal, fill and trial."""

    date: str
    before: Outcome
    after: Outcome


class Bankroll(TypedDict):
    """A bankroll of 1 that places the stakes. Returns and drawdown are fractions: 0.1 is 10%."""

    days: list[str]
    values: list[float]
    """The value at the end of each of `days` (at most 1,000). Empty if nothing was staked."""
    total_return: float
    annual_return: float | None
    max_drawdown: float
    capacity: float | None
    """The cost of the settled fills of tradeable signals, in dollars per day."""
    paper_capacity: float | None
    """The same for all signals."""


class WinRate(TypedDict):
    """Trade and win counts at one price paid. `both_*` include trades with no taker side."""

    cents: int
    taker_trades: int
    taker_wins: int
    taker_rate: float | None
    maker_trades: int
    maker_wins: int
    maker_rate: float | None
    both_trades: int
    both_wins: int
    both_rate: float


class Slope(TypedDict):
    """The logistic slope on the price's log-odds. Above 1, favourites are underpriced."""

    category: str | None
    """None for all categories together."""
    time_to_close: str | None
    """Such as "1-6h" or "unknown"; None for all together."""
    trades: int
    slope: float
    low: float
    high: float


class Bucket(TypedDict):
    """A posterior at the end of the data. `price` is the mean price paid in it."""

    bucket: str
    n: float
    price: float | None
    prob: float
    low: float
    high: float


class Data(TypedDict):
    """The size and time range of the input. Times are ISO 8601."""

    trades: int
    resolutions: int
    start: str | None
    end: str | None
    settled_events: int
    counts: dict[str, Any]
    """The engine's own counters."""


class Summary(Outcome):
    """The top-level object. The inherited fields cover all the data."""

    data: Data
    warnings: list[str]
    """Deficiencies of the input, which are shown with the verdict."""
    holdout: Holdout | None
    by_month: list[NamedProfit]
    by_category: list[NamedProfit]
    """The 30 categories with the most contracts filled."""
    bankroll: Bankroll
    scores_by_month: list[MonthlyScore]
    reliability: dict[str, list[dict[str, float]]]
    """For "model" and "price", bins with `mean`, `rate` and `n`."""
    win_rates: list[WinRate]
    slopes: list[Slope]
    buckets: list[Bucket]
    """The 300 buckets with the most trials."""
    bucket_count: int
    assumptions: list[str]
    settings: dict[str, Any]
    seconds: dict[str, float]
    """Wall time: "engine" is the pass over the trades, with its I/O, and "report" the remainder."""
