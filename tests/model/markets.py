"""Builders of synthetic markets, and a runner that collects the engine's output for them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from probbot.engine.engine import Engine
from probbot.engine.loop import run_engine
from probbot.events.schema import TIME
from probbot.history.simulate import preset, simulate
from probbot.model.evidence import Evidence
from probbot.runtime.rows import concatenate_rows
from probbot.schema.rows import DAY, TRADE
from probbot.settings.engine import Settings

START = 18_000 * DAY


@dataclass
class ModelRun:
    priced: np.ndarray
    signals: pa.Table
    engine: Engine
    alarms: list[bool]

    @property
    def outside(self):
        """For each trade, whether its price is outside the credible interval."""
        return (self.priced["price"] < self.priced["low"]) | (
            self.priced["price"] > self.priced["high"]
        )

    @property
    def evidence(self) -> Evidence:
        return self.engine.model.evidence

    @property
    def buckets(self):
        return {row["bucket"]: row for row in self.evidence.get_posteriors().to_pylist()}


def to_timestamps(days):
    return pa.array(START + np.rint(np.asarray(days) * DAY).astype(np.int64), TIME)


def make_trades(day, price, market=None, **columns):
    """Return trades sorted by time. By default, trade i is in market i."""
    day, price = np.broadcast_arrays(day, price)
    names = np.arange(len(day)) if market is None else np.broadcast_to(market, day.shape)
    required = {"market": names.astype(str), "ts": to_timestamps(day), "price": price.astype(float)}
    return pa.table(required | columns).sort_by("ts")


def make_resolutions(day, won, market=None):
    day, won = np.broadcast_arrays(day, won)
    names = np.arange(len(day)) if market is None else np.asarray(market)
    columns = {
        "market": names.astype(str),
        "ts": to_timestamps(day),
        "result": np.where(won, "yes", "no"),
    }
    return pa.table(columns).sort_by("ts")


def run_model(trade_table, resolutions, **model) -> ModelRun:
    settings = Settings(model=model, time={"refresh": "1d"})
    size = len(trade_table) // 20 + 1
    batches = (trade_table.slice(start, size) for start in range(0, len(trade_table), size))
    outputs, alarms = [], []
    for output in run_engine(settings, batches, [resolutions]):
        outputs.append(output)
        alarms.append(output.engine.model.scores.decayed)
    priced = concatenate_rows([output.priced for output in outputs], TRADE)
    signals = pa.concat_tables(output.signals for output in outputs)
    return ModelRun(priced, signals, outputs[-1].engine, alarms)


def run_single_trade_markets(day, price, truth, seed=0, model=None, **columns) -> ModelRun:
    """Run markets that trade once and resolve 0.1 days later, YES with probability `truth`."""
    won = np.random.default_rng(seed).random(len(day)) < truth
    return run_model(
        make_trades(day, price, **columns), make_resolutions(day + 0.1, won), **(model or {})
    )


def simulate_preset(name, **changes):
    return simulate(preset(name, **{"events": 3000, "days": 60, "trades_per_event": 10} | changes))
