"""Recalibration of probability forecasts.

A fitted calibrator is immutable and contains only floats, so it can be stored as JSON and applied
to each batch of a stream.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from probbot.errors import InvalidInput
from probbot.stats import checks
from probbot.stats.checks import Floats, Numbers, unwrap_scalar

_MIN_PROBABILITY = 1e-9
_RIDGE = 1e-6
_MAX_NEWTON_STEPS = 100
_STEP_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Platt:
    """Platt scaling: a linear map of log-odds. A slope above 1 corrects underconfidence.

    >>> round(Platt(slope=2, intercept=0)(0.75), 4)
    0.9
    """

    slope: float = 1
    intercept: float = 0

    def __call__(self, prob: ArrayLike) -> Numbers:
        """Return the recalibrated forecasts."""
        return unwrap_scalar(
            expit(
                self.slope * _compute_log_odds(checks.require_probability("prob", prob))
                + self.intercept
            )
        )

    @classmethod
    def fit(cls, prob: ArrayLike, won: ArrayLike, weights: ArrayLike | None = None) -> "Platt":
        """Fit a logistic regression by Newton's method with step halving.

        The targets are Platt's smoothed outcomes, which keep the slope finite on separable data.
        """
        p, y, w = checks.require_forecasts(prob, won, weights)
        wins, losses = w @ y, w @ (1 - y)
        target = y * (wins + 1) / (wins + 2) + (1 - y) / (losses + 2)
        design = np.stack([_compute_log_odds(p), np.ones(len(p))])
        identity = np.array([1.0, 0.0])

        def compute_loss(coefficients: Floats) -> float:
            # The ridge penalty matters only if the design is singular, as for equal forecasts.
            log_odds, deviation = coefficients @ design, coefficients - identity
            penalty = _RIDGE * deviation @ deviation / 2
            return float(w @ (np.logaddexp(0, log_odds) - target * log_odds) + penalty)

        coefficients = np.zeros(2)
        for _ in range(_MAX_NEWTON_STEPS):
            fitted = expit(coefficients @ design)
            gradient = design @ (w * (fitted - target)) + _RIDGE * (coefficients - identity)
            hessian = (design * (w * fitted * (1 - fitted))) @ design.T + _RIDGE * np.eye(2)
            step = np.linalg.lstsq(hessian, gradient)[0]
            current_loss = compute_loss(coefficients)
            while (
                np.abs(step).max() > _STEP_TOLERANCE
                and compute_loss(coefficients - step) > current_loss
            ):
                step /= 2
            coefficients = coefficients - step
            if np.abs(step).max() <= _STEP_TOLERANCE:
                break
        return cls(float(coefficients[0]), float(coefficients[1]))


@dataclass(frozen=True)
class Isotonic:
    """Isotonic regression: non-decreasing, linear between its knots and constant beyond them.

    >>> Isotonic.fit([0.2, 0.4, 0.6, 0.8], [0, 1, 0, 1])([0.1, 0.5, 0.9])
    array([0.001, 0.5  , 0.999])
    """

    forecasts: tuple[float, ...]
    rates: tuple[float, ...]

    def __call__(self, prob: ArrayLike) -> Numbers:
        """Return the recalibrated forecasts."""
        return unwrap_scalar(
            np.interp(checks.require_probability("prob", prob), self.forecasts, self.rates)
        )

    @classmethod
    def fit(
        cls, prob: ArrayLike, won: ArrayLike, weights: ArrayLike | None = None, floor: float = 0.001
    ) -> "Isotonic":
        """Fit by pooling adjacent violators, and clip the rates to [floor, 1 − floor]."""
        from scipy.optimize import isotonic_regression

        p, y, w = checks.require_forecasts(prob, won, weights)
        if not 0 <= floor < 0.5:
            raise InvalidInput(f"floor must be at least 0 and less than 0.5, not {floor}")
        p, y, w = p[w > 0], y[w > 0], w[w > 0]
        distinct_forecasts, index = np.unique_inverse(p)
        n = np.bincount(index, w)
        fitted = isotonic_regression(np.bincount(index, w * y) / n, weights=n)
        knots = np.union1d(fitted.blocks[:-1], fitted.blocks[1:] - 1)
        rates = np.clip(fitted.x[knots], floor, 1 - floor)
        return cls(tuple(distinct_forecasts[knots].tolist()), tuple(rates.tolist()))


def walk_forward(
    fit: Callable[[Floats, Floats], Callable[[Floats], Numbers]],
    prob: ArrayLike,
    won: ArrayLike,
    made_at: ArrayLike,
    known_at: ArrayLike,
    refits: int = 20,
    min_rows: int = 100,
) -> Floats:
    """Recalibrate each forecast with a calibrator fitted only on results known before it was made.

    The forecasts are split by `made_at` into `refits` folds of equal size. A fold with fewer than
    `min_rows` earlier results is returned unchanged. Times are numbers or NumPy datetimes.
    """
    p, y, _ = checks.require_forecasts(prob, won, None)
    made_at, known_at = np.asarray(made_at), np.asarray(known_at)
    if not made_at.shape == known_at.shape == p.shape:
        raise InvalidInput("made_at and known_at must each have one time for every forecast")
    if not (known_at >= made_at).all():
        raise InvalidInput("known_at must not be missing, or earlier than made_at")
    checks.require_positive("refits", refits)
    result = p.copy()
    for fold in np.array_split(np.argsort(made_at, kind="stable"), min(refits, len(p))):
        is_training = known_at < made_at[fold[0]]
        if np.count_nonzero(is_training) >= max(min_rows, 1):
            result[fold] = fit(p[is_training], y[is_training])(p[fold])
    return result


def _compute_log_odds(prob: Floats) -> Floats:
    return logit(np.clip(prob, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
