"""The state of a feed. Timestamps and durations are in microseconds."""

from dataclasses import dataclass, field

from streams.venues.core.timestamps import MINUTE

ALLOWED_LATENESS = 2 * MINUTE
"""How far behind the watermark a trade may arrive and still be sent."""
DEDUPLICATION_WINDOW = 2 * ALLOWED_LATENESS
"""How long ids are kept. It exceeds the lateness, as REST and WebSocket timestamps can differ."""


@dataclass
class FeedState:
    """What a feed has sent."""

    watermark: int
    """No event with an earlier timestamp will be sent."""
    start_ts: int
    """Earlier trades are ignored: a replay has sent them, or they precede the feed's start."""
    recent_trades: dict[str, int] = field(default_factory=dict)
    """The timestamp by id of each trade in the deduplication window, oldest first."""
    open_markets: dict[str, int] = field(default_factory=dict)
    """The timestamp of the newest trade of each market that has traded and is unresolved."""
    recent_resolutions: dict[str, int] = field(default_factory=dict)
    """The timestamp by market of each resolution in the deduplication window, oldest first."""
