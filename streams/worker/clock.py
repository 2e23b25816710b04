"""The worker's only source of time. Tests pass a clock that they control."""

import asyncio
import time
from typing import Protocol


class Clock(Protocol):
    def get_wall_time(self) -> float:
        """Return Unix seconds, which can be compared between processes."""

    def get_monotonic_time(self) -> float:
        """Return seconds from an arbitrary origin, for measuring intervals."""

    async def sleep_for(self, seconds: float) -> None: ...


class SystemClock:
    def get_wall_time(self) -> float:
        return time.time()

    def get_monotonic_time(self) -> float:
        return time.monotonic()

    async def sleep_for(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
