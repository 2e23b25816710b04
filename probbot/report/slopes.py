"""The calibration slope of prices, by category and time to close."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, stdtrit

from probbot.report.prices import TIMES_TO_CLOSE, TRADE_COUNT, WIN_COUNT, PriceCounts
from probbot.report.summary import Slope
from probbot.stats.recalibrate import Platt

_MAX_CATEGORIES = 30
_MIN_EFFECTIVE_GROUPS = 10
_MIN_TRADES_PER_RESULT = 50


def fit_calibration_slopes(counts: PriceCounts) -> list[Slope]:
    """Fit all trades and the categories with the most trades, skipping samples that are small."""
    histogram = counts.histogram[: 1 + len(counts.category_names)]
    trade_counts = histogram[1:, ..., TRADE_COUNT].sum(axis=(1, 2, 3))
    largest_indices = np.argsort(-trade_counts, kind="stable")[:_MAX_CATEGORIES]
    category_histograms = [
        (None, histogram.sum(axis=0)),
        *((counts.category_names[index], histogram[1 + index]) for index in largest_indices),
    ]
    slopes = []
    for category, by_time in category_histograms:
        samples = [(None, by_time.sum(axis=0)), *zip(TIMES_TO_CLOSE, by_time, strict=True)]
        for time_to_close, sample in samples:
            if estimate := _fit_slope(sample):
                slope, margin = estimate
                slopes.append(
                    Slope(
                        category=category,
                        time_to_close=time_to_close,
                        trades=int(sample[..., TRADE_COUNT].sum()),
                        slope=slope,
                        low=slope - margin,
                        high=slope + margin,
                    )
                )
    return slopes


def _fit_slope(sample: NDArray[np.float64]) -> tuple[float, float] | None:
    """Return the logistic regression slope and its 95% margin, or None for too small a sample.

    `sample` has the last three axes of `PriceCounts.histogram`. The variance is the sandwich
    estimator, clustered by event group.
    """
    trades, wins, price_sums = sample.sum(axis=0).T
    has_trades = trades > 0
    if min(wins.sum(), (trades - wins).sum()) < _MIN_TRADES_PER_RESULT or has_trades.sum() < 2:
        return None
    group_sizes = sample[..., TRADE_COUNT].sum(axis=1)
    effective_groups = group_sizes.sum() ** 2 / (group_sizes @ group_sizes)
    if effective_groups < _MIN_EFFECTIVE_GROUPS:
        return None
    trades, prices = trades[has_trades], price_sums[has_trades] / trades[has_trades]
    calibrator = Platt.fit(prices, wins[has_trades] / trades, trades)
    fitted = np.asarray(calibrator(prices))
    design = np.stack([logit(prices), np.ones(len(prices))])
    inverse_hessian = np.linalg.pinv((design * (trades * fitted * (1 - fitted))) @ design.T)
    residuals = sample[:, has_trades, WIN_COUNT] - sample[:, has_trades, TRADE_COUNT] * fitted
    influences = residuals @ design.T @ inverse_hessian[0]
    standard_error = np.sqrt(influences @ influences * effective_groups / (effective_groups - 1))
    return calibrator.slope, float(stdtrit(effective_groups - 1, 0.975) * standard_error)
