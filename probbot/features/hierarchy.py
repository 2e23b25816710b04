"""Encoding of a trade's features, which determine its buckets.

Each feature gives a trade an integer code: the hash of a categorical value's text, the bin index
plus 1 for a numeric value, and 0 for a missing value.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from probbot.events.dictionary import take_strings
from probbot.features.columns import get_custom_column, to_categories, to_numbers
from probbot.runtime.hashing import Key, hash_column, mix_keys
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows
from probbot.schema.rows import MAX_FEATURES
from probbot.settings.model import BUILT_IN_FEATURES, MAX_CUTS, ModelSettings

Codes = NDArray[np.int64]


ROOT_KEY = 0x5BD1E9955BD1E995
"""The key of the root bucket, which has no features."""

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D

_SMOOTHING_FACTOR = 0.2
"""The weight of the newest trade in its market's exponential moving average of prices."""

_BUILT_IN_ORDER = (
    "price",
    "taker",
    "category",
    "venue",
    "size",
    "time_to_close",
    "move",
    "age",
    "siblings",
)
_PRICE, _TAKER, _CATEGORY, _VENUE, _SIZE, _TIME_TO_CLOSE, _MOVE, _AGE, _SIBLINGS = range(9)


class FeatureLayout(NamedTuple):
    """The configuration of the built-in features, in the form that compiled code reads."""

    indices: NDArray[np.int64]
    """Each built-in feature's index in the hierarchy, or -1 if it is not used."""
    cuts: NDArray[np.float64]
    """Each built-in feature's padded cuts."""
    price_index: int
    """The index of the price in the hierarchy, or MAX_FEATURES if it is not used."""


class Features:
    """The hierarchy of features that the settings declare."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        names = settings.features
        price_index = names.index("price") if "price" in names else MAX_FEATURES
        self._categorical_names = [
            name for name in names if name != "taker" and not settings.get_cuts(name)
        ]
        indices = np.array([names.index(name) if name in names else -1 for name in _BUILT_IN_ORDER])
        cuts = np.array([pad_cuts(settings.get_cuts(name)) for name in _BUILT_IN_ORDER])
        # A move is compared as an odds ratio, which saves one logarithm per trade.
        with np.errstate(over="ignore"):
            cuts[_MOVE] = np.exp(cuts[_MOVE])
        self.layout = FeatureLayout(indices, cuts, price_index)

    def encode_custom_features(self, table: pa.Table, trades: Rows) -> Codes:
        """Return a row of codes per trade, with only the custom features filled in."""
        codes = np.zeros((len(trades), len(self._settings.features)), np.int64)
        for index, name in enumerate(self._settings.features):
            if name in BUILT_IN_FEATURES:
                continue
            column = get_custom_column(table, name)
            if column.null_count == len(column):
                continue
            if cuts := self._settings.get_cuts(name):
                values = to_numbers(column)
                bins = np.searchsorted(cuts, values, side="right")
                codes[:, index] = np.where(np.isnan(values), 0, bins + 1)
            else:
                encoded = pc.dictionary_encode(column, null_encoding="encode")
                hashes = hash_column(to_categories(encoded.dictionary))
                codes[:, index] = hashes[encoded.indices.to_numpy()]
        return codes

    def collect_labels(self, table: pa.Table, rows: NDArray[np.integer]) -> dict[Key, str]:
        """Return the text of each categorical code that occurs in the given `rows` of `table`."""
        texts: list[str | None] = []
        for name in self._categorical_names:
            if name not in BUILT_IN_FEATURES:
                unique_values = get_custom_column(table, name).take(rows).unique()
                texts += to_categories(unique_values).to_pylist()
            elif name in table.schema.names:
                texts += set(take_strings(table[name], rows))
        labels = [text for text in texts if text]
        return dict(zip(hash_column(pa.array(labels, pa.string())).tolist(), labels, strict=True))


@compile_inline
def hash_code_prefix(codes: Codes, count: int) -> Key:
    """Return a nonzero hash of `codes[:count]`."""
    key = ROOT_KEY
    for index in range(count):
        key = key * _HASH_MULTIPLIER + codes[index]
    return mix_keys(key, count)


def pad_cuts(cuts: tuple[float, ...]) -> NDArray[np.float64]:
    """Pad `cuts` with infinities to the 64 entries that `find_bin` requires."""
    return np.array([*cuts, *[np.inf] * (MAX_CUTS + 1 - len(cuts))])


@compile_inline
def find_bin(cuts: NDArray[np.float64], value: float) -> int:
    """Return the number of padded `cuts` at or below `value`, by a branch-free binary search."""
    count = 0
    for step in (32, 16, 8, 4, 2, 1):
        count += step * (cuts[count + step - 1] <= value)
    return count


@compile_kernel
def compute_features(
    trades: Rows, codes: Codes, markets: Rows, events: Rows, layout: FeatureLayout
) -> None:
    """Set each trade's built-in `codes`, `band` and `context`, and update the price history."""
    indices, cuts = layout.indices, layout.cuts
    for row in range(len(trades)):
        trade, row_codes = trades[row], codes[row]
        market = markets[trade.market]
        event = events[market.event]
        price, recent = trade.price, market.recent_price
        sibling_sum = event.price_sum - market.last_price
        # The numeric features, in the order of _BUILT_IN_ORDER.
        values = (
            trade.size,
            (trade.closes_at - trade.ts) / 1e6 if trade.closes_at else math.nan,
            price * (1 - recent) / (recent * (1 - price)) if recent else math.nan,
            (trade.ts - market.first_trade_at) / 1e6 if trade.market else math.nan,
            sibling_sum + price if sibling_sum > 1e-9 else math.nan,
        )
        categorical_codes = (np.int64(trade.taker), trade.category, trade.venue)
        for feature in range(_TAKER, _SIZE):
            if indices[feature] >= 0:
                row_codes[indices[feature]] = categorical_codes[feature - _TAKER]
        for feature in range(_SIZE, len(_BUILT_IN_ORDER)):
            if indices[feature] >= 0:
                value = values[feature - _SIZE]
                row_codes[indices[feature]] = (
                    0 if math.isnan(value) else 1 + find_bin(cuts[feature], value)
                )
        trade.band = find_bin(cuts[_PRICE], price) if indices[_PRICE] >= 0 else 0
        trade.context = hash_code_prefix(row_codes, len(row_codes))
        if trade.market:
            market.recent_price = recent + _SMOOTHING_FACTOR * (price - recent) if recent else price
            market.last_price = price
            event.price_sum = sibling_sum + price
