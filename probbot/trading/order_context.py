"""The money settings and the track record's snapshot, in the form that compiled code reads."""

from typing import NamedTuple

import numpy as np

from probbot.runtime.hashing import Key
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.settings.durations import to_microseconds
from probbot.settings.money import MoneySettings

_FLOAT_FIELDS = (
    "kelly",
    "caution",
    "event_cap",
    "hurdle",
    "max_width",
    "order_size",
    "half_spread",
)
_SETTINGS = define_row_type(
    ("latency", "i8"),
    ("order_expiry", "i8"),
    ("bankroll", "f8"),
    *((name, "f8") for name in _FLOAT_FIELDS),
)

ALL_CATEGORIES = 2
"""The category key of the segment that contains all fills of a role."""


class OrderContext(NamedTuple):
    """The inputs of `prepare_order` and `try_fill` other than the signal and the trade."""

    settings: Rows
    """One row."""
    schedules: Rows
    profit_posteriors: Rows
    """Sorted by segment key."""


def build_settings_row(money: MoneySettings) -> Rows:
    """Return the scalar settings as an array of one row. An unset bankroll becomes infinite."""
    durations = to_microseconds(money.latency), to_microseconds(money.order_expiry)
    floats = (getattr(money, name) for name in _FLOAT_FIELDS)
    return np.array([(*durations, money.bankroll or np.inf, *floats)], _SETTINGS)


@compile_kernel
def find_posterior(posteriors: Rows, key: Key) -> int:
    """Return the index of `key` in the sorted `posteriors`, or -1."""
    low, high = 0, len(posteriors)
    while low < high:
        middle = (low + high) // 2
        if posteriors[middle].key < key:
            low = middle + 1
        else:
            high = middle
    return low if low < len(posteriors) and posteriors[low].key == key else -1


def make_segment_key(category: Key, role: int) -> Key:
    """Return a nonzero key for `category` and `role`, with the role in bit 0. Accepts arrays."""
    return (category << 2) | 2 | role
