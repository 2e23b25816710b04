"""The retry schedule for REST requests, quote polls and WebSocket connections."""

from tenacity import wait_exponential, wait_random_exponential
from tenacity.wait import wait_base

_MAX_FACTOR = 64
_JITTER_FRACTION = 0.25


def build_backoff(initial_seconds: float) -> wait_base:
    """Return a wait strategy whose delay doubles from `initial_seconds` up to 64 times that.

    Each delay gains a uniform jitter of up to 25%, so that clients do not retry simultaneously.
    """
    initial_jitter = _JITTER_FRACTION * initial_seconds
    delay = wait_exponential(initial_seconds, max=_MAX_FACTOR * initial_seconds)
    jitter = wait_random_exponential(initial_jitter, max=_MAX_FACTOR * initial_jitter)
    return delay + jitter
