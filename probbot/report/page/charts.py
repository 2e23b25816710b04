"""The charts of the report and the dashboard."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from itertools import accumulate
from typing import Any

from markupsafe import Markup

from probbot.report.page.formats import format_cents, format_dollars, format_number, format_percent
from probbot.report.page.svg import Axis, Point, Series, render_chart

Record = Mapping[str, Any]
Records = Sequence[Record]

_QUARTER_TICKS = (0, 0.25, 0.5, 0.75, 1)
_FORECASTERS = (("Price", "price"), ("Model", "model"))
"""The legend label, and the key in `reliability`, which is also the CSS class."""
_BUYERS = (("Both", "both", "both"), ("Makers", "maker", "model"), ("Takers", "taker", "price"))
"""The legend label, the prefix of the `WinRate` fields, and the CSS class."""
_AXIS_WIDTH_IN_CHARACTERS = 29
_MAX_LARGE_MARKERS = 60


def plot_reliability(bins: Mapping[str, Records]) -> Markup:
    """Plot the observed win rate against the mean forecast."""
    series = [
        Series(label, key, [_build_bin_point(row, row["rate"]) for row in rows])
        for label, key, rows in _select_occupied_bins(bins)
    ]
    x_axis = _build_probability_axis("Forecast chance of YES")
    y_axis = _build_probability_axis("How often YES won")
    return render_chart("Reliability", series, x_axis, y_axis, diagonal_label="Perfect")


def plot_calibration_error(bins: Mapping[str, Records]) -> Markup:
    """Plot the win rate minus the forecast, which `plot_reliability` is too coarse to show."""
    series = [
        Series(label, key, [_build_bin_point(row, row["rate"] - row["mean"]) for row in rows])
        for label, key, rows in _select_occupied_bins(bins)
    ]
    x_axis = _build_probability_axis("Forecast chance of YES")
    y_axis = Axis(
        "Won less forecast, in points", lambda tick: _format_tick(tick * 100), include=(0,)
    )
    return render_chart("Distance from perfect", series, x_axis, y_axis)


def plot_win_rates(win_rates: Records) -> Markup:
    """Plot the win rate against the price paid, for takers, makers and both."""
    series = _build_buyer_series(win_rates, subtract_price=False)
    x_axis, y_axis = _build_price_axis(), _build_probability_axis("Won")
    return render_chart("Win rate by price", series, x_axis, y_axis, diagonal_label="Fair")


def plot_excess_win_rates(win_rates: Records) -> Markup:
    """Plot the win rate minus the price paid, which is the profit per contract before fees."""
    series = _build_buyer_series(win_rates, subtract_price=True)
    y_axis = Axis("Profit a contract, before fees", _format_cents_tick, include=(0,))
    return render_chart("Win rate less price", series, _build_price_axis(), y_axis)


def plot_monthly_scores(months: Records, score: str, caption: str) -> Markup:
    """Plot `score`, which is "brier" or "log_loss", for the model and for the price."""

    def build_point(row: Record, field: str) -> Point:
        value, trials = format_number(row[field], 4), format_number(row["trials"])
        tooltip = f"{row['month']}: {value} on {trials} trials"
        return Point(_to_day_ordinal(row["month"]), row[field], tooltip)

    radius = _choose_marker_radius(months)
    fields = (("Price", "price", f"price_{score}"), ("Model", "model", score))
    series = [
        Series(label, css_class, [build_point(row, field) for row in months], radius)
        for label, css_class, field in fields
    ]
    x_axis = _build_date_axis([row["month"] for row in months])
    return render_chart(caption, series, x_axis, Axis("Lower is better", _format_tick))


def plot_monthly_profit(months: Records) -> Markup:
    """Plot the expected profit per contract, and the realized one with its confidence interval."""

    def build_point(row: Record, field: str) -> Point:
        value, fills = format_cents(row[field], sign="+"), format_number(row["fills"])
        tooltip = f"{row['name']}: {field} {value} on {fills} fills"
        bounds = (row["low"], row["high"]) if field == "earned" and row["enough"] else ()
        return Point(_to_day_ordinal(row["name"]), row[field], tooltip, *bounds)

    radius = _choose_marker_radius(months)
    series = [
        Series(label, css_class, [build_point(row, label.lower()) for row in months], radius)
        for label, css_class in (("Expected", "model"), ("Earned", "earned"))
    ]
    x_axis = _build_date_axis([row["name"] for row in months])
    y_axis = Axis("Profit a contract", _format_cents_tick, include=(0,))
    return render_chart("Expected against earned", series, x_axis, y_axis)


def plot_cumulative_profit(months: Records) -> Markup:
    """Plot the cumulative profit of all paper orders in dollars, at the end of each month."""
    dates = [row["name"] for row in months]
    totals = accumulate(row["dollars"] for row in months)
    points = [
        Point(_to_day_ordinal(month), total, f"{month}: {format_dollars(total)}")
        for month, total in zip(dates, totals, strict=True)
    ]
    series = [Series("All paper orders", "earned", points, _choose_marker_radius(months))]
    y_axis = Axis("Dollars", _format_tick, include=(0,))
    return render_chart("Profit so far", series, _build_date_axis(dates), y_axis)


def plot_bankroll(days: Sequence[str], values: Sequence[float]) -> Markup:
    """Plot the bankroll as a multiple of its initial value."""
    points = [Point(_to_day_ordinal(day), value) for day, value in zip(days, values, strict=True)]
    series = [Series("Bankroll", "earned", points, marker_radius=0)]
    y_axis = Axis("Times the start", _format_tick, include=(1,))
    return render_chart("Bankroll", series, _build_date_axis(days), y_axis)


def plot_drawdown(days: Sequence[str], values: Sequence[float]) -> Markup:
    """Plot the bankroll's relative distance below its running maximum."""
    peaks = (max(peak, 1) for peak in accumulate(values, max))
    points = [
        Point(_to_day_ordinal(day), value / peak - 1)
        for day, value, peak in zip(days, values, peaks, strict=True)
    ]
    series = [Series("Drawdown", "loss", points, marker_radius=0)]
    y_axis = Axis(
        "Below the peak, at close of day",
        lambda tick: f"{_format_tick(tick * 100)}%",
        include=(0, -0.01),
    )
    return render_chart("Drawdown", series, _build_date_axis(days), y_axis)


def _select_occupied_bins(bins: Mapping[str, Records]) -> list[tuple[str, str, Records]]:
    """Return the label, the key and the non-empty bins of each of `_FORECASTERS`."""
    return [
        (label, key, [row for row in bins.get(key, ()) if row["n"]]) for label, key in _FORECASTERS
    ]


def _build_bin_point(row: Record, y: float) -> Point:
    forecast, rate = format_percent(row["mean"]), format_percent(row["rate"])
    tooltip = f"{forecast} forecast, {rate} won, {format_number(row['n'])} trials"
    return Point(row["mean"], y, tooltip)


def _build_buyer_series(win_rates: Records, *, subtract_price: bool) -> list[Series]:
    def build_point(row: Record, buyer: str) -> Point:
        price, rate = row["cents"] / 100, row[f"{buyer}_rate"]
        trades = format_number(row[f"{buyer}_trades"])
        tooltip = f"{row['cents']}¢: {format_percent(rate, 2)} of {trades} trades won"
        return Point(price, rate - price if subtract_price else rate, tooltip)

    return [
        Series(
            label,
            css_class,
            [build_point(row, buyer) for row in win_rates if row[f"{buyer}_trades"]],
            marker_radius=1.5,
        )
        for label, buyer, css_class in _BUYERS
    ]


def _build_probability_axis(title: str) -> Axis:
    return Axis(title, partial(format_percent, digits=0), ticks=_QUARTER_TICKS)


def _build_price_axis() -> Axis:
    return Axis("Price paid", _format_cents_tick, ticks=_QUARTER_TICKS)


def _build_date_axis(dates: Sequence[str]) -> Axis:
    """Build an axis for sorted ISO days or months, with ticks whose labels do not overlap."""
    labels: dict[float, str] = {}
    for iso_date in dates:
        day_span = _to_day_ordinal(dates[-1]) - _to_day_ordinal(dates[0])
        min_spacing = day_span * len(iso_date) / _AXIS_WIDTH_IN_CHARACTERS
        ordinal = _to_day_ordinal(iso_date)
        if not labels or ordinal - max(labels) >= min_spacing:
            labels[ordinal] = iso_date
    padding = (min(labels) - 1, min(labels) + 1) if len(dates) == 1 else ()
    return Axis("", labels.__getitem__, include=padding, ticks=list(labels))


def _to_day_ordinal(iso_date: str) -> int:
    """Return the ordinal of a day, or of the first day of a month."""
    return date.fromisoformat(f"{iso_date}-01"[:10]).toordinal()


def _choose_marker_radius(rows: Records) -> float:
    return 3 if len(rows) <= _MAX_LARGE_MARKERS else 1.5


def _format_cents_tick(tick: float) -> str:
    return f"{_format_tick(tick * 100)}¢"


def _format_tick(tick: float) -> str:
    suffix, scale = ("M", 1e6) if abs(tick) >= 1e6 else ("k", 1e3) if abs(tick) >= 1e3 else ("", 1)
    return f"{tick / scale:z.6g}{suffix}".replace("-", "−")
