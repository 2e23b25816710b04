"""The tables in which a shard keeps its markets. A linked list is a chain of slots via `next`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.hashing import Key, mix_keys
from probbot.runtime.jit import Row, compile_inline, compile_kernel
from probbot.runtime.rows import define_row_type
from probbot.runtime.table import Slots, Table, delete_row
from probbot.schema.rows import CONTEXT, FILL, SIGNAL, TRIAL

STAKE_UNIT = 1e-12
"""Stakes are summed as integer multiples of this, so that the order of summation is irrelevant."""

LAST_TRADE_PRICES = ("price", "bid", "ask", "prob", "low", "high")
"""The prices of a market's newest trade, which it keeps for `explain`."""

MARKET_MEMORY = (("recent_price", "f8"), ("last_price", "f8"))
"""The columns of a market that `compute_features` maintains."""
EVENT_MEMORY = (("price_sum", "f8"),)
"""The columns of an event that `compute_features` maintains."""

OUTCOME_COLUMNS = (
    ("result", "i1"),
    ("results_seen", "i1"),  # a bit set of the results announced at result_ts
    ("result_ts", "i8"),  # the time of the newest announcement
    ("resolved_at", "i8"),  # the time of the earliest announcement
)

MARKET = define_row_type(
    ("key", "i8"),  # the key of its name, which markets of different venues may share
    ("venue", "i8"),
    ("ts", "i8"),  # the time of its newest trade
    ("id", "i8"),  # the id of the first trade at ts
    ("more_ids", "i4"),  # the ids of the other trades at ts: a linked list in trade_ids
    ("event", "i4"),
    ("signal", "i4"),  # the slot of its open signal
    ("trials", "i4"),  # a linked list
    ("fills", "i4"),  # a linked list
    ("observation_count", "i4"),  # the total length of both lists
    ("signals", "i4"),  # how many signals it has had
    ("band", "u1"),
    ("taker", "i1"),
    *OUTCOME_COLUMNS,
    ("context", "i8"),
    *((name, "f8") for name in LAST_TRADE_PRICES),
    *MARKET_MEMORY,
    ("first_trade_at", "i8"),
    ("closes_at", "i8"),
    ("signalled_at", "i8", (2,)),  # by side
    ("staked", "i8"),
)

EVENT = define_row_type(
    ("key", "i8"),
    ("cluster", "i8"),
    ("staked", "i8"),
    ("markets", "i4"),  # a count
    ("trials", "i4"),  # a count
    ("visited_buckets", "i4"),  # a linked list
    *EVENT_MEMORY,
)

TRADE_ID = define_row_type(("key", "i8"), ("next", "i4"))
BUCKET_VISIT = define_row_type(("key", "i8"), ("bands", "i8"), ("next", "i4"))
"""The bit set of price bands in which an event has traded under one combination of features."""
PENDING_SETTLEMENT = define_row_type(("key", "i8"), ("due", "i8"), ("market", "i4"))
EXPOSURE = define_row_type(("key", "i8"), ("staked", "i8"))
KEY = define_row_type(("key", "i8"))

COUNTER_NAMES = ("trades", "stale", "repeated", "late_trades", "signals", "withdrawals", "fills")
TRADES, STALE, REPEATED, LATE, SIGNALS, WITHDRAWALS, FILLS = range(len(COUNTER_NAMES))
"""Indices into `ShardTables.counts`."""


class ShardTables(NamedTuple):
    """A shard's tables, as compiled code receives them."""

    markets: Slots
    events: Slots
    trade_ids: Slots
    visited_buckets: Slots
    trials: Slots
    contexts: Slots
    signals: Slots
    fills: Slots
    settlement_queue: Slots  # resolved markets with observations that have not been emitted
    exposure: Slots  # the change in each cluster's stake since the last round
    claims: Slots  # the keys of the events and markets first seen since the last round
    counts: NDArray[np.int64]


def create_tables() -> dict[str, Table]:
    """Return empty tables, in the order of the fields of `ShardTables`."""
    return {
        "markets": Table(MARKET),
        "events": Table(EVENT),
        "trade_ids": Table(TRADE_ID),
        "visited_buckets": Table(BUCKET_VISIT),
        "trials": Table(TRIAL, keyed=False),
        "contexts": Table(CONTEXT),
        "signals": Table(SIGNAL, keyed=False),
        "fills": Table(FILL, keyed=False),
        "settlement_queue": Table(PENDING_SETTLEMENT),
        "exposure": Table(EXPOSURE),
        "claims": Table(KEY, keyed=False),
    }


@compile_inline
def get_market_key(market: Row) -> Key:
    """Return a key for the market that is unique across venues."""
    return mix_keys(market.key, market.venue)


@compile_inline
def initialize_observation(observation: Row, event: Row, trade: Row) -> None:
    """Set the columns that trials and fills have in common."""
    observation.event, observation.cluster = event.key, event.cluster
    observation.ts, observation.closes_at = trade.ts, trade.closes_at


@compile_kernel
def delete_linked_list(table: Slots, slot: int) -> None:
    """Delete the keyed rows of the linked list that starts at `slot`."""
    while slot:
        next_slot = table.rows[slot].next
        delete_row(table, slot)
        slot = next_slot
