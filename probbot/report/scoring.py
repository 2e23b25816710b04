"""Brier score, log loss and reliability of the model and of the price, on the same trials."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from probbot.report.months import group_by_month
from probbot.report.summary import MonthlyScore, Score
from probbot.runtime.rows import Rows
from probbot.schema.rows import NEVER, TRIAL, YES
from probbot.stats.scores import log_losses

_BUFFER_BYTES = 1 << 22
_BIN_COUNT = 10
_WARM_UP_EVENTS = 500
"""The number of settled events after which the model is expected to detect a bias."""

# Indices into a vector of sums. The losses are the model's Brier and log loss, then the price's.
_TRIALS, _LOSSES, _EVENTS, _TESTED_EVENTS = 0, slice(1, 5), 5, 6
_SUM_COUNT = 7


class ScoreAccumulator:
    """Sums losses by month of settlement, and by whether a trial's `ts` reaches `holdout_ts`.

    An argument `in_holdout` selects the trials from `holdout_ts` on (True), those before it
    (False), or all (None).
    """

    def __init__(self, holdout_ts: int) -> None:
        self._holdout_ts = holdout_ts
        self._buffer = bytearray()
        self._event_count = 0
        self._warm_up_end_ts = NEVER
        self._sums: dict[tuple[str, bool], NDArray[np.float64]] = defaultdict(
            lambda: np.zeros(_SUM_COUNT)
        )
        self._bin_sums = {"model": np.zeros((3, _BIN_COUNT)), "price": np.zeros((3, _BIN_COUNT))}
        """The trial count, the sum of forecasts and the win count in each reliability bin."""

    def add(self, trials: Rows) -> None:
        """Add TRIAL observations. One with a `sign` of −1 retracts an earlier one."""
        self._buffer += trials.tobytes()
        if len(self._buffer) > _BUFFER_BYTES:
            self._flush()

    def compute_score(self, in_holdout: bool | None) -> Score:
        return _build_score(self._sum_months(in_holdout))

    def count_settled_events(self) -> int:
        return round(float(self._sum_months(None)[_EVENTS]))

    def count_tested_events(self, in_holdout: bool | None) -> int:
        """Count the settled events that began after the first `_WARM_UP_EVENTS` had settled."""
        return round(float(self._sum_months(in_holdout)[_TESTED_EVENTS]))

    def compute_monthly_scores(self) -> list[MonthlyScore]:
        """Return a score for each month in which a trial settled, in order."""
        self._flush()
        months = sorted({month for month, _ in self._sums})
        totals = ((month, self._sums[month, False] + self._sums[month, True]) for month in months)
        return [
            MonthlyScore(month=month, **_build_score(sums))
            for month, sums in totals
            if sums[_TRIALS]
        ]

    def compute_reliability(self) -> dict[str, list[dict[str, float]]]:
        """Return the mean forecast and the win rate in equal-width bins, without time decay."""
        self._flush()
        return {
            forecaster: [
                {"mean": forecast_sum / n, "rate": wins / n, "n": n}
                for n, forecast_sum, wins in bin_sums.T.tolist()
                if n
            ]
            for forecaster, bin_sums in self._bin_sums.items()
        }

    def _sum_months(self, in_holdout: bool | None) -> NDArray[np.float64]:
        self._flush()
        selected = (sums for (_, flag), sums in self._sums.items() if in_holdout in (None, flag))
        return sum(selected, np.zeros(_SUM_COUNT))

    def _flush(self) -> None:
        if not self._buffer:
            return
        trials, self._buffer = np.frombuffer(self._buffer, TRIAL), bytearray()
        signs, won = trials["sign"], (trials["result"] == YES).astype(float)
        columns = [np.ones(len(won))]
        for forecaster, forecasts in (("model", trials["prob"]), ("price", trials["price"])):
            bin_index = np.minimum((forecasts * _BIN_COUNT).astype(np.intp), _BIN_COUNT - 1)
            self._bin_sums[forecaster] += [
                np.bincount(bin_index, signs * terms, _BIN_COUNT) for terms in (1, forecasts, won)
            ]
            columns += [(forecasts - won) ** 2, np.asarray(log_losses(forecasts, won))]

        # Bit 0 of `levels` marks the trial in the root bucket, of which each event has one.
        is_first_of_event = trials["levels"] & 1
        event_counts = self._event_count + np.cumsum(is_first_of_event * signs)
        self._event_count = int(event_counts[-1])
        times_after_warm_up = trials["effective_at"][event_counts >= _WARM_UP_EVENTS]
        self._warm_up_end_ts = times_after_warm_up.min(initial=self._warm_up_end_ts)
        columns += [is_first_of_event, is_first_of_event * (trials["ts"] > self._warm_up_end_ts)]

        months, month_index = group_by_month(trials["effective_at"])
        group_index = 2 * month_index + (trials["ts"] >= self._holdout_ts)
        group_sums = np.array([np.bincount(group_index, column * signs) for column in columns])
        for index, sums in enumerate(group_sums.T):
            self._sums[months[index // 2], bool(index % 2)] += sums


def _build_score(sums: NDArray[np.float64]) -> Score:
    trial_count = round(sums[_TRIALS])
    means = (sums[_LOSSES] / trial_count).tolist() if trial_count else [None] * 4
    brier, log_loss, price_brier, price_log_loss = means
    return Score(
        trials=trial_count,
        brier=brier,
        log_loss=log_loss,
        price_brier=price_brier,
        price_log_loss=price_log_loss,
    )
