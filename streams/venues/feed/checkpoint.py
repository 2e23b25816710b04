"""A feed's checkpoint in Redis.

The keys under `probbot:NAMESPACE:feed:VENUE:` are a stored format:

- `position`: a hash of `watermark`, `floor` (`FeedState.start_ts`) and `attempted`
  (`Checkpoint.attempted_watermark`), in Unix microseconds.
- `open`: a sorted set of the unresolved markets, scored by the timestamp of their newest trade.
"""

from collections.abc import Iterable
from typing import NamedTuple

from redis.asyncio import Redis

from streams.venues.core.timestamps import DAY
from streams.venues.feed.state import FeedState

_OPEN_MARKET_RETENTION = 3 * 365 * DAY
"""How long after its last trade a market is still polled for a resolution."""


def build_key(namespace: str, venue_name: str, suffix: str) -> str:
    return f"probbot:{namespace}:feed:{venue_name}:{suffix}"


class FeedCheckpoint(NamedTuple):
    """The state that Kafka has acknowledged, and the watermark of the last attempted send."""

    state: FeedState
    attempted_watermark: int


class CheckpointStore:
    """Loads and saves the checkpoint of one venue in one namespace."""

    def __init__(self, redis: Redis, namespace: str, venue_name: str) -> None:
        self._redis = redis
        self._position_key = build_key(namespace, venue_name, "position")
        self._open_markets_key = build_key(namespace, venue_name, "open")
        self._attempted_watermark = 0

    async def load(self) -> FeedCheckpoint | None:
        """Return the checkpoint, or None if no feed of this venue has run in the namespace."""
        watermark, start_ts, attempted_watermark = await self._redis.hmget(
            self._position_key, ["watermark", "floor", "attempted"]
        )
        if watermark is None or start_ts is None:
            return None
        open_markets = {
            market_id.decode(): int(ts)
            async for market_id, ts in self._redis.zscan_iter(self._open_markets_key)
        }
        state = FeedState(int(watermark), int(start_ts), open_markets=open_markets)
        self._attempted_watermark = int(attempted_watermark or watermark)
        return FeedCheckpoint(state, self._attempted_watermark)

    async def record_attempt(self, watermark: int) -> None:
        """Record that trades up to `watermark` are about to be sent.

        Recovery uses this to tell the feed's own trades in Kafka from replayed ones.
        """
        self._attempted_watermark = max(self._attempted_watermark, watermark)
        await self._redis.hset(self._position_key, "attempted", self._attempted_watermark)

    async def save_state(self, state: FeedState, changed_market_ids: Iterable[str]) -> None:
        """Store `state` in one transaction, and remove expired markets from it and from Redis.

        `changed_market_ids` are the markets that have traded or resolved since the last call.
        """
        changed_ids = set(changed_market_ids)
        open_markets = {
            market_id: state.open_markets[market_id]
            for market_id in changed_ids
            if market_id in state.open_markets
        }
        expiry_ts = state.watermark - _OPEN_MARKET_RETENTION
        async with self._redis.pipeline() as transaction:
            transaction.hset(
                self._position_key, mapping={"watermark": state.watermark, "floor": state.start_ts}
            )
            if open_markets:
                transaction.zadd(self._open_markets_key, open_markets)
            if resolved_ids := changed_ids - open_markets.keys():
                transaction.zrem(self._open_markets_key, *resolved_ids)
            transaction.zrangebyscore(self._open_markets_key, "-inf", expiry_ts)
            transaction.zremrangebyscore(self._open_markets_key, "-inf", expiry_ts)
            *_, expired_ids, _ = await transaction.execute()
        for market_id in expired_ids:
            state.open_markets.pop(market_id.decode(), None)
