"""The decision rule that classifies a backtest as edge, no edge or too little data."""

from probbot.report.summary import Profit, Verdict
from probbot.settings.money import MoneySettings

_MIN_RELEVANT_EDGE = 0.03
"""In dollars per contract. A profit is inconclusive while its upper bound exceeds this."""
_MIN_TESTED_EVENTS = 500
"""The number of events after which a lack of signals counts as "no edge"."""


def decide_verdict(
    all_profit: Profit,
    tradeable_profit: Profit,
    signal_count: int,
    tested_event_count: int,
    money: MoneySettings,
) -> Verdict:
    """An edge requires a sufficient effective sample size and a lower bound above 0 after fees."""
    for profit, subject in ((all_profit, "Paper orders"), (tradeable_profit, "Tradeable signals")):
        if profit["enough"] and (profit["low"] or 0) > 0:
            return Verdict(answer="edge", reason=f"{subject} {_describe_profit(profit)}.")
    if all_profit["enough"]:
        reason = f"Paper orders {_describe_profit(all_profit)}"
        if (all_profit["earned"] or 0) > 0 and (all_profit["high"] or 0) > _MIN_RELEVANT_EDGE:
            reason += ", which may be an edge or may be luck."
            return Verdict(answer="too little data", reason=reason)
        return Verdict(answer="no edge", reason=f"{reason}.")
    signals = _format_count(signal_count, "signal")
    if tested_event_count >= _MIN_TESTED_EVENTS and signal_count < money.min_events:
        reason = f"The model judged {tested_event_count:,} events, and gave {signals}."
        return Verdict(answer="no edge", reason=reason)
    fills = _format_count(all_profit["fills"], "settled fill")
    events = _format_count(all_profit["events"], "event")
    reason = (
        f"{signals} led to {fills} in {events}; a verdict needs the worth of {money.min_events:g} "
        f"events of equal size, over {money.min_periods:g} independent periods."
    )
    return Verdict(answer="too little data", reason=reason)


def format_signed_cents(dollars: float | None) -> str:
    """Format a profit per contract in cents, with its sign.

    >>> format_signed_cents(0.0312), format_signed_cents(None)
    ('+3.1¢', '-')
    """
    return "-" if dollars is None else f"{100 * dollars:+.1f}¢"


def _describe_profit(profit: Profit) -> str:
    earned, low, high = map(format_signed_cents, (profit["earned"], profit["low"], profit["high"]))
    events = _format_count(profit["events"], "event")
    return f"earned {earned} a contract after fees (95% interval {low} to {high}) in {events}"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
