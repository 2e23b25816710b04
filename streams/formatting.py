"""Human-readable formatting of signals and untrusted text."""

import unicodedata

from streams.signal import Signal

# Control and format characters (such as bidirectional overrides), surrogates and line separators.
_UNPRINTABLE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")


def sanitize_text(text: str, max_length: int = 200) -> str:
    """Truncate untrusted `text` to `max_length`, and replace control characters with spaces."""
    truncated = text if len(text) <= max_length else text[: max_length - 1] + "…"
    if truncated.isprintable():
        return truncated
    return "".join(
        " " if unicodedata.category(character) in _UNPRINTABLE_CATEGORIES else character
        for character in truncated
    )


def format_cents(dollars: float, sign: str = "") -> str:
    """Format `dollars` as cents, such as "12.5¢". `sign` is a format-spec sign option."""
    return f"{round(dollars * 100, 2):{sign}g}¢"


def format_stake(stake: float) -> str:
    """Format a bankroll fraction as a percentage, such as "0.25%"."""
    return f"{stake * 100:.3g}%"


def format_market_name(signal: Signal) -> str:
    """Return the sanitized "VENUE:MARKET", or "MARKET" if `signal` has no venue."""
    return sanitize_text(f"{signal.venue}:{signal.market}" if signal.venue else signal.market, 120)


def describe_signal(signal: Signal) -> list[str]:
    """Return one phrase for each figure of an open signal, converted to the signal's side."""
    side = signal.side.upper()

    def convert_to_side(yes_value: float) -> float:
        return yes_value if signal.side == "yes" else 1 - yes_value

    phrases = []
    if signal.price is not None:
        phrases.append(f"{side} priced at {format_cents(convert_to_side(signal.price))}")
    if signal.prob is not None and signal.low is not None and signal.high is not None:
        low, high = sorted((convert_to_side(signal.low), convert_to_side(signal.high)))
        phrases.append(
            f"chance of {side} {convert_to_side(signal.prob):.1%} ({low:.1%} to {high:.1%})"
        )
    if signal.limit is not None:
        order_type = " as a resting order" if signal.role == "make" else ""
        phrases.append(f"limit {format_cents(signal.limit)}{order_type}")
    if signal.expected is not None:
        phrases.append(f"expected {format_cents(signal.expected, '+')} a contract after fees")
    if signal.tradeable and signal.stake:
        contracts = f" ({signal.contracts:,} contracts)" if signal.contracts else ""
        phrases.append(f"stake {format_stake(signal.stake)} of bankroll{contracts}")
    else:
        phrases.append("not tradeable: no stake")
    return phrases


def format_signal_line(signal: Signal) -> str:
    """Format a signal or a withdrawal as one line for a terminal."""
    prefix = f"{signal.ts:%Y-%m-%d %H:%M:%S}Z  {format_market_name(signal)}"
    if signal.status == "withdrawn":
        return f"{prefix}  {signal.side.upper()} withdrawn"
    title = f"  {sanitize_text(signal.title, 80)}" if signal.title else ""
    return f"{prefix}  {', '.join(describe_signal(signal))}{title}"
