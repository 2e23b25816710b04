"""The trend: a penalized logistic regression over all trials, which gives the buckets' priors.

Its offset is the price's log-odds, so coefficients of 0 mean that prices are calibrated.
"""

import numpy as np
from numpy.typing import NDArray

from probbot.features.hierarchy import pad_cuts
from probbot.model.buckets import MAX_BUCKETS, TrialBatch, mark_all_dirty
from probbot.model.cells import (
    CELL,
    CELL_SUMS,
    PROFILE,
    add_to_cells,
    add_trend_predictions,
    compute_information_and_score,
    recompute_trend_predictions,
)
from probbot.model.curves import BASIS_SIZE, CURVE, Floats, TrendPosterior, build_curves
from probbot.model.decay import ForwardDecay
from probbot.model.design import TrendDesign, build_design
from probbot.model.score_covariance import ScoreCovariance
from probbot.model.shrinkage import PenalizedFit, fit_penalized
from probbot.runtime.rows import Rows
from probbot.runtime.state import ArrayState, StatePart
from probbot.runtime.table import Table
from probbot.settings.model import DEFAULT_CUTS, ModelSettings

_TOLERANCE = 0.1
"""Newton's method stops after a step whose root mean square over trials is below this, in
log-odds. The remaining error is of the order of its square."""
_MAX_STEP = 1.0
"""The largest change of a coefficient in one iteration."""
_MAX_ITERATIONS = 12


class Trend:
    """Holds the regression's sufficient statistics and its latest posterior."""

    def __init__(self, settings: ModelSettings, decay: ForwardDecay) -> None:
        self._settings, self._decay = settings, decay
        self._price_cuts = pad_cuts(DEFAULT_CUTS["price"])
        self._cells, self._profiles = Table(CELL), Table(PROFILE)
        self._score_covariance = ScoreCovariance(decay)
        self._mean = ArrayState(np.zeros(BASIS_SIZE), resizable=True)
        self._covariance = ArrayState(np.eye(BASIS_SIZE), resizable=True)
        self._unseen_variance = ArrayState(np.zeros((len(settings.features), BASIS_SIZE)))
        self.parts: dict[str, StatePart] = self._score_covariance.parts | {
            "cells": self._cells,
            "profiles": self._profiles,
            "mean": self._mean,
            "covariance": self._covariance,
            "unseen_variance": self._unseen_variance,
        }
        self._design_cache: dict[bytes, TrendDesign] = {}

    @property
    def posterior(self) -> TrendPosterior:
        return TrendPosterior(self._mean.array, self._covariance.array, self._unseen_variance.array)

    def rescale_sums(self, factor: float) -> None:
        """Multiply every forward-decayed sum by `factor`."""
        for name in CELL_SUMS:
            self._cells.rows[name] *= factor
        mark_all_dirty(self._cells.slots)
        self._score_covariance.rescale_sums(factor)

    def update(self, batch: TrialBatch, group_count: int, buckets: Rows) -> None:
        """Add `batch` to the statistics, and the current predictions for it to `buckets`."""
        max_new_rows = min(len(batch.trials), MAX_BUCKETS)
        cells = self._cells.reserve_capacity(max_new_rows + len(self._price_cuts))
        profiles = self._profiles.reserve_capacity(max_new_rows)
        profile_slots = np.empty(len(batch.trials), np.int64)
        add_to_cells(cells, profiles, batch, self._price_cuts, profile_slots)
        self._score_covariance.update(batch, group_count, profiles.rows, profile_slots)
        add_trend_predictions(buckets, batch, self._build_curves(batch.context_groups))

    def fit(self, groups: NDArray[np.int64], buckets: Rows) -> Floats:
        """Refit by Newton's method, starting from the last fit, and update `buckets` to match.

        Return each group's dispersion between days: the larger of its level's and its slope's.
        """
        design = self._get_design(groups)
        loadings = design.loadings
        coefficients = np.zeros(len(loadings))
        coefficients[: len(self._mean.array)] = self._mean.array

        information, score = self._compute_derivatives(coefficients)
        estimate = self._score_covariance.estimate_covariance(information)
        score_covariance = loadings.T @ estimate.covariance @ loadings
        for _ in range(_MAX_ITERATIONS):
            fit = fit_penalized(
                loadings.T @ information @ loadings,
                (score + information @ coefficients) @ loadings,
                score_covariance,
                estimate.degrees_of_freedom,
                design.families,
                design.prior_odds,
            )
            step = loadings @ fit.mean - coefficients
            step_size = np.abs(step).max()
            coefficients += step * _MAX_STEP / max(step_size, _MAX_STEP)
            if (
                step_size < _MAX_STEP
                and step @ information @ step < _TOLERANCE**2 * information[0, 0]
            ):
                break
            information, score = self._compute_derivatives(coefficients)

        self._mean.array = coefficients
        self._covariance.array = loadings @ fit.covariance @ loadings.T
        self._update_unseen_variance(design, fit)
        profile_curves = self._build_curves(self._profiles.rows)
        recompute_trend_predictions(buckets, self._cells.rows, profile_curves)
        dispersions = estimate.dispersions.reshape(-1, BASIS_SIZE)[:, :2].max(axis=1)
        return np.where(design.is_identified, dispersions, 1.0)

    def _get_design(self, groups: NDArray[np.int64]) -> TrendDesign:
        if (key := groups.tobytes()) not in self._design_cache:
            self._design_cache = {key: build_design(self._settings, groups)}
        return self._design_cache[key]

    def _compute_derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        return compute_information_and_score(
            self._cells.rows, self._profiles.rows, coefficients, self._decay.scale
        )

    def _update_unseen_variance(self, design: TrendDesign, fit: PenalizedFit) -> None:
        """Set a new value's prior variance to the mean square of its feature's known values."""
        family_count, feature_count = len(design.prior_odds), len(self._unseen_variance.array)
        sums = np.bincount(design.families, fit.mean**2 + fit.covariance.diagonal(), family_count)
        means = sums / np.maximum(np.bincount(design.families, minlength=family_count), 1)
        self._unseen_variance.array[:] = means.reshape(-1, BASIS_SIZE)[1 : 1 + feature_count]

    def _build_curves(self, rows: Rows) -> Rows:
        """Return a CURVE for the `groups` field of each of `rows`."""
        curves = np.empty(len(rows), CURVE)
        build_curves(self.posterior, np.ascontiguousarray(rows["groups"]), curves)
        return curves
