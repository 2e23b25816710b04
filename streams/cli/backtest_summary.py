"""Terminal output of `probbot backtest`."""

from probbot.report.summary import Outcome, Profit, Summary
from probbot.report.verdict import format_signed_cents

_ROW_FORMAT = "{:<10}{:>10}{:>8}{:>9}{:>10}{:>8}  {}"
_HEADER = ("", "fills", "events", "claimed", "expected", "earned", "95% interval")


def format_summary(summary: Summary) -> str:
    """Format a profit table for all data and for any holdout, then the warnings and verdicts."""
    data, holdout = summary["data"], summary["holdout"]
    dates = f"{(data['start'] or '')[:10]} to {(data['end'] or '')[:10]}"
    lines = [f"{data['trades']:,} trades and {data['settled_events']:,} settled events, {dates}"]
    lines += _format_outcome(summary)
    verdicts = {"Verdict": summary["verdict"]}
    if holdout:
        lines += ["", f"Holdout, from {holdout['date']}", *_format_outcome(holdout["after"])]
        verdicts["Holdout verdict"] = holdout["after"]["verdict"]
    lines += ["", *(f"Warning: {warning}" for warning in summary["warnings"])]
    for label, verdict in verdicts.items():
        lines.append(f"{label}: {verdict['answer']}. {verdict['reason']}")
    return "\n".join(lines)


def _format_outcome(outcome: Outcome) -> list[str]:
    lines = []
    model_loss, price_loss = outcome["scores"]["log_loss"], outcome["scores"]["price_log_loss"]
    if model_loss is not None and price_loss is not None:
        lines.append(f"Log loss {model_loss:.4f}, against {price_loss:.4f} for the price")
    return [
        *lines,
        f"{outcome['signals']:,} signals, {outcome['tradeable_signals']:,} tradeable. "
        "Settled paper fills, per contract after fees:",
        "",
        _ROW_FORMAT.format(*_HEADER),
        _format_profit_row("all", outcome["all"]),
        _format_profit_row("tradeable", outcome["tradeable"]),
    ]


def _format_profit_row(label: str, profit: Profit) -> str:
    counts = f"{profit['fills']:,}", f"{profit['events']:,}"
    means = map(format_signed_cents, (profit["claimed"], profit["expected"], profit["earned"]))
    interval = (
        "-"
        if profit["se"] is None
        else f"{format_signed_cents(profit['low'])} to {format_signed_cents(profit['high'])}"
    )
    return _ROW_FORMAT.format(label, *counts, *means, interval)
