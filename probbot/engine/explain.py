"""The explanation of how a market's newest trade was priced."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from probbot.engine.render import SignalBatch
from probbot.engine.shard import Shard
from probbot.engine.shared_state import SharedState
from probbot.events.encode import format_timestamp
from probbot.runtime.hashing import hash_text
from probbot.runtime.rows import take_rows
from probbot.schema.rows import TRADE
from probbot.schema.shard_tables import LAST_TRADE_PRICES
from probbot.settings.engine import Settings

_RESULT_NAMES = (None, "yes", "no", "void")
_TRADE_COLUMNS = (*LAST_TRADE_PRICES, "context", "band", "taker", "ts", "closes_at", "venue")


def explain_shard_market(
    shard: Shard, model: SharedState, settings: Settings, name: str, venue: str | None
) -> Iterator[dict[str, Any]]:
    """Yield an explanation for each matching market of `shard`.

    "trade" holds the estimate as it was made, and the evidence is that of the current snapshot.
    """
    tables = shard.tables
    markets = tables["markets"].rows
    for market in markets[markets["key"] == (hash_text(name) or -1)]:
        if venue is not None and market["venue"] != hash_text(venue):
            continue
        trade = np.zeros(1, TRADE)
        for column in _TRADE_COLUMNS:
            trade[column] = market[column]
        evidence = {}
        if context_slot := tables["contexts"].find_all(trade["context"])[0]:
            codes = tables["contexts"].rows[context_slot]["codes"][: len(settings.model.features)]
            evidence = model.evidence.explain_trade(trade[0], codes)
        signal = None
        if market["signal"]:
            rows = take_rows(tables["signals"].rows, np.array([market["signal"]]))
            descriptions = [shard.descriptions.values[int(rows["market"][0])]]
            buckets = model.evidence.get_bucket_names(rows["bucket"])
            (line,) = SignalBatch(
                rows, descriptions, buckets, settings.money.bankroll
            ).to_json_lines()
            signal = orjson.loads(line)
        prices = {
            column: None if np.isnan(market[column]) else float(market[column])
            for column in LAST_TRADE_PRICES
        }
        times = {column: format_timestamp(int(market[column])) for column in ("ts", "closes_at")}
        yield {
            "venue": signal["venue"] if signal else venue,
            "market": name,
            "result": _RESULT_NAMES[market["result"]],
            "trade": times | prices | {"taker": _RESULT_NAMES[market["taker"]]},
            "snapshot": format_timestamp(model.boundary),
            "features": {},
            "levels": [],
            **evidence,
            "signal": signal,
            "record": model.record.get_summary(),
        }
