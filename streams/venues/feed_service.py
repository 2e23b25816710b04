"""Assembles a live feed from a connector, a Kafka publisher and a checkpoint store, and runs it."""

import asyncio
import logging
import math
from contextlib import aclosing

from streams import redis
from streams.config import Config
from streams.kafka.publisher import Publisher
from streams.venues.connect import open_venue
from streams.venues.core.tasks import run_concurrently
from streams.venues.core.timestamps import format_timestamp
from streams.venues.core.venue import Venue
from streams.venues.feed.checkpoint import CheckpointStore
from streams.venues.feed.lock import FeedLock
from streams.venues.feed.pipeline import FeedPipeline
from streams.venues.feed.recovery import recover_state
from streams.venues.feed.state import FeedState

log = logging.getLogger(__name__)


async def run_feed(config: Config, venue_name: str, from_now: bool = False) -> None:
    """Run a feed until cancelled. `from_now` skips the gap since the last run or replay."""
    with redis.translate_errors(config.redis):
        async with aclosing(await redis.connect_async(config.redis)) as client:
            store = CheckpointStore(client, config.namespace, venue_name)
            async with FeedLock(client, config.namespace, venue_name) as lock:
                await run_concurrently(
                    [lock.renew_forever(), _run_pipeline(config, venue_name, store, from_now)]
                )


async def _run_pipeline(
    config: Config, venue_name: str, store: CheckpointStore, from_now: bool
) -> None:
    async with (
        # The pipeline repeats heartbeats itself, so that it can suspend them during an outage.
        Publisher(config, f"feed-{venue_name}", heartbeat_interval=math.inf) as publisher,
        open_venue(venue_name, config.feed, max_attempts=None) as venue,
    ):
        state = await _initialize_state(config, venue, store, from_now)
        start_time = format_timestamp(state.watermark)
        log.info("feeding %s into %s from %s", venue.name, config.namespace, start_time)
        await publisher.send_heartbeat(state.watermark)
        await FeedPipeline(venue, config.feed, publisher, store, state).run()


async def _initialize_state(
    config: Config, venue: Venue, store: CheckpointStore, from_now: bool
) -> FeedState:
    """Recover the state from Redis and Kafka, or start at the present, and checkpoint it."""
    checkpoint = await store.load()
    stored_market_ids = set(checkpoint.state.open_markets) if checkpoint else set()
    if checkpoint is None:
        log.info("no checkpoint: scanning the input topics for earlier trades of this venue")
    state = await asyncio.to_thread(recover_state, config, venue.name, checkpoint)
    if state is None or from_now:
        state = state or FeedState(0, 0)
        state.watermark = state.start_ts = max(state.watermark, venue.get_time())
    await store.save_state(state, stored_market_ids | state.open_markets.keys())
    return state
