"""Small inputs for the engine, and a function that runs it on them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import pyarrow as pa

from probbot.engine.engine import Engine
from probbot.engine.loop import run_engine
from probbot.events.encode import encode_json_lines
from probbot.events.validation import check_events
from probbot.settings.engine import Settings

START = datetime(2024, 1, 1, tzinfo=UTC)
TEXTBOOK = {"anchor": "none", "features": [], "prior": [2, 8], "half_life": "none"}


def format_time(hours):
    return (START + timedelta(hours=hours)).isoformat()


def make_trade(market, hours, price=0.5, **fields):
    return {"market": market, "ts": format_time(hours), "price": price, **fields}


def make_resolution(market, hours, outcome, **fields):
    return {"market": market, "ts": format_time(hours), "result": outcome, **fields}


def make_28_markets_with_8_wins():
    """Under TEXTBOOK, from hour 3 on, the interval is 0.1379 to 0.4120."""
    trades = [make_trade(f"m{i}", 0.5, 0.3) for i in range(28)]
    return trades, [make_resolution(f"m{i}", 1.5, "yes" if i < 8 else "no") for i in range(28)]


def make_table(kind, rows):
    names = dict.fromkeys(name for row in rows for name in row)
    checked = check_events(kind, pa.table({n: [row.get(n) for row in rows] for n in names}))
    assert not checked.rejected
    return checked.events


@dataclass
class FeedResult:
    signals: list
    priced: np.ndarray
    engine: Engine

    @property
    def root(self):
        """The trials and wins of the coarsest bucket."""
        rows = self.engine.model.evidence.get_posteriors().to_pylist()
        return next(((r["n"], r["wins"]) for r in rows if r["bucket"] == "all"), (0, 0))


def run_feed(trades, results, **settings):
    """Run the engine on rows or tables, in the order given. The model defaults to TEXTBOOK."""
    trades = make_table("trades", trades) if isinstance(trades, list) else trades
    results = make_table("resolutions", results) if isinstance(results, list) else results
    outputs = list(run_engine(Settings(**{"model": TEXTBOOK} | settings), [trades], [results]))
    signals = [
        orjson.loads(line) for output in outputs for line in encode_json_lines(output.signals)
    ]
    return FeedResult(
        signals, np.concatenate([output.priced for output in outputs]), outputs[-1].engine
    )


def index_by_id(signals):
    return {signal["id"]: signal for signal in signals}
