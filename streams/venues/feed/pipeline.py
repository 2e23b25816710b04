"""The concurrent loops that move a venue's trades and resolutions into Kafka."""

import asyncio
import logging
import time

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_fixed

from probbot.errors import ProbbotError
from probbot.settings.durations import to_microseconds
from streams.config.feed import FeedSettings
from streams.kafka.publisher import Publisher
from streams.venues.client.backoff import build_backoff
from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.records import RawTrade
from streams.venues.core.tables import build_resolution_table, build_trade_table
from streams.venues.core.tasks import run_concurrently
from streams.venues.core.timestamps import MINUTE, format_timestamp
from streams.venues.core.trade_selection import select_trades
from streams.venues.core.venue import Venue
from streams.venues.feed.checkpoint import CheckpointStore
from streams.venues.feed.quotes import QuoteCache
from streams.venues.feed.sequencer import Sequencer
from streams.venues.feed.state import ALLOWED_LATENESS, FeedState
from streams.venues.feed.trade_source import TradeBatch, TradeSource

log = logging.getLogger(__name__)

_HISTORICAL_AGE = 10 * MINUTE
"""Older trades are historical: the current market listing would leak later information."""
_RESOLUTION_POLL_OVERLAP = 10 * MINUTE
_FULL_RESOLUTION_POLL_INTERVAL = 30 * MINUTE
_MAX_HEARTBEAT_INTERVAL_SECONDS = 3
_OUTAGE_TIMEOUT_SECONDS = 60
"""Heartbeats are suspended once the venue has not responded for this long."""
_PROGRESS_LOG_INTERVAL_SECONDS = 60


class FeedPipeline:
    """Publishes one venue's events, starting from `state`, which it updates and checkpoints."""

    def __init__(
        self,
        venue: Venue,
        settings: FeedSettings,
        publisher: Publisher,
        store: CheckpointStore,
        state: FeedState,
    ) -> None:
        self._venue = venue
        self._settings = settings
        self._market_filter = MarketFilter.from_settings(settings)
        self._publisher = publisher
        self._store = store
        self._state = state
        self._committed_watermark = state.watermark
        self._sequencer = Sequencer(state)
        self._quote_cache = QuoteCache(to_microseconds(settings.quote_age))
        since = max(state.start_ts, state.watermark - ALLOWED_LATENESS)
        self._source = TradeSource(venue, settings, since, self._quote_cache.add)
        self._unlisted_trades: dict[str, RawTrade] = {}
        self._resolutions_polled = asyncio.Event()
        self._sent_trade_count = self._sent_resolution_count = 0

    async def run(self) -> None:
        """Run all loops until one raises or the task is cancelled."""
        await run_concurrently(
            [
                self._forward_events(),
                self._poll_resolutions(),
                self._poll_quotes(),
                self._send_heartbeats(),
                self._log_progress(),
            ]
        )

    async def _forward_events(self) -> None:
        if self._is_historical(self._committed_watermark):
            # A resolution in the gap keeps its timestamp only if it is buffered before the
            # watermark passes it.
            await self._resolutions_polled.wait()
        async for batch in self._source.read_batches():
            await self._buffer_batch(batch)
            await self._commit_events(batch.watermark)

    async def _poll_resolutions(self) -> None:
        """Poll REST for resolutions, since both venues' WebSockets are known to omit some."""
        full_poll_ts = poll_ts = 0
        while True:
            since, poll_ts = poll_ts - _RESOLUTION_POLL_OVERLAP, self._venue.get_time()
            if poll_ts - full_poll_ts > _FULL_RESOLUTION_POLL_INTERVAL:
                full_poll_ts = poll_ts
            resolutions = await self._venue.fetch_resolutions(
                self._sequencer.unresolved_market_ids, None if full_poll_ts == poll_ts else since
            )
            self._sequencer.add_resolutions(resolutions)
            self._resolutions_polled.set()
            await asyncio.sleep(self._settings.results)

    async def _poll_quotes(self) -> None:
        """Refresh the quotes of active markets. Quotes are optional, so errors are only logged."""
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(ProbbotError),
            wait=build_backoff(self._settings.backoff) + wait_fixed(self._settings.poll),
            before_sleep=_log_quote_error,
        )
        while True:
            await retrying(self._refresh_quotes)
            await asyncio.sleep(self._settings.poll)

    async def _refresh_quotes(self) -> None:
        markets = self._quote_cache.list_active_markets(self._venue.get_time())
        for quote in await self._venue.fetch_quotes(markets):
            self._quote_cache.add(quote)

    async def _send_heartbeats(self) -> None:
        """Publish the committed watermark periodically, except during an outage of the venue.

        Workers wait for a producer that sends heartbeats, so a stalled watermark would delay the
        signals of other venues.
        """
        while True:
            await asyncio.sleep(min(self._settings.poll, _MAX_HEARTBEAT_INTERVAL_SECONDS))
            if time.monotonic() - self._source.last_response_at < _OUTAGE_TIMEOUT_SECONDS:
                await self._publisher.send_heartbeat(self._committed_watermark)

    async def _log_progress(self) -> None:
        while True:
            await asyncio.sleep(_PROGRESS_LOG_INTERVAL_SECONDS)
            log.info(
                "sent %s trades and %s resolutions, up to %s",
                f"{self._sent_trade_count:,}",
                f"{self._sent_resolution_count:,}",
                format_timestamp(self._committed_watermark),
            )

    async def _buffer_batch(self, batch: TradeBatch) -> None:
        """Deduplicate, join and filter the trades of `batch`, and add them to the sequencer."""
        raw_trades = self._sequencer.filter_unseen([*self._unlisted_trades.values(), *batch.trades])
        trades, unlisted = await select_trades(
            self._venue, self._market_filter, raw_trades, self._is_historical(batch.watermark)
        )
        self._retain_unlisted_trades(unlisted, batch.watermark)
        # Resolutions of markets that are first seen closed are fetched at once, before the
        # watermark passes them.
        markets = {trade.market.id: trade.market for trade in trades}
        closed_ids = {
            market_id
            for market_id, market in markets.items()
            if market.closed and not self._sequencer.has_market(market_id)
        }
        if closed_ids:
            self._sequencer.add_resolutions(await self._venue.fetch_resolutions(closed_ids))
        self._sequencer.add_trades(trades)

    def _retain_unlisted_trades(self, unlisted: list[RawTrade], watermark: int) -> None:
        """Keep `unlisted` for the next batch, since a market can trade before it is listed."""
        expiry_ts = watermark - ALLOWED_LATENESS
        self._unlisted_trades = {raw.id: raw for raw in unlisted if raw.ts > expiry_ts}
        if expired := [raw for raw in unlisted if raw.id not in self._unlisted_trades]:
            example = expired[0].market or expired[0].token
            log.warning("dropped %d trades in unlisted markets, such as %r", len(expired), example)

    async def _commit_events(self, source_watermark: int) -> None:
        """Publish the events before `source_watermark` and checkpoint the state."""
        trades, resolutions = self._sequencer.advance_watermark(source_watermark)
        watermark, venue_name = self._state.watermark, self._venue.name
        if trades or resolutions:
            # 1. Record the attempt, so that recovery attributes these trades to this feed.
            await self._store.record_attempt(watermark)
            # 2. Publish, and wait for Kafka's acknowledgement.
            quoted_trades = [self._quote_cache.attach_quote(trade) for trade in trades]
            await self._publisher.send_trades(build_trade_table(venue_name, quoted_trades))
            await self._publisher.send_resolutions(build_resolution_table(venue_name, resolutions))
            await self._publisher.flush()
        # 3. Checkpoint the acknowledged state.
        changed_market_ids = [trade.market.id for trade in trades]
        changed_market_ids += [resolution.market for resolution in resolutions]
        await self._store.save_state(self._state, changed_market_ids)
        # 4. Only now may heartbeats announce the new watermark.
        self._committed_watermark = watermark
        self._sent_trade_count += len(trades)
        self._sent_resolution_count += len(resolutions)

    def _is_historical(self, ts: int) -> bool:
        return ts < self._venue.get_time() - _HISTORICAL_AGE


def _log_quote_error(retry_state: RetryCallState) -> None:
    assert retry_state.outcome
    log.error("quote poll failed: %s", retry_state.outcome.exception())
