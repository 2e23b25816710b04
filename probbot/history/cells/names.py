"""Normalizes column names, and detects a price unit in them."""

import re
import unicodedata

from probbot.history.settings import PriceUnit

PRICE_FIELDS = ("price", "bid", "ask")
PRICE_UNITS_BY_WORD: dict[str, PriceUnit] = {
    "cents": "cents",
    "cent": "cents",
    "percent": "percent",
    "pct": "percent",
    "odds": "odds",
    "dollars": "probability",
    "usd": "probability",
}


def split_words(name: str) -> list[str]:
    """Split a column name into lower-case words, with unit symbols spelled out.

    >>> split_words("yesPrice (%)")
    ['yes', 'price', 'percent']
    """
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).lower()
    for symbol, word in (("%", "percent"), ("per cent", "percent"), ("¢", "cents"), ("$", "usd")):
        name = name.replace(symbol, f" {word} ")
    return re.findall(r"[^\W_]+", name)


def normalize_name(name: str) -> str:
    """Return a key that ignores letter case, spaces and punctuation.

    >>> normalize_name("Yes Price") == normalize_name("yes_price")
    True
    """
    return "".join(split_words(name))


def find_price_unit(name: str) -> PriceUnit | None:
    """Return the unit that the column name states, as `price_cents` does."""
    units = (PRICE_UNITS_BY_WORD[word] for word in split_words(name) if word in PRICE_UNITS_BY_WORD)
    return next(units, None)
