"""The first pass: find each trade's market, and reject stale and repeated trades."""

from typing import NamedTuple

from probbot.engine.results import apply_result, venues_match
from probbot.runtime.hashing import Key, mix_keys
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import Rows
from probbot.runtime.table import (
    Slots,
    allocate_slot,
    find_next_slot,
    find_or_insert_row,
    find_slot,
    insert_row,
    mark_dirty,
)
from probbot.schema.shard_tables import (
    LATE,
    REPEATED,
    STALE,
    TRADES,
    ShardTables,
    delete_linked_list,
    get_market_key,
)


class AdmissionWindow(NamedTuple):
    """The event times that classify a trade under the current snapshot."""

    late_before: int
    """When the snapshot took effect."""
    stale_before: int
    horizon: int


@compile_kernel
def admit_trades(
    tables: ShardTables, trades: Rows, recent_results: Slots, window: AdmissionWindow
) -> None:
    """Set `market` to the market's slot for each trade that is neither stale nor repeated."""
    markets, (late_before, stale_before, horizon) = tables.markets, window
    for trade in trades:
        slot = find_slot(markets, trade.name)
        while slot and markets.rows[slot].venue != trade.venue:
            slot = find_next_slot(markets, trade.name, slot)
        if trade.ts < stale_before or trade.ts < markets.rows[slot].ts:
            tables.counts[STALE] += 1
            continue
        slot = slot or _insert_market(tables, trade, recent_results, horizon)
        market = markets.rows[slot]
        if trade.ts > market.ts:
            if market.more_ids:
                delete_linked_list(tables.trade_ids, market.more_ids)
            market.ts, market.id, market.more_ids = trade.ts, trade.id, 0
        elif not _add_trade_id(tables.trade_ids, market, trade.id):
            tables.counts[REPEATED] += 1
            continue
        market.closes_at = trade.closes_at = trade.closes_at or market.closes_at
        trade.market = slot
        mark_dirty(markets, slot)
        mark_dirty(tables.events, market.event)
        tables.counts[TRADES] += 1
        tables.counts[LATE] += trade.ts < late_before


@compile_kernel
def _insert_market(tables: ShardTables, trade: Row, recent_results: Slots, horizon: int) -> int:
    """Insert the trade's market, apply any result that preceded it, and return its slot."""
    slot = insert_row(tables.markets, trade.name)
    market = tables.markets.rows[slot]
    market.venue, market.first_trade_at = trade.venue, trade.ts
    market.event = find_or_insert_row(tables.events, trade.event)
    event = tables.events.rows[market.event]
    if event.markets == 0:
        event.cluster = trade.cluster
        allocate_slot(tables.claims, trade.event)
    event.markets += 1
    allocate_slot(tables.claims, get_market_key(market))
    result_slot = find_slot(recent_results, trade.name)
    while result_slot:
        result = recent_results.rows[result_slot]
        if venues_match(result.venue, trade.venue):
            apply_result(market, result.result_ts, result.result, horizon)
            market.resolved_at = min(market.resolved_at, result.resolved_at)
        result_slot = find_next_slot(recent_results, trade.name, result_slot)
    return slot


@compile_inline
def _add_trade_id(trade_ids: Slots, market: Row, trade_id: Key) -> bool:
    """Record another trade at the market's newest time. Return False if it is a duplicate."""
    key = mix_keys(get_market_key(market), trade_id)
    if trade_id == market.id or find_slot(trade_ids, key):
        return False
    slot = insert_row(trade_ids, key)
    trade_ids.rows[slot].next, market.more_ids = market.more_ids, slot
    return True
