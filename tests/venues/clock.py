"""Waiting for conditions, and a wall clock that skips ahead while a test waits."""

import time

from streams.venues.core.timestamps import SECOND

_SKIP_STEP = SECOND // 4


def wait_until(condition, description="the condition", timeout=60, interval=0.02):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting for {description}"
        time.sleep(interval)
    return value


class SkippingClock:
    """Real time plus an offset, shared by the fake venues and the feeds in this process.

    Only the test's thread increases the offset, so time never skips between the creation of a
    trade and its delivery to the fake venue.
    """

    def __init__(self):
        self._offset = 0

    def time_ns(self):
        return time.time_ns() + 1000 * self._offset

    def skip_ahead(self, microseconds):
        self._offset += microseconds

    def wait_until(self, condition, description="the condition", max_skip=10 * SECOND):
        """Like `wait_until`, but skip ahead after each unsuccessful check.

        `max_skip` bounds the total, so that a slow machine stays within the allowed lateness.
        """
        max_offset = self._offset + max_skip

        def check_and_skip():
            if not (value := condition()):
                self._offset = min(self._offset + _SKIP_STEP, max_offset)
            return value

        return wait_until(check_and_skip, description)
