"""The text and the JSON payload of each type of alert."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from streams.formatting import (
    describe_signal,
    format_cents,
    format_market_name,
    format_stake,
    sanitize_text,
)
from streams.signal import Signal

# Apprise escapes text for HTML and Markdown, but some services, such as Discord, also parse markup
# and mentions in plain text. Characters that could start either are replaced with homoglyphs.
_HOMOGLYPHS = str.maketrans(
    "@<>[]*`~|\\#",
    "\N{FULLWIDTH COMMERCIAL AT}\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}()"
    "\N{ASTERISK OPERATOR}'\N{TILDE OPERATOR}\N{BROKEN BAR}\N{SET MINUS}\N{FULLWIDTH NUMBER SIGN}",
)
# An underscore is Markdown emphasis unless it is between two alphanumeric characters.
_EMPHASIS_PATTERN = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_SAFE_URL_PATTERN = re.compile(r"https?://[A-Za-z0-9.-]+(:\d+)?(/[A-Za-z0-9._/%?=&#+:,-]*)?")
_MAX_URL_LENGTH = 500


@dataclass(frozen=True)
class Message:
    """One alert."""

    type: Literal["signal", "withdrawal", "digest", "health", "test"]
    subject: str
    """Identifies the alert within its type. It is the same on every delivery attempt."""
    title: str
    body: str
    data: dict[str, Any] = field(default_factory=dict)
    """Additional fields of the JSON payload."""

    def build_payload(self, namespace: str) -> dict[str, Any]:
        """Return the webhook's JSON object, whose `id` is the same on every delivery attempt."""
        identity = f"{namespace}/{self.type}/{self.subject}"
        return {
            "id": hashlib.sha256(identity.encode()).hexdigest()[:32],
            "type": self.type,
            "namespace": namespace,
            "title": self.title,
            "text": self.body,
            **self.data,
        }


def neutralize_markup(text: str, max_length: int = 200) -> str:
    """Rewrite untrusted `text` so that it contains no chat markup, mention or URL scheme."""
    text = sanitize_text(text, max_length).translate(_HOMOGLYPHS).replace("://", ": //")
    return _EMPHASIS_PATTERN.sub("\N{FULLWIDTH LOW LINE}", text)


def build_signal_message(signal: Signal) -> Message:
    """Return the alert for one signal or withdrawal."""
    label = f"{signal.side.upper()} on {neutralize_markup(format_market_name(signal))}"
    lines = [f"“{neutralize_markup(signal.title)}”"] if signal.title else []
    if signal.status == "open":
        lines += [phrase[0].upper() + phrase[1:] for phrase in describe_signal(signal)]
    else:
        lines.append("This signal is withdrawn. Cancel any order that is still open.")
    lines.append(f"As of {signal.ts:%Y-%m-%d %H:%M:%S} UTC")
    if signal.url and _is_safe_url(signal.url):
        lines.append(signal.url)
    data = {"signal": signal.model_dump(mode="json")}
    if signal.status == "open":
        return Message("signal", signal.id, f"Signal: {label}", "\n".join(lines), data)
    return Message("withdrawal", signal.id, f"Withdrawn: {label}", "\n".join(lines), data)


def build_digest_message(signals: Sequence[Signal], omitted_count: int) -> Message:
    """Return one alert that lists `signals` and counts `omitted_count` further open signals."""
    lines = [_format_digest_line(signal) for signal in signals]
    if omitted_count:
        lines.append(f"And {omitted_count:,} more: see the dashboard, or run probbot signals.")
    withdrawn_count = sum(signal.status == "withdrawn" for signal in signals)
    open_count = len(signals) - withdrawn_count + omitted_count
    title = f"Digest: {open_count:,} new, {withdrawn_count} withdrawn"
    return Message("digest", " ".join(signal.id for signal in signals), title, "\n".join(lines))


def build_test_message(now: datetime) -> Message:
    """Return the alert of `probbot alerts --test`. Its payload has no `signal` to act on."""
    signal = Signal(
        id=now.isoformat(),
        ts=now,
        status="open",
        market="EXAMPLE",
        title="Will this test arrive?",
        side="yes",
        price=0.22,
        prob=0.31,
        low=0.27,
        high=0.35,
        edge=0.09,
        role="take",
        limit=0.24,
        expected=0.03,
        stake=0.01,
        tradeable=True,
    )
    body = build_signal_message(signal).body
    return Message("test", signal.id, "Test from probbot: not a real signal", body)


def _is_safe_url(url: str) -> bool:
    return len(url) <= _MAX_URL_LENGTH and _SAFE_URL_PATTERN.fullmatch(url) is not None


def _format_digest_line(signal: Signal) -> str:
    label = f"{signal.side.upper()} on {neutralize_markup(format_market_name(signal), 45)}"
    if signal.title:
        label += f" “{neutralize_markup(signal.title, 40)}”"
    if signal.status == "withdrawn":
        return f"Withdrawn: {label}"
    limit = "" if signal.limit is None else f", limit {format_cents(signal.limit)}"
    stake = f"stake {format_stake(signal.stake)}" if signal.stake else "no stake"
    return f"{label}{limit}, {stake}"
