"""Drift detection: a test of whether recent predictions are worse calibrated than earlier ones."""

import math

import numpy as np

from probbot.model.curves import Floats, evaluate_basis
from probbot.model.dispersion import compute_prior_excess
from probbot.model.residuals import find_event_end, sum_residuals
from probbot.runtime.hashing import mix_keys
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, find_or_insert_row
from probbot.schema.rows import DAY

CALIBRATION_DAYS = 256

_WINDOWS = ((2, 4.5), (8, 4.0), (32, 3.5), (64, 3.2))
"""Pairs of a window in days and its z threshold. The test is repeated continually, so a threshold
of 2 would give false alarms, and a shorter window gives more independent tests."""

_CHANGE_THRESHOLD = 2.5
"""The standard errors by which a window's bias must exceed that of the earlier days."""

_MIN_EARLIER_DAYS, _MIN_WINDOW_EVENTS = 5, 30

CALIBRATION_DAY = define_row_type(
    ("key", "i8"),
    ("day", "i8"),
    ("events", "f8"),
    # Sums over one day's events, for the calibration level and slope:
    ("residual", "f8", (2,)),
    ("information", "f8", (2,)),
    ("square", "f8", (2,)),  # the event's residual squared, times its design effect
)


@compile_kernel
def add_daily_residuals(days: Slots, trials: Rows, design_effects: Floats) -> None:
    """Add each event's residuals to its day in `days`, a ring buffer of `CALIBRATION_DAYS`."""
    start = 0
    while start < len(trials):
        end = find_event_end(trials, start)
        day, sign = trials[start].effective_at // DAY, trials[start].sign
        slot = find_or_insert_row(days, mix_keys(day % CALIBRATION_DAYS, 0))
        sums = days.rows[slot]
        if sums.day < day:
            key = sums.key
            days.rows[slot] = days.rows[0]  # row 0 is all zeros
            sums.key, sums.day = key, day
        if sums.day == day:
            sums.events += sign
            for i, residual in enumerate(sum_residuals(trials, start, end)):
                for trial in trials[start:end]:
                    regressor = evaluate_basis(trial.prob)[i]
                    sums.information[i] += sign * trial.prob * (1 - trial.prob) * regressor**2
                sums.residual[i] += sign * residual
                sums.square[i] += sign * design_effects[start] * residual**2
        start = end


def has_drifted(days: Rows) -> bool:
    """Return whether the level or slope has drifted in any window of the latest days."""
    days = days[(days["events"] > 0) & (days["day"] > days["day"].max() - CALIBRATION_DAYS)]
    days = days[np.argsort(days["day"])]
    return any(
        _has_window_drifted(days, window, z_threshold, basis_index)
        for window, z_threshold in _WINDOWS
        if len(days) >= window + _MIN_EARLIER_DAYS
        and days["events"][-window:].sum() >= _MIN_WINDOW_EVENTS
        for basis_index in range(2)
    )


def _has_window_drifted(days: Rows, window: int, z_threshold: float, basis_index: int) -> bool:
    """Return whether the bias of the last `window` days is significant and has grown."""
    residual = days["residual"][:, basis_index]
    information, square = days["information"][:, basis_index], days["square"][:, basis_index]
    # Arrays of length 2 are for the earlier days and for the window.
    in_window = (np.arange(len(days)) >= len(days) - window).astype(np.int64)
    informations, squares = np.bincount(in_window, information), np.bincount(in_window, square)
    if informations.min() < 1e-9 or squares.min() < 1e-9:
        return False
    earlier_bias, recent_bias = biases = np.bincount(in_window, residual) / informations
    dispersion = max(((residual - biases[in_window] * information) ** 2).sum() / squares.sum(), 1)
    dispersion += compute_prior_excess(days["events"].max(), len(days))
    # A few days can underestimate their own variance, so the pooled estimate is a lower bound.
    inflation = np.maximum(squares / informations, squares.sum() / informations.sum())
    variances = dispersion * inflation / informations
    growth = (recent_bias - earlier_bias) * math.copysign(1, recent_bias)
    return bool(
        abs(recent_bias) > z_threshold * math.sqrt(variances[1])
        and growth > _CHANGE_THRESHOLD * math.sqrt(variances.sum())
    )
