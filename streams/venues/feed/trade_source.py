"""A gapless stream of a venue's trades: from the WebSocket when it works, otherwise from REST."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from tenacity import AsyncRetrying, RetryCallState

from probbot.settings.durations import to_microseconds
from streams.config.feed import FeedSettings
from streams.venues.client.backoff import build_backoff
from streams.venues.client.websocket import SocketError
from streams.venues.core.records import Quote, RawTrade
from streams.venues.core.spool import reverse_pages
from streams.venues.core.timestamps import read_clock
from streams.venues.core.venue import TradeRange, Venue

log = logging.getLogger(__name__)

_SOCKET_BATCH_INTERVAL_SECONDS = 0.2
_MAX_BUFFERED_TRADES = 200_000
"""When the WebSocket's buffer is full, the connection is closed and REST fills the gap."""
_BACKOFF_RESET_SECONDS = 60
"""A connection that lasts longer than this resets the reconnection backoff."""


class TradeBatch(NamedTuple):
    """Trades, possibly duplicates. This and earlier batches hold all trades before `watermark`."""

    trades: list[RawTrade]
    watermark: int


class TradeSource:
    """Reads a venue's trades from `since` on, and passes WebSocket quotes to `on_quote`."""

    def __init__(
        self, venue: Venue, settings: FeedSettings, since: int, on_quote: Callable[[Quote], None]
    ) -> None:
        self._venue = venue
        self._settings = settings
        self._since = self._watermark = since
        self._overlap = to_microseconds(settings.overlap)
        self._on_quote = on_quote
        self.last_response_at = time.monotonic()
        """The monotonic time of the last WebSocket trade or REST page, even an empty one."""

    async def read_batches(self) -> AsyncIterator[TradeBatch]:
        """Yield batches indefinitely, polling REST between WebSocket connections."""
        # This loop yields polled batches during the backoff, which tenacity's own loop cannot do,
        # so it advances tenacity's retry state itself.
        retrying = AsyncRetrying(wait=build_backoff(self._settings.backoff))
        retry_state = RetryCallState(retrying, fn=None, args=(), kwargs={})
        reconnect_at = 0.0
        while True:
            async for batch in self._poll_rest():
                yield batch
            if not self._venue.has_socket or time.monotonic() < reconnect_at:
                continue
            connected_at = time.monotonic()
            try:
                async for batch in self._stream_socket():
                    yield batch
            except SocketError as error:
                if time.monotonic() - connected_at > _BACKOFF_RESET_SECONDS:
                    retry_state.attempt_number = 1
                delay = retrying.wait(retry_state)
                retry_state.prepare_for_next_attempt()
                reconnect_at = time.monotonic() + delay
                log.warning("the WebSocket %s; polling, and reconnecting in %.1f s", error, delay)

    async def _poll_rest(self) -> AsyncIterator[TradeBatch]:
        """Yield the trades up to the present, then sleep for the poll interval."""
        since = max(self._since, self._watermark - self._overlap)
        for trade_range in self._venue.split_range(TradeRange(since, self._venue.get_time())):
            async for page in reverse_pages(self._fetch_pages(trade_range)):
                page_watermark = page[-1].ts - self._venue.reorder_window
                range_watermark = self._compute_rest_watermark(trade_range)
                yield self._build_batch(page, min(page_watermark, range_watermark))
            yield self._build_batch([], self._compute_rest_watermark(trade_range))
        await asyncio.sleep(self._settings.poll)

    async def _fetch_pages(self, trade_range: TradeRange) -> AsyncIterator[list[RawTrade]]:
        async for page in self._venue.fetch_trade_pages(trade_range):
            self.last_response_at = time.monotonic()
            yield page

    def _compute_rest_watermark(self, trade_range: TradeRange) -> int:
        # The time is read again: the responses may have been cached, or the local clock fast.
        return min(trade_range.until, self._venue.get_time()) - self._venue.rest_lag

    async def _stream_socket(self) -> AsyncIterator[TradeBatch]:
        """Yield batches during one WebSocket connection, until `SocketError` is raised."""
        buffer: list[RawTrade] = []
        reader = asyncio.create_task(self._read_socket(buffer))
        try:
            # Only a received trade confirms the subscription. Polling continues until REST has
            # passed the time of that confirmation, however old the trade itself is.
            confirmed_ts = 0
            while not confirmed_ts or self._watermark <= confirmed_ts + self._venue.reorder_window:
                if reader.done():
                    reader.result()
                async for batch in self._poll_rest():
                    yield batch
                if buffer and not confirmed_ts:
                    confirmed_ts = max(buffer[0].ts, self._venue.get_time())
            log.info("switched from polling to the WebSocket")
            min_ts = self._watermark - self._overlap
            while buffer or not reader.done():
                if received := buffer.copy():
                    buffer.clear()
                    self.last_response_at = time.monotonic()
                    # Only trades advance the watermark, so a silent connection cannot skip any.
                    max_ts = min(max(raw.ts for raw in received), read_clock())
                    trades = [raw for raw in received if raw.ts >= min_ts]
                    yield self._build_batch(trades, max_ts - self._venue.reorder_window)
                await asyncio.wait([reader], timeout=_SOCKET_BATCH_INTERVAL_SECONDS)
            reader.result()
        finally:
            reader.cancel()

    async def _read_socket(self, buffer: list[RawTrade]) -> None:
        """Append the WebSocket's trades to `buffer`, until `SocketError` is raised."""
        idle_timeout, loop = self._settings.silence, asyncio.get_running_loop()

        def handle_record(record: RawTrade | Quote) -> None:
            if isinstance(record, Quote):
                self._on_quote(record)
            elif len(buffer) >= _MAX_BUFFERED_TRADES:
                raise SocketError(f"overflowed its buffer of {_MAX_BUFFERED_TRADES:,} trades")
            elif not watchdog.expired():
                buffer.append(record)
                watchdog.reschedule(loop.time() + idle_timeout)

        try:
            async with asyncio.timeout(idle_timeout) as watchdog:
                await self._venue.stream_records(handle_record)
        except TimeoutError:
            raise SocketError(f"sent no trade for {idle_timeout:g} s") from None

    def _build_batch(self, trades: list[RawTrade], watermark: int) -> TradeBatch:
        """Advance the source's watermark, which never decreases, and attach it to `trades`."""
        self._watermark = max(self._watermark, watermark)
        return TradeBatch(trades, self._watermark)
