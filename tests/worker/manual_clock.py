import asyncio


class ManualClock:
    """A `Clock` that moves only when a test advances it, or when the code under test sleeps."""

    def __init__(self, now=1_700_000_000.0):
        self.now = now

    def get_wall_time(self):
        return self.now

    def get_monotonic_time(self):
        return self.now

    async def sleep_for(self, seconds):
        self.now += seconds
        await asyncio.sleep(0)
