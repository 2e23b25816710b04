"""The default model: a shared trend and pooled buckets, as log-odds offsets to the price."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri

from probbot.features.hierarchy import Codes
from probbot.model.buckets import ROOT_SLOT, TrialBatch, has_min_trials, mark_all_dirty
from probbot.model.curves import BASIS_SIZE, Floats, evaluate_basis
from probbot.model.decay import ForwardDecay
from probbot.model.design_effect import DesignEffect
from probbot.model.pooling import (
    BUCKET_POSTERIOR,
    PoolingParameters,
    compute_posteriors,
    fit_levels,
)
from probbot.model.pricing import ModelSnapshot, Pricing, create_cache
from probbot.model.trend import Trend
from probbot.model.vocabulary import FeatureVocabulary, find_group
from probbot.runtime.state import ArrayState, StatePart, prefix_part_names
from probbot.runtime.table import Table
from probbot.settings.model import ModelSettings

_MIDNIGHT_REFIT_SHARE, _IMMEDIATE_REFIT_SHARE = 0.05, 0.2
"""The share of the fitted events that must have been added or have decayed to trigger a refit."""


class AnchoredModel:
    """Posteriors for `anchor = "price"`."""

    def __init__(
        self,
        settings: ModelSettings,
        price_index: int,
        decay: ForwardDecay,
        buckets: Table,
        vocabulary: FeatureVocabulary,
    ) -> None:
        self._settings, self._price_index = settings, price_index
        self._decay, self._buckets, self._vocabulary = decay, buckets, vocabulary
        self._critical_value = float(-ndtri((1 - settings.level) / 2))
        self._trend = Trend(settings, decay)
        self.design_effect = DesignEffect()
        # Two rows: `level_variance` and `outlier_deviance`.
        self._levels = ArrayState(np.repeat([[0], [np.inf]], len(settings.features) + 1, axis=1))
        self._dispersion = ArrayState(np.ones(1), resizable=True)
        # The decayed event count at the last fit, the forward-decay weight of those events, and
        # the absolute weight of the events since.
        self._refit_counters = ArrayState(np.zeros(3))
        pooling_parts: dict[str, StatePart] = {
            "clusters": self.design_effect.part,
            "levels": self._levels,
            "dispersion": self._dispersion,
            "refit_counters": self._refit_counters,
        }
        self.parts = prefix_part_names(trend=self._trend.parts, pooling=pooling_parts)
        self._cache = create_cache()
        self._trend_version = self._version = 1
        self._snapshot: ModelSnapshot | None = None

    def invalidate_caches(self) -> None:
        self._trend_version += 1
        self._invalidate_snapshot()

    def rescale_sums(self, factor: float) -> None:
        """Multiply every forward-decayed sum by `factor`."""
        self._trend.rescale_sums(factor)
        self._refit_counters.array[1:] *= factor

    def update(self, batch: TrialBatch) -> None:
        """Add a `batch` that `count_trials` has already added to the buckets."""
        self._trend.update(batch, self._vocabulary.group_count, self._buckets.slots.rows)
        counts_in_root = batch.trials["levels"] & 1 > 0
        self._refit_counters.array[2] += np.abs(batch.weight[counts_in_root]).sum()

    def finish_round(self, is_new_day: bool) -> bool:
        """Refit if enough of the data has changed, and return whether it did."""
        self._invalidate_snapshot()
        scale, weight = self._decay.scale, self._buckets.slots.rows["n"][ROOT_SLOT]
        fitted_count, fitted_weight, new_weight = self._refit_counters.array.tolist()
        change = new_weight * scale + fitted_count - fitted_weight * scale
        min_share = _MIDNIGHT_REFIT_SHARE if is_new_day else _IMMEDIATE_REFIT_SHARE
        if change < fitted_count * min_share:
            return False
        if not has_min_trials(weight * scale, self._settings.min_trials):
            return False
        buckets = self._buckets.rows
        self._dispersion.array = self._trend.fit(self._vocabulary.groups, buckets)
        fit_levels(buckets, self._pooling)
        mark_all_dirty(self._buckets.slots)
        self._refit_counters.array[:] = weight * scale, weight, 0
        self._trend_version += 1
        return True

    def get_pricing(self) -> Pricing:
        """Return the model's arguments for `price_trades`. The root must have `min_trials`."""
        if self._snapshot is None:
            self._snapshot = ModelSnapshot(
                self._trend.posterior,
                self._pooling,
                self._price_index,
                self._critical_value,
                self._trend_version,
                self._version,
            )
        return self._buckets.slots, self._vocabulary.table.slots, self._snapshot, self._cache

    def describe_buckets(self, slots: NDArray[np.int64]) -> dict[str, Floats]:
        """Return the prior and posterior of each bucket in `slots` at its mean price, as columns.

        `alpha` and `beta` match the posterior's mean and, by the delta method, log-odds variance.
        """
        rows, pooled = self._buckets.rows, np.empty(len(slots), BUCKET_POSTERIOR)
        compute_posteriors(rows, self._pooling, slots, pooled)
        variance_sums = np.maximum(rows["trend_var_sum"][slots], 0)
        trend_variance = variance_sums / np.maximum(rows["n"][slots], 1e-300)
        mean = expit(logit(pooled["trend"]) + np.log(pooled["odds_ratio"]))
        variance = np.maximum(pooled["trend_share"] * trend_variance + pooled["variance"], 1e-12)
        # The mean is NaN if all trials have decayed or been retracted; report Beta(1, 1) then.
        return {
            "alpha": np.nan_to_num(1 / (variance * (1 - mean)), nan=1),
            "beta": np.nan_to_num(1 / (variance * mean), nan=1),
            "prior": pooled["prior"],
            "strength": pooled["strength"],
            "effective_n": pooled["effective_n"],
            "trend": pooled["trend"],
            "dispersion": pooled["dispersion"],
        }

    def explain_trend(self, price: float, codes: Codes) -> dict[str, Any]:
        """Return each feature's contribution to the trend's log-odds offset at `price`."""
        coefficients = self._trend.posterior.mean.reshape(-1, BASIS_SIZE)
        group_offsets = coefficients @ np.array(evaluate_basis(price))
        offsets = {"all": float(group_offsets[0])}
        for index, name in enumerate(self._settings.features):
            if index != self._price_index:
                group = find_group(self._vocabulary.table.slots, index, codes[index])
                is_fitted = 0 < group < len(group_offsets)
                offsets[name] = float(group_offsets[group]) if is_fitted else 0.0
        return {"trend": offsets}

    @property
    def _pooling(self) -> PoolingParameters:
        level_variance, outlier_deviance = self._levels.array
        min_trials = float(self._settings.min_trials)
        return PoolingParameters(
            self._decay.scale, min_trials, level_variance, outlier_deviance, self._dispersion.array
        )

    def _invalidate_snapshot(self) -> None:
        self._version += 1
        self._snapshot = None
