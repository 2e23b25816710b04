"""The division of event time into epochs. All trades of an epoch are priced from one snapshot."""

from probbot.schema.rows import DAY
from probbot.settings.durations import to_microseconds
from probbot.settings.engine import TimeSettings


class EpochSchedule:
    """Epoch e starts at e * refresh + learning_delay. Its snapshot has results up to e * refresh.

    >>> schedule = EpochSchedule(TimeSettings(refresh=100, learning_delay=10))
    >>> schedule.get_epoch(209_000_000), schedule.get_epoch(210_000_000)
    (1, 2)
    >>> schedule.get_learning_epoch(200_000_000), schedule.get_learning_epoch(200_000_001)
    (2, 3)
    """

    def __init__(self, settings: TimeSettings) -> None:
        self._refresh = to_microseconds(settings.refresh)
        # At least 1 µs, so that a trade is never priced with a result of the same instant.
        self.learning_delay = max(1, to_microseconds(settings.learning_delay))
        self.horizon = to_microseconds(settings.horizon)
        self.expiry = to_microseconds(settings.expiry)

    def get_epoch(self, ts: int) -> int:
        """Return the epoch of a trade at `ts`."""
        return (ts - self.learning_delay) // self._refresh

    def get_boundary(self, epoch: int) -> int:
        """Return the time of the snapshot that `epoch` uses."""
        return epoch * self._refresh

    def get_start(self, epoch: int) -> int:
        """Return the earliest time of a trade in `epoch`."""
        return self.get_boundary(epoch) + self.learning_delay

    def get_learning_epoch(self, ts: int) -> int:
        """Return the first epoch whose snapshot includes a result at `ts`."""
        return -(-ts // self._refresh)

    def get_next_day_epoch(self, epoch: int) -> int:
        """Return the first epoch whose boundary is on a later UTC day than that of `epoch`."""
        return self.get_learning_epoch((self.get_boundary(epoch) // DAY + 1) * DAY)
