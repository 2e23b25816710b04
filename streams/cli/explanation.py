"""Terminal output of `probbot explain`."""

from collections.abc import Iterator
from typing import Any

from streams.formatting import describe_signal, format_cents, sanitize_text
from streams.signal import Signal

_ROW_FORMAT = "  {:>9} {:>9} {:>7} {:>7} {:>10} {:>17}  {}"


def format_explanation(explanation: dict[str, Any]) -> str:
    """Format one result of `Engine.explain`."""
    sections = (
        _format_trade(explanation),
        _format_evidence(explanation),
        _format_signal_and_record(explanation),
    )
    return "\n".join(sanitize_text(line, 300) for section in sections for line in section)


def _format_trade(explanation: dict[str, Any]) -> Iterator[str]:
    trade = explanation["trade"]
    yield explanation["market"] + (
        f" (resolved {explanation['result']})" if explanation["result"] else ""
    )
    quotes = [
        f"{side} {format_cents(trade[side])}" for side in ("bid", "ask") if trade[side] is not None
    ]
    yield f"Trade: {', '.join([format_cents(trade['price']), *quotes])} at {trade['ts']}"
    yield f"Chance of YES: {trade['prob']:.1%} ({trade['low']:.1%} to {trade['high']:.1%})"
    features = ", ".join(f"{name}={value}" for name, value in explanation["features"].items())
    yield f"Features: {features or 'none'}"


def _format_evidence(explanation: dict[str, Any]) -> Iterator[str]:
    yield ""
    if not explanation["levels"]:
        yield "Nothing has been learned yet."
        return
    yield f"Evidence as of {explanation['snapshot']}, coarsest bucket first:"
    yield _ROW_FORMAT.format("trials", "wins", "paid", "prior", "posterior", "interval", "bucket")
    parent = ""
    for level in explanation["levels"]:
        percentages = (f"{level[name]:.1%}" for name in ("price", "prior", "prob"))
        interval = f"{level['low']:.1%} to {level['high']:.1%}"
        name, parent = level["bucket"].removeprefix(f"{parent},"), level["bucket"]
        yield _ROW_FORMAT.format(
            f"{level['n']:,.1f}", f"{level['wins']:,.1f}", *percentages, interval, name
        )
    trend = explanation.get("trend", {})
    if trend_terms := [f"{name} {shift:+.3f}" for name, shift in trend.items() if round(shift, 3)]:
        yield f"Pooled over all buckets, added to the price's log-odds: {', '.join(trend_terms)}"


def _format_signal_and_record(explanation: dict[str, Any]) -> Iterator[str]:
    yield ""
    if explanation["signal"]:
        signal = explanation["signal"]
        yield f"Signal {signal['id']} of {signal['ts']}:"
        edge, fee = format_cents(signal["edge"], "+"), format_cents(signal["fee"])
        yield f"  edge {edge} before a fee of {fee}"
        yield from (f"  {phrase}" for phrase in describe_signal(Signal.model_validate(signal)))
    else:
        yield "No signal is open, so there is no cost and no stake."
    for role, record in explanation["record"]["roles"].items():
        claimed, earned = (format_cents(record[name], "+") for name in ("claimed", "earned"))
        yield (
            f"Paper record ({role}): claimed {claimed} a contract and earned {earned} "
            f"± {format_cents(record['se'])}, in {record['events']:,.0f} events"
        )
