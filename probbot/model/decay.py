"""Exponential decay on event time that does not rewrite stored sums at every step."""

import math

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.state import ArrayState
from probbot.schema.rows import DAY
from probbot.settings.durations import to_microseconds

_HALF_LIVES_PER_LANDMARK = 64


class ForwardDecay:
    """Forward decay: an observation at time t has the weight 2 ** ((t − landmark) / half_life).

    A weight does not depend on the current time, so observations can be summed in any order.
    The landmark advances every 64 half-lives, so that weights cannot overflow.

    >>> decay = ForwardDecay(half_life=86_400)
    >>> weight = decay.compute_weights(np.array([DAY]))
    >>> decay.advance_time(3 * DAY, np.array([], np.int64))
    1.0
    >>> (weight * decay.scale).tolist()
    [0.25]
    """

    def __init__(self, half_life: float | None) -> None:
        """`half_life` is in seconds; None disables decay."""
        self.part = ArrayState(np.zeros(1, np.int64))
        self.half_life = to_microseconds(half_life) if half_life else math.inf

    @property
    def now(self) -> int:
        """The time of the newest observation, or the last midnight if that is later."""
        return int(self.part.array[0])

    @property
    def scale(self) -> float:
        """The factor that converts a sum of weights to a decayed count as of `now`."""
        return math.exp2((self._landmark - self.now) / self.half_life)

    def advance_time(self, boundary: int, timestamps: NDArray[np.int64]) -> float:
        """Advance `now` to the latest of `timestamps` and the midnight at or before `boundary`.

        Return the factor by which the caller must multiply every stored sum of weights. It is 1
        unless the landmark moved.
        """
        previous_landmark = self._landmark
        newest = timestamps.max() if len(timestamps) else 0
        self.part.array[0] = max(self.now, boundary // DAY * DAY, newest)
        return math.exp2((previous_landmark - self._landmark) / self.half_life)

    def compute_weights(self, timestamps: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.exp2((timestamps - self._landmark) / self.half_life)

    @property
    def _landmark(self) -> int:
        if self.half_life == math.inf:
            return 0
        return self.now - self.now % int(self.half_life * _HALF_LIVES_PER_LANDMARK)
