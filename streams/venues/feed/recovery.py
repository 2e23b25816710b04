"""Recovery of a feed's state from its checkpoint and the input topics."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC, EventSpec
from streams.codec.decoder import Decoder
from streams.config import Config
from streams.kafka.reader import TopicReader
from streams.venues.core.timestamps import MINUTE, SECOND, read_clock
from streams.venues.feed.checkpoint import FeedCheckpoint
from streams.venues.feed.state import DEDUPLICATION_WINDOW, FeedState

_MAX_CLOCK_SKEW = 10 * MINUTE


def recover_state(
    config: Config, venue_name: str, checkpoint: FeedCheckpoint | None
) -> FeedState | None:
    """Update the state of `checkpoint` in place with the venue's events in the input topics.

    The topics are authoritative: a crash can occur between Kafka's acknowledgement and the
    checkpoint, and history may have been replayed since. Return None if there is neither a
    checkpoint nor a trade of the venue.
    """
    state, attempted_watermark = checkpoint or FeedCheckpoint(FeedState(0, 0), 0)
    # A record is written after its event's timestamp, so older records are outside the window.
    written_since = max(0, state.watermark - DEDUPLICATION_WINDOW - _MAX_CLOCK_SKEW)
    trade_tables = _read_events(config, TRADE_SPEC, venue_name, written_since)
    _apply_trades(state, trade_tables, attempted_watermark)
    _apply_resolutions(state, _read_events(config, RESOLUTION_SPEC, venue_name, written_since))
    return state if state.watermark else None


def _apply_trades(state: FeedState, tables: Iterator[pa.Table], attempted_watermark: int) -> None:
    recent_ids: pa.Table | None = None
    for trades in tables:
        for market_id, ts in _compute_max_timestamps(trades, "market"):
            state.open_markets[market_id] = max(ts, state.open_markets.get(market_id, 0))
        if (max_ts := pc.max(trades["ts"]).as_py()) > attempted_watermark:
            # This feed never sent that trade, so it is replayed history, complete up to `max_ts`.
            state.watermark = state.start_ts = max(state.watermark, max_ts)
        if "id" in trades.column_names:
            ids = trades.select(["id", "ts"])
            if recent_ids is not None:
                ids = pa.concat_tables([recent_ids, ids])
            is_recent = pc.field("ts") >= state.watermark - DEDUPLICATION_WINDOW
            recent_ids = ids.filter(is_recent).combine_chunks()
    if recent_ids is not None:
        state.recent_trades = dict(_compute_max_timestamps(recent_ids.drop_null(), "id"))


def _apply_resolutions(state: FeedState, tables: Iterator[pa.Table]) -> None:
    recent = state.recent_resolutions
    for resolutions in tables:
        for market_id, ts in _compute_max_timestamps(resolutions, "market"):
            state.open_markets.pop(market_id, None)
            if ts >= state.watermark - DEDUPLICATION_WINDOW:
                recent[market_id] = ts
    state.recent_resolutions = dict(sorted(recent.items(), key=lambda item: item[1]))


def _compute_max_timestamps(events: pa.Table, key_column: str) -> Iterator[tuple[str, int]]:
    """Yield each distinct value of `key_column` with its greatest `ts`, oldest first."""
    maxima = events.group_by(key_column).aggregate([("ts", "max")]).sort_by("ts_max")
    return zip(maxima[key_column].to_pylist(), maxima["ts_max"].to_pylist(), strict=True)


def _read_events(
    config: Config, spec: EventSpec, venue_name: str, written_since: int
) -> Iterator[pa.Table]:
    """Yield non-empty tables of the venue's valid events, with `ts` as int64 microseconds."""
    decoder = Decoder(spec.name)
    with TopicReader(config, spec.name, from_start=True, since=written_since / SECOND) as reader:
        for records in reader.read_batches(until_idle=True):
            values = [record.value for record in records]
            for events, _ in decoder.decode(values, np.arange(len(values)), read_clock()).events:
                if "venue" not in events.column_names:
                    continue
                if len(venue_events := events.filter(pc.field("venue") == venue_name)):
                    ts_index = venue_events.column_names.index("ts")
                    timestamps = venue_events["ts"].cast(pa.int64())
                    yield venue_events.set_column(ts_index, "ts", timestamps)
