"""A Bayesian linear regression of the fills' profit on the profit that the model claimed.

    profit per contract = intercept + slope × claimed + category offset + error

All three coefficients have normal priors centred on 0, so the expected profit is 0 without data.
The slope is the share of the claim that is realized; the intercept is mostly adverse selection.
"""

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.rows import Rows, define_row_type
from probbot.settings.money import MoneySettings
from probbot.trading.fill_aggregator import (
    CLAIMED,
    CLAIMED_PROFIT,
    CLAIMED_SQUARED,
    CONTRACTS,
    PROFIT,
    Floats,
    estimate_profit_variance,
)

PROFIT_POSTERIOR = define_row_type(
    ("key", "i8"),
    ("intercept", "f8"),  # including the category offset
    ("slope", "f8"),
    ("intercept_variance", "f8"),
    ("covariance", "f8"),
    ("slope_variance", "f8"),
    ("allows_stake", "?"),  # there is enough data, and some claim is significantly profitable
)

_INTERCEPT_SD = 0.03
_SLOPE_SD = 0.5
_MIN_CATEGORY_SD = 0.003


def fit_profit_model(sums: Floats, settings: MoneySettings) -> Rows:
    """Return a PROFIT_POSTERIOR row, with no key, for each row of `sums`.

    `sums[0]` covers all fills of one role, and its posterior is for a category with no fills. The
    other rows are that role's categories.
    """
    variance, events, periods = estimate_profit_variance(sums)
    contracts = np.maximum(sums[:, CONTRACTS], 1e-100)
    # A variance estimated from g groups is too small by (g − 1) / g, and Student's t has
    # (g − 1) / (g − 3) times the variance of a normal.
    small_sample_factor = np.maximum(0, 1 - 3 / np.maximum(np.minimum(events, periods), 1))
    precision = small_sample_factor * contracts**2 / np.maximum(variance, 1e-100)

    moments = sums[0] * (precision[0] / contracts[0])
    covariance = np.linalg.inv(
        [
            [moments[CONTRACTS] + _INTERCEPT_SD**-2, moments[CLAIMED]],
            [moments[CLAIMED], moments[CLAIMED_SQUARED] + _SLOPE_SD**-2],
        ]
    )
    intercept, slope = covariance @ moments[[PROFIT, CLAIMED_PROFIT]]

    residuals = (sums[:, PROFIT] - slope * sums[:, CLAIMED]) / contracts - intercept
    precision[0] = 0
    offset_variance = 1 / (precision + 1 / _estimate_category_variance(residuals, precision))

    posteriors = np.zeros(len(sums), PROFIT_POSTERIOR)
    posteriors["intercept"] = intercept + offset_variance * precision * residuals
    posteriors["slope"] = slope
    posteriors["intercept_variance"] = covariance[0, 0] + offset_variance
    posteriors["covariance"] = covariance[0, 1]
    posteriors["slope_variance"] = covariance[1, 1]
    if events[0] >= settings.min_events and periods[0] >= settings.min_periods:
        posteriors["allows_stake"] = _has_profitable_claim(posteriors, settings.caution)
    return posteriors


def _estimate_category_variance(residuals: Floats, precision: Floats) -> float:
    """Return the DerSimonian-Laird moment estimate of the variance between categories."""
    total, category_count = precision.sum(), np.count_nonzero(precision)
    if category_count < 2:
        return _MIN_CATEGORY_SD**2
    cochran_q = precision @ (residuals - precision @ residuals / total) ** 2
    scale = max(total - precision @ precision / total, 1e-100)
    return float(np.clip((cochran_q - (category_count - 1)) / scale, _MIN_CATEGORY_SD**2, 1))


def _has_profitable_claim(posteriors: Rows, caution: float) -> NDArray[np.bool_]:
    """Return, by row, whether any claim on a grid earns over `caution` standard deviations."""
    claimed = 0.5 ** np.arange(1, 10, 0.5)[:, None]
    mean = posteriors["intercept"] + posteriors["slope"] * claimed
    slope_terms = 2 * posteriors["covariance"] + posteriors["slope_variance"] * claimed
    standard_deviation = np.sqrt(posteriors["intercept_variance"] + slope_terms * claimed)
    return np.asarray((mean > caution * standard_deviation).any(axis=0))
