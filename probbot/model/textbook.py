"""The textbook model: an independent Beta-binomial win rate for each bucket."""

import numpy as np
from numpy.typing import NDArray

from probbot.model.curves import Floats
from probbot.runtime.rows import Rows
from probbot.settings.model import ModelSettings
from probbot.stats.beta import Beta


class TextbookModel:
    """Posteriors for `anchor = "none"`."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings

    def describe_buckets(self, buckets: Rows, decay_scale: float) -> dict[str, Floats]:
        """Return the prior and posterior parameters of `buckets`, as columns."""
        alpha, beta = self._settings.prior
        return {
            "alpha": alpha + np.maximum(buckets["wins"], 0) * decay_scale,
            "beta": beta + np.maximum(buckets["n"] - buckets["wins"], 0) * decay_scale,
            "prior": np.full(len(buckets), alpha / (alpha + beta)),
            "strength": np.full(len(buckets), float(alpha + beta)),
        }

    def price_trades(
        self, trades: Rows, buckets: Rows, slots: NDArray[np.int64], decay_scale: float
    ) -> None:
        """Set `prob`, `low`, `high`, `n` and `bucket` in `trades` from `buckets[slots]`."""
        unique_slots, inverse = np.unique(slots, return_inverse=True)
        selected = buckets[unique_slots]
        parameters = self.describe_buckets(selected, decay_scale)
        posterior = Beta(parameters["alpha"], parameters["beta"])
        low, high = posterior.interval(self._settings.level)
        columns = {
            "prob": posterior.mean,
            "low": low,
            "high": high,
            "n": selected["n"] * decay_scale,
            "bucket": selected["key"],
        }
        for name, column in columns.items():
            trades[name] = np.take(column, inverse)
