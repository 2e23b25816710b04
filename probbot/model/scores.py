"""Running Brier score, log loss and reliability of the model's predictions and of the prices."""

import math
from typing import Any

import numpy as np

from probbot.model.curves import Floats
from probbot.model.decay import ForwardDecay
from probbot.model.design_effect import DesignEffect
from probbot.model.drift import CALIBRATION_DAY, CALIBRATION_DAYS, add_daily_residuals, has_drifted
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.state import ArrayState, StatePart
from probbot.runtime.table import Table
from probbot.schema.rows import YES
from probbot.settings.model import ModelSettings

_BIN_COUNT = 10
_N, _WINS, _PREDICTED, _BRIER, _LOG_LOSS = range(5)


class RunningScores:
    """Scores every trial's prediction, with the same half-life as the model."""

    def __init__(self, settings: ModelSettings) -> None:
        self._decay = ForwardDecay(None if settings.half_life == "none" else settings.half_life)
        # Indexed by predictor (model, price), probability bin and statistic.
        self._bins = ArrayState(np.zeros((2, _BIN_COUNT, 5)))
        self._days = Table(CALIBRATION_DAY)
        self._design_effect = DesignEffect()
        self.parts: dict[str, StatePart] = {
            "decay": self._decay.part,
            "bins": self._bins,
            "days": self._days,
            "clusters": self._design_effect.part,
        }

    def reset_derived_state(self) -> None:
        """Do nothing: this class has no state derived from `parts`."""

    def update(self, boundary: int, trials: Rows) -> None:
        """Score the `trials` of the round at `boundary`, which are grouped by event."""
        if not len(trials) and not self._decay.now:
            return
        if (factor := self._decay.advance_time(boundary, trials["effective_at"])) != 1:
            self._bins.array *= factor
        if len(trials):
            _add_to_bins(
                trials, self._decay.compute_weights(trials["effective_at"]), self._bins.array
            )
            days = self._days.reserve_capacity(CALIBRATION_DAYS)
            add_daily_residuals(days, trials, self._design_effect.update(trials))

    @property
    def decayed(self) -> bool:
        """Whether recent predictions are significantly worse calibrated than earlier ones."""
        return has_drifted(self._days.rows)

    def get_summary(self) -> dict[str, Any]:
        """Return the scores as JSON-compatible values. They are None until there is a trial."""
        model_bins, price_bins = self._bins.array * self._decay.scale
        trial_count = max(float(model_bins[:, _N].sum()), 0.0)
        scores: dict[str, Any] = {"trials": trial_count}
        for prefix, bins in (("", model_bins), ("price_", price_bins)):
            for name, column in (("brier", _BRIER), ("log_loss", _LOG_LOSS)):
                total = float(bins[:, column].sum())
                scores[prefix + name] = total / trial_count if trial_count > 1e-9 else None
        reliability = {
            "model": _build_reliability_table(model_bins),
            "price": _build_reliability_table(price_bins),
        }
        return scores | {"decayed": self.decayed, "reliability": reliability}


def _build_reliability_table(bins: Floats) -> list[dict[str, float]]:
    return [
        {"mean": predicted / n, "rate": wins / n, "n": n}
        for n, wins, predicted in bins[:, : _PREDICTED + 1].tolist()
        if n > 1e-9
    ]


@compile_kernel
def _add_to_bins(trials: Rows, weights: Floats, bins: Floats) -> None:
    for row in range(len(trials)):
        trial = trials[row]
        won, weight = trial.result == YES, weights[row] * trial.sign
        for predictor, prob in enumerate((trial.prob, trial.price)):
            sums = bins[predictor, min(int(prob * _BIN_COUNT), _BIN_COUNT - 1)]
            sums[_N] += weight
            sums[_WINS] += weight * won
            sums[_PREDICTED] += weight * prob
            sums[_BRIER] += weight * (won - prob) ** 2
            sums[_LOG_LOSS] -= weight * math.log(max(prob if won else 1 - prob, 1e-12))
