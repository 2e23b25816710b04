"""Proper scoring rules. `won` is 0 or 1, or the true probability for an expected score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py, xlogy

from probbot.errors import InvalidInput
from probbot.stats import checks
from probbot.stats.checks import Floats, Numbers, unwrap_scalar

_MIN_PROBABILITY = 1e-15


class ReliabilityTable(NamedTuple):
    """One row for each non-empty bin."""

    lower: Floats
    upper: Floats
    n: Floats
    forecast: Floats
    observed: Floats


class BrierTerms(NamedTuple):
    """brier = reliability − resolution + uncertainty + within_bins."""

    brier: float
    reliability: float
    """Miscalibration; lower is better."""
    resolution: float
    """The weighted variance of the bins' win rates; higher is better."""
    uncertainty: float
    """The score of always forecasting the overall win rate."""
    within_bins: float
    """The residual due to binning; 0 when the forecasts in each bin are equal."""


def brier(prob: ArrayLike, won: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the weighted mean squared error.

    >>> round(brier([0.8, 0.3], [1, 0]), 4)
    0.065
    """
    p, y, w = checks.require_forecasts(prob, won, weights)
    return float(np.average((p - y) ** 2 + y * (1 - y), weights=w))


def log_losses(prob: ArrayLike, won: ArrayLike) -> Numbers:
    """Return each forecast's log loss in nats. Clipping `prob` limits it to about 35."""
    p, y = (
        np.clip(checks.require_probability("prob", prob), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY),
        checks.require_probability("won", won),
    )
    return unwrap_scalar(-xlogy(y, p) - xlog1py(1 - y, -p))


def log_loss(prob: ArrayLike, won: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the weighted mean log loss in nats.

    >>> round(log_loss([0.8, 0.3], [1, 0]), 4)
    0.2899
    """
    p, y, w = checks.require_forecasts(prob, won, weights)
    return float(np.average(log_losses(p, y), weights=w))


def reliability_table(
    prob: ArrayLike, won: ArrayLike, bins: int | ArrayLike = 10, weights: ArrayLike | None = None
) -> ReliabilityTable:
    """Return the mean forecast and win rate per bin. `bins` is a count or a list of edges.

    Each bin includes its lower edge, and the last also includes 1.

    >>> reliability_table([0.1, 0.3, 0.9, 0.9], [0, 1, 1, 1], bins=2).observed
    array([0.5, 1. ])
    """
    p, y, w = checks.require_forecasts(prob, won, weights)
    edges = _build_bin_edges(bins)
    index = np.searchsorted(edges[1:-1], p, side="right")
    sums = [np.bincount(index, terms, len(edges) - 1) for terms in (w, w * p, w * y)]
    n, forecast_sums, wins = np.array(sums, np.float64)
    is_occupied = n > 0
    n, forecast_sums, wins = n[is_occupied], forecast_sums[is_occupied], wins[is_occupied]
    return ReliabilityTable(
        edges[:-1][is_occupied], edges[1:][is_occupied], n, forecast_sums / n, wins / n
    )


def brier_terms(
    prob: ArrayLike, won: ArrayLike, bins: int | ArrayLike = 10, weights: ArrayLike | None = None
) -> BrierTerms:
    """Return Murphy's decomposition of the Brier score.

    >>> terms = brier_terms([0.2, 0.2, 0.8, 0.8], [0, 0, 1, 1])
    >>> round(terms.reliability, 4), terms.resolution, terms.uncertainty
    (0.04, 0.25, 0.25)
    """
    table, score = reliability_table(prob, won, bins, weights), brier(prob, won, weights)
    base_rate = float(np.average(table.observed, weights=table.n))
    reliability = float(np.average((table.forecast - table.observed) ** 2, weights=table.n))
    resolution = float(np.average((table.observed - base_rate) ** 2, weights=table.n))
    uncertainty = base_rate * (1 - base_rate)
    within_bins = score - (reliability - resolution + uncertainty)
    return BrierTerms(score, reliability, resolution, uncertainty, within_bins)


def _build_bin_edges(bins: int | ArrayLike) -> Floats:
    if isinstance(bins, int | np.integer) and 1 <= bins <= 1_000_000:
        # Division puts a price of 0.3 exactly on its edge, which linspace does not.
        return np.arange(bins + 1) / float(bins)
    edges = checks.require_finite("bins", bins)
    if (
        edges.ndim != 1
        or edges.size < 2
        or (edges[0], edges[-1]) != (0, 1)
        or min(np.diff(edges)) <= 0
    ):
        raise InvalidInput(
            "bins must be a count from 1 to a million, or edges increasing from 0 to 1"
        )
    return edges
