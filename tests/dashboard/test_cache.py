import pytest

from probbot.errors import ProbbotError
from streams.dashboard.cache import CachedValue


class FakeSource:
    """Returns its read count. Each read advances the clock `now` by `read_duration`."""

    def __init__(self, read_duration):
        self.now = 0
        self.read_count = 0
        self.read_duration = read_duration
        self.is_down = False

    def read(self):
        self.now += self.read_duration
        if self.is_down:
            raise ProbbotError("down")
        self.read_count += 1
        return self.read_count


def create_cache(source):
    return CachedValue(source.read, min_ttl=2, max_ttl=60, clock=lambda: source.now)


@pytest.mark.parametrize(("read_duration", "expected_ttl"), [(0, 2), (3, 30), (9, 60)])
def test_ttl_grows_with_the_read_duration_within_its_bounds(read_duration, expected_ttl):
    source = FakeSource(read_duration)
    cache = create_cache(source)
    assert cache.get() == 1
    source.now += expected_ttl - 0.5
    assert cache.get() == 1
    source.now += 0.5
    assert cache.get() == 2


def test_error_replaces_the_value_and_expires_after_min_ttl():
    source = FakeSource(read_duration=3)
    cache = create_cache(source)
    cache.get()
    source.now, source.is_down = 100, True
    with pytest.raises(ProbbotError, match="down"):
        cache.get()
    source.now, source.is_down = source.now + 2, False
    assert cache.get() == 2
