"""The variance inflation of events that share a `cluster` and are open at the same time."""

import math

import numpy as np

from probbot.model.curves import Floats
from probbot.model.residuals import find_event_end, sum_residuals
from probbot.runtime.hashing import mix_keys
from probbot.runtime.jit import compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, Table, find_or_insert_row

_MAX_CLUSTERS = 1 << 16
"""Clusters are hashed to this many rows. A collision only widens both clusters' intervals."""

_HOUR = 3_600_000_000
_TIME_SCALE_COUNT = 9

# A period is a set of events that overlap in time.
_PRIOR_PERIODS = 1
"""The weight, in periods, of the prior correlation of 1."""
_MEMORY_PERIODS = 200
"""The time constant, in periods, of the measured correlation."""

CLUSTER = define_row_type(
    ("key", "i8"),
    ("updated_at", "i8"),
    # Exponentially decayed sums, with time constants of 15 minutes, 1 hour, 4 hours and so on.
    # Each dimension of size 2 is for the level and slope residuals.
    ("events", "f8", (_TIME_SCALE_COUNT,)),
    ("residuals", "f8", (2, _TIME_SCALE_COUNT)),
    ("cross", "f8", (2,)),  # the sum of products of overlapping events' residuals
    ("square", "f8", (2,)),  # the value that `cross` would have at a correlation of 1
    ("period_count", "f8"),
)


class DesignEffect:
    """Estimates each event's design effect, 1 + overlapping events × their correlation.

    The correlation starts at 1 and moves towards the value measured in the cluster's residuals.
    A design effect inflates variances and is never a weight, so it cannot bias a rate.
    """

    def __init__(self) -> None:
        self.part = Table(CLUSTER)

    def update(self, trials: Rows) -> Floats:
        """Add `trials` to their clusters, and return the design effect of each one's event."""
        design_effects = np.ones(len(trials))
        if trials["cluster"].any():
            clusters = self.part.reserve_capacity(min(len(trials), _MAX_CLUSTERS))
            _update_clusters(clusters, trials, design_effects)
        return design_effects


@compile_kernel
def _update_clusters(clusters: Slots, trials: Rows, design_effects: Floats) -> None:
    start = 0
    while start < len(trials):
        end, trial = find_event_end(trials, start), trials[start]
        if trial.cluster:
            key = mix_keys(trial.cluster % _MAX_CLUSTERS, 0)
            cluster = clusters.rows[find_or_insert_row(clusters, key)]
            lifetime = 0
            for row in range(start, end):
                lifetime = max(lifetime, trials[row].effective_at - trials[row].ts)
            elapsed, sign = max(trial.effective_at - cluster.updated_at, 0), trial.sign
            cluster.updated_at += elapsed
            # Only earlier events are known, so each counts twice. A retraction excludes itself.
            earlier_events = _update_overlap_sum(cluster.events, lifetime, elapsed, sign)
            overlapping = max(2 * (earlier_events + min(sign, 0)), 0.0)

            measured = 0.0
            for i in range(2):
                measured = max(measured, cluster.cross[i] / (cluster.square[i] + 1e-12))
            periods = cluster.period_count
            correlation = (_PRIOR_PERIODS + periods * measured) / (_PRIOR_PERIODS + periods)
            for row in range(start, end):
                design_effects[row] = 1 + overlapping * min(correlation, 1.0)

            period_share = (sign > 0) * overlapping / (1 + overlapping) ** 2
            decay = 1 - period_share / _MEMORY_PERIODS
            cluster.period_count = decay * periods + period_share
            for i, residual in enumerate(sum_residuals(trials, start, end)):
                sums = cluster.residuals[i]
                earlier = 2 * _update_overlap_sum(sums, lifetime, elapsed, sign * residual)
                cluster.cross[i] = decay * cluster.cross[i] + (sign > 0) * residual * earlier
                cluster.square[i] = (
                    decay * cluster.square[i] + (sign > 0) * residual**2 * overlapping
                )
        start = end


@compile_kernel
def _update_overlap_sum(sums: Floats, lifetime: int, elapsed: int, value: float) -> float:
    """Decay `sums` by `elapsed`, add `value`, and return the sum over earlier, overlapping events.

    The result excludes `value`, and is interpolated between the time constants at `lifetime / 2`.
    """
    result = previous_scale = previous_sum = 0.0
    for index in range(_TIME_SCALE_COUNT):
        time_scale = _HOUR / 4 * 4.0**index
        decayed = sums[index] * math.exp(-elapsed / time_scale)
        fraction = (lifetime / 2 - previous_scale) / (time_scale - previous_scale)
        result += (decayed - previous_sum) * min(max(fraction, 0.0), 1.0)
        sums[index], previous_scale, previous_sum = decayed + value, time_scale, decayed
    return result
