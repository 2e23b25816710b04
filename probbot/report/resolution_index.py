"""An index of all resolutions by market. It contains future results, so only the report uses it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.engine.results import pack_resolutions, venues_match
from probbot.runtime.hashing import Key, hash_column
from probbot.runtime.jit import compile_inline, compile_kernel
from probbot.runtime.rows import Rows, define_row_type
from probbot.runtime.table import Slots, Table, find_next_slot, find_slot, insert_row
from probbot.schema.rows import NEVER

_RESOLVED_MARKET = define_row_type(("key", "i8"), ("venue", "i8"), ("ts", "i8"), ("result", "i1"))


class ResolutionIndex:
    """For each market, the `ts` of its first resolution and the `result` of its last."""

    def __init__(self, resolutions: Iterable[pa.Table]) -> None:
        self.markets = Table(_RESOLVED_MARKET)
        self.resolution_count = 0
        self.latest_ts = 0
        for batch in filter(len, resolutions):
            rows = pack_resolutions(batch)
            _insert_resolutions(self.markets.reserve_capacity(len(rows)), rows)
            self.resolution_count += len(rows)
            self.latest_ts = int(rows["ts"][-1])

    def find_resolution_times(self, signals: pa.Table) -> NDArray[np.int64]:
        """Return the time of the first resolution of each signal's market, or `NEVER`."""
        market_keys, venue_keys = (
            hash_column(signals[name].combine_chunks()) for name in ("market", "venue")
        )
        times = np.empty(len(signals), np.int64)
        _copy_resolution_times(self.markets.slots, market_keys, venue_keys, times)
        return times


@compile_inline
def find_resolved_market(markets: Slots, market_key: Key, venue_key: Key) -> int:
    """Return the market's slot in `ResolutionIndex.markets`, or 0 if it has no resolution."""
    slot = find_slot(markets, market_key)
    while slot and not venues_match(markets.rows[slot].venue, venue_key):
        slot = find_next_slot(markets, market_key, slot)
    return slot


@compile_kernel
def _insert_resolutions(markets: Slots, resolutions: Rows) -> None:
    for resolution in resolutions:
        slot = find_resolved_market(markets, resolution.name, resolution.venue)
        if slot == 0:
            slot = insert_row(markets, resolution.name)
            markets.rows[slot].venue, markets.rows[slot].ts = resolution.venue, resolution.ts
        markets.rows[slot].result = resolution.result


@compile_kernel
def _copy_resolution_times(
    markets: Slots, market_keys: Rows, venue_keys: Rows, times: NDArray[np.int64]
) -> None:
    for index in range(len(market_keys)):
        slot = find_resolved_market(markets, market_keys[index], venue_keys[index])
        times[index] = markets.rows[slot].ts if slot else NEVER
