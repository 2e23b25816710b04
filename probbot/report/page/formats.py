"""Template filters for numbers, times and names. A missing or non-finite value gives a dash."""

import math
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from probbot.settings.durations import format_duration

_MISSING = "–"
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def format_number(value: float | None, digits: int = 0, sign: str = "", unit: str = "") -> str:
    """Format `value` with thousands separators and `digits` decimals.

    >>> format_number(-1234.56, 1), format_number(-0.001, 1), format_number(None)
    ('−1,234.6', '0.0', '–')
    """
    if value is None or not math.isfinite(value):
        return _MISSING
    return f"{value:{sign}z,.{digits}f}{unit}".replace("-", "−")


def format_percent(fraction: float | None, digits: int = 1, sign: str = "") -> str:
    return format_number(None if fraction is None else fraction * 100, digits, sign, "%")


def format_cents(amount: float | None, digits: int = 1, sign: str = "") -> str:
    """Format `amount`, in dollars per contract, as cents.

    >>> format_cents(0.032, sign="+")
    '+3.2¢'
    """
    return format_number(None if amount is None else amount * 100, digits, sign, "¢")


def format_price(amount: float | None) -> str:
    """Format a price as cents, with up to four decimals and no trailing zeros.

    >>> format_price(0.07), format_price(0.9975)
    ('7¢', '99.75¢')
    """
    return re.sub(r"\.?0*¢", "¢", format_cents(amount, 4))


def format_dollars(amount: float | None, sign: str = "") -> str:
    """Format `amount` as whole dollars, or with cents if its magnitude is below 100.

    >>> format_dollars(-1500), format_dollars(2.5, "+")
    ('−$1,500', '+$2.50')
    """
    if amount is None or not math.isfinite(amount):
        return _MISSING
    magnitude = format_number(abs(amount), 2 if 0 < abs(amount) < 100 else 0)
    return f"{'−' if amount < 0 else sign}${magnitude}"


def _to_utc_datetime(time: datetime | str | int) -> datetime:
    """Convert a datetime, an ISO 8601 string or Unix microseconds. A naive time is UTC."""
    if isinstance(time, int):
        return _UNIX_EPOCH + timedelta(microseconds=time)
    parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def format_time(time: datetime | str | int | None, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    """Format `time` in UTC with the strftime `pattern`."""
    return _to_utc_datetime(time).strftime(pattern) if time else _MISSING


def format_rounded_duration(seconds: float | None) -> str:
    """Format `seconds`, rounded, in the largest unit that fits.

    >>> format_rounded_duration(5400), format_rounded_duration(12.3)
    ('1.5 h', '12 s')
    """
    return _MISSING if seconds is None else format_duration(seconds, rounded=True)


def sanitize_url(url: str | None) -> str | None:
    """Return `url` if it is HTTP(S) with a host, else None, so that no link can run a script.

    >>> sanitize_url("https://example.com/m"), sanitize_url(" javascript:alert(1)")
    ('https://example.com/m', None)
    """
    if not url or not url.lower().startswith(("http://", "https://")):
        return None
    try:
        return url if urlsplit(url).hostname else None
    except ValueError:
        return None


def split_bucket_name(bucket: str) -> list[str]:
    r"""Split a bucket name into its `feature=level` parts. A backslash escapes a comma.

    >>> split_bucket_name(r"taker=yes,category=Arts\, film")
    ['taker=yes', 'category=Arts\\, film']
    """
    return re.findall(r"(?:\\.|[^,])+", bucket, re.DOTALL)
