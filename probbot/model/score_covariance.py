"""The cluster-robust covariance of the trend's score: the middle matrix of a sandwich estimator.

The score of a coefficient is the sum of (outcome − price) × its regressor. The trials of an event
are dependent, so scores are summed within each event before their outer product is taken.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.model.buckets import TrialBatch
from probbot.model.curves import BASIS_SIZE, Floats, evaluate_basis, get_coefficient_start
from probbot.model.decay import ForwardDecay
from probbot.model.dispersion import (
    GROUP_DAY,
    RETENTION_DAYS,
    estimate_dispersions,
    get_base_index,
)
from probbot.model.residuals import find_event_end
from probbot.runtime.hashing import mix_keys
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.state import ArrayState, StatePart
from probbot.runtime.table import Slots, Table, find_or_insert_row
from probbot.schema.rows import DAY, MAX_FEATURES, YES

_PSEUDO_EVENTS = 0.25
"""The empirical variance is too small until a longshot has won, so each variance gets this many
additional events with the largest possible score."""

_MIN_DEGREES_OF_FREEDOM, _DEGREES_OF_FREEDOM_PER_DAY = 10, 0.2
"""Daily scores are far from normal, so each day adds only a fraction of a degree of freedom."""


class ScoreCovarianceEstimate(NamedTuple):
    """The score's covariance, with the overdispersion between days included."""

    covariance: Floats
    dispersions: Floats
    """By coefficient."""
    degrees_of_freedom: float
    """Of the Student's t distribution that is assumed for the score."""


class ScoreCovariance:
    """Accumulates the scores of events, as outer products and as daily sums."""

    def __init__(self, decay: ForwardDecay) -> None:
        self._decay, self._days = decay, Table(GROUP_DAY)
        # The sum of outer products, followed by two rows that hold for each coefficient the sum
        # of the events' largest possible squared scores, and the count of events.
        self._products = ArrayState(np.zeros((BASIS_SIZE + 2, BASIS_SIZE)), resizable=True)
        self.parts: dict[str, StatePart] = {"days": self._days, "squares": self._products}

    def rescale_sums(self, factor: float) -> None:
        """Multiply every forward-decayed sum by `factor`."""
        self._products.array *= factor

    def update(
        self, batch: TrialBatch, group_count: int, profiles: Rows, profile_slots: NDArray[np.int64]
    ) -> None:
        """Add the events of `batch`. `profile_slots` gives each trial's row in `profiles`."""
        size, previous = group_count * BASIS_SIZE, self._products.array
        if size > (previous_size := previous.shape[1]):
            self._products.array = np.zeros((size + 2, size))
            self._products.array[:previous_size, :previous_size] = previous[:-2]
            self._products.array[-2:, :previous_size] = previous[-2:]
        days = self._days.reserve_capacity(min(len(profile_slots), RETENTION_DAYS) * group_count)
        _add_events(self._products.array, days, batch, profiles, profile_slots, np.zeros((3, size)))

    def estimate_covariance(self, information: Floats) -> ScoreCovarianceEstimate:
        """Return the covariance, given the coefficients' Fisher `information`."""
        scale = self._decay.scale
        covariance = self._products.array[:-2] * scale
        max_square_sums, event_counts = self._products.array[-2:]
        index = np.arange(len(covariance))
        base = np.array([get_base_index(i) for i in range(len(covariance))])
        # The regression slope of each coefficient's regressor on that of its base.
        slopes = information[index, base] / (information[base, base] + 1e-12) * (index != base)
        half_life_days = self._decay.half_life / DAY
        dispersions, day_count = estimate_dispersions(self._days.rows, slopes, half_life_days)

        # Overdispersion is modelled as a transient shock to one contrast (a coefficient net of its
        # base). Column j is the change of every score per unit change of contrast j's score.
        responses = information - information[:, base] * slopes
        contrast_information = responses[index, index] - slopes * responses[base, index]
        responses /= np.where(contrast_information > 1e-9, contrast_information, np.inf)
        contrast_variance = covariance[index, index] - slopes * (
            2 * covariance[index, base] - slopes * covariance[base, base]
        )
        shock_variance = (dispersions - 1) * np.maximum(contrast_variance, 0)
        covariance += (responses * shock_variance) @ responses.T

        mean_max_square = np.divide(
            max_square_sums,
            event_counts,
            out=np.zeros(len(index)),
            where=event_counts * scale > 1e-9,
        )
        covariance[index, index] += _PSEUDO_EVENTS * np.maximum(mean_max_square, 0)
        degrees_of_freedom = _MIN_DEGREES_OF_FREEDOM + _DEGREES_OF_FREEDOM_PER_DAY * day_count
        return ScoreCovarianceEstimate(covariance, dispersions, degrees_of_freedom)


@compile_kernel
def _add_events(
    products: Floats,
    days: Slots,
    batch: TrialBatch,
    profiles: Rows,
    profile_slots: NDArray[np.int64],
    scratch: Floats,
) -> None:
    size, trials = products.shape[1], batch.trials
    score, information, max_score = scratch[0], scratch[1], scratch[2]
    start = 0
    while start < len(trials):
        # 1. Sum over the event's trials.
        end, latest = find_event_end(trials, start), start
        for row in range(start, end):
            price, groups = trials[row].price, profiles[profile_slots[row]].groups
            basis, residual = evaluate_basis(price), (trials[row].result == YES) - price
            latest = row if trials[row].effective_at > trials[latest].effective_at else latest
            for feature_index in range(-1, MAX_FEATURES):
                first = get_coefficient_start(groups, feature_index, size)
                for i in range(BASIS_SIZE if first >= 0 else 0):
                    score[first + i] += residual * basis[i]
                    information[first + i] += price * (1 - price) * basis[i] ** 2
                    max_score[first + i] += abs(basis[i])
        weight, design_effect = batch.weight[latest], batch.design_effect[latest]
        day, sign = trials[latest].effective_at // DAY, trials[latest].sign
        for first in range(0, size, BASIS_SIZE):
            if max_score[first] == 0:  # the event has no trial in this group
                continue
            # 2. Add the group's rows of the outer product.
            for i in range(first, first + BASIS_SIZE):
                factor, product_row = weight * design_effect * score[i], products[i]
                for j in range(size):
                    product_row[j] += factor * score[j]
                products[size, i] += weight * (design_effect * max_score[i]) ** 2
                products[size + 1, i] += weight * (max_score[i] > 0)
            # 3. Add to the group's sums for the day, in a ring buffer.
            slot = find_or_insert_row(days, mix_keys(day % RETENTION_DAYS, first))
            sums = days.rows[slot]
            if sums.day < day or sums.events == 0:
                key = sums.key
                days.rows[slot] = days.rows[0]  # row 0 is all zeros
                sums.key, sums.day, sums.group = key, day, first // BASIS_SIZE
            if sums.day == day:
                sums.events += sign
                for i in range(BASIS_SIZE):
                    base_score = score[get_base_index(first + i)]
                    sums.score[i] += sign * score[first + i]
                    sums.information[i] += sign * information[first + i]
                    sums.square[i] += sign * design_effect * score[first + i] ** 2
                    sums.cross[i] += sign * design_effect * score[first + i] * base_score
        for i in range(size):
            score[i] = information[i] = max_score[i] = 0
        start = end
