"""Deduplication and event-time ordering of trades and resolutions."""

import logging
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from streams.venues.core.records import RawTrade, Resolution, Trade
from streams.venues.feed.state import ALLOWED_LATENESS, DEDUPLICATION_WINDOW, FeedState

log = logging.getLogger(__name__)


class ReadyEvents(NamedTuple):
    """The events that the watermark has passed, in timestamp order."""

    trades: list[Trade]
    resolutions: list[Resolution]


class Sequencer:
    """Buffers events until the watermark passes them, and keeps `state` up to date."""

    def __init__(self, state: FeedState) -> None:
        self._state = state
        self._trades: dict[str, Trade] = {}
        self._resolutions: dict[str, Resolution] = {}

    @property
    def unresolved_market_ids(self) -> set[str]:
        """The markets that have traded and have neither a sent nor a buffered resolution."""
        return self._state.open_markets.keys() - self._resolutions.keys()

    def has_market(self, market_id: str) -> bool:
        """Return whether the market is open, or has a buffered or recently sent resolution."""
        return (
            market_id in self._state.open_markets
            or market_id in self._state.recent_resolutions
            or market_id in self._resolutions
        )

    def filter_unseen(self, raw_trades: Iterable[RawTrade]) -> list[RawTrade]:
        """Return the trades from `start_ts` on that are neither buffered nor already sent."""
        state = self._state
        return [
            raw
            for raw in raw_trades
            if raw.ts >= state.start_ts
            and raw.id not in state.recent_trades
            and raw.id not in self._trades
        ]

    def add_trades(self, trades: Iterable[Trade]) -> None:
        """Buffer `trades`, which have passed `filter_unseen`.

        A trade behind the watermark is dropped, unless it is within `ALLOWED_LATENESS` and is
        still its market's newest.
        """
        state, dropped_ids = self._state, []
        for trade in trades:
            raw = trade.raw
            newest_trade_ts = state.open_markets.get(raw.market, 0)
            min_late_ts = max(state.watermark - ALLOWED_LATENESS, newest_trade_ts)
            if raw.ts >= min(state.watermark, min_late_ts):
                self._trades.setdefault(raw.id, trade)
            else:
                # Marked as seen, so that overlapping polls do not report it again.
                state.recent_trades[raw.id] = state.watermark
                dropped_ids.append(raw.id)
        if dropped_ids:
            log.warning("dropped %d late trades, such as %r", len(dropped_ids), dropped_ids[0])

    def add_resolutions(self, resolutions: Iterable[Resolution]) -> None:
        for resolution in resolutions:
            if resolution.market not in self._state.recent_resolutions:
                self._resolutions.setdefault(resolution.market, resolution)

    def advance_watermark(self, watermark: int) -> ReadyEvents:
        """Raise the watermark to `watermark`, and remove and return the events before it.

        Late events get the previous watermark as their timestamp.
        """
        state = self._state
        previous_watermark, state.watermark = state.watermark, max(state.watermark, watermark)
        trades = self._pop_ready_trades(previous_watermark)
        resolutions = self._pop_ready_resolutions(previous_watermark)
        for timestamps in state.recent_trades, state.recent_resolutions:
            _evict_expired(timestamps, state.watermark - DEDUPLICATION_WINDOW)
        return ReadyEvents(trades, resolutions)

    def _pop_ready_trades(self, min_ts: int) -> list[Trade]:
        state, trades = self._state, []
        ready = [trade for trade in self._trades.values() if trade.raw.ts < state.watermark]
        for trade in sorted(ready, key=lambda trade: trade.raw.ts):
            raw = trade.raw
            del self._trades[raw.id]
            if raw.market not in state.recent_resolutions:
                state.open_markets[raw.market] = raw.ts
            state.recent_trades[raw.id] = ts = max(raw.ts, min_ts)
            trades.append(trade if ts == raw.ts else trade._replace(raw=raw._replace(ts=ts)))
        return trades

    def _pop_ready_resolutions(self, min_ts: int) -> list[Resolution]:
        state, resolutions = self._state, []
        ready = [row for row in self._resolutions.values() if row.ts < state.watermark]
        for resolution in sorted(ready, key=lambda resolution: resolution.ts):
            del self._resolutions[resolution.market]
            state.open_markets.pop(resolution.market, None)
            state.recent_resolutions[resolution.market] = ts = max(resolution.ts, min_ts)
            resolutions.append(resolution._replace(ts=ts))
        return resolutions


def _evict_expired(timestamps: dict[str, int], min_ts: int) -> None:
    """Delete the leading entries of `timestamps` that are older than `min_ts`."""
    for key, _ in list(takewhile(lambda item: item[1] < min_ts, timestamps.items())):
        del timestamps[key]
