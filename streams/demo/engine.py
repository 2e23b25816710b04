"""An in-process engine that runs in steps, and whose state can be read between them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import pyarrow as pa

from probbot.engine.engine import Engine
from probbot.engine.loop import EngineOutput, run_engine
from probbot.errors import ProbbotError
from probbot.history.simulate import preset, simulate
from probbot.settings.engine import Settings
from streams.signal import Signal

_HISTORY_FRACTION = 0.7
"""The fraction of the trades that is processed in bulk before playback starts."""
_PLAYBACK_BATCH_SIZE = 8


class DemoEngine:
    """Runs the engine on two tables, and implements the dashboard's `StateReader`."""

    def __init__(self, settings: Settings, trades: pa.Table, resolutions: pa.Table) -> None:
        self._history_row_count = round(len(trades) * _HISTORY_FRACTION)
        batches = _split_trades(trades, self._history_row_count)
        self._outputs = run_engine(settings, batches, [resolutions])
        self._lock = threading.Lock()
        self._last_output: EngineOutput | None = None
        self._newest_trade_ts: int | None = None

    @classmethod
    def from_demo_preset(cls, settings: Settings) -> Self:
        """Return an engine on the simulator's "demo" preset."""
        simulation = simulate(preset("demo"))
        return cls(settings, simulation.trades, simulation.resolutions)

    def process_history(self) -> Iterator[EngineOutput]:
        """Yield the output of each step until the historical trades have been priced."""
        priced_count = 0
        for output in self.process_remaining():
            yield output
            priced_count += len(output.priced)
            if priced_count >= self._history_row_count:
                return

    def process_remaining(self) -> Iterator[EngineOutput]:
        """Yield the output of each step until the trades are exhausted."""
        while True:
            with self._lock:
                output = next(self._outputs, None)
                if output is None:
                    return
                self._last_output = output
                if len(output.priced):
                    self._newest_trade_ts = int(output.priced["ts"][-1])
            yield output

    def get_status(self) -> dict[str, Any]:
        """Return the fields of `probbot status --json`, with those about Kafka empty."""
        with self._lock_engine() as engine:
            counts = engine.get_counts()
            counts["open_markets"] = counts.pop("markets")
            return {
                "namespace": "demo",
                "counts": counts,
                "dead_letters": {},
                "workers": [],
                "partitions": [],
                "lag": 0,
                "producers": [],
                "newest_trade": self._newest_trade_ts,
                "watermark": self._newest_trade_ts,
                "held_by": [],
                "problems": [],
                "kafka_error": None,
                "calibration_decayed": engine.model.scores.decayed,
            }

    def get_posteriors(self) -> pa.Table:
        with self._lock_engine() as engine:
            return engine.model.evidence.get_posteriors()

    def get_scores(self) -> dict[str, Any]:
        with self._lock_engine() as engine:
            return engine.model.scores.get_summary()

    def get_track_record(self) -> dict[str, Any]:
        with self._lock_engine() as engine:
            return engine.model.record.get_summary()

    def explain_market(self, market: str, venue: str | None = None) -> list[dict[str, Any]]:
        with self._lock_engine() as engine:
            return engine.explain_market(market, venue)

    @contextmanager
    def _lock_engine(self) -> Iterator[Engine]:
        # Checked outside the lock, which the first step holds for as long as it compiles.
        if self._last_output is None:
            raise ProbbotError("the engine is starting, and on its first run compiling")
        with self._lock:
            yield self._last_output.engine


def parse_signals(output: EngineOutput) -> list[Signal]:
    """Return the signals and withdrawals of `output`, as a subscriber would receive them."""
    return [Signal.model_validate_json(line) for line in output.signal_batch.to_json_lines()]


def compile_engine() -> None:
    """Run the demo's start-up, which writes the kernels that it uses to the JIT cache."""
    demo_engine = DemoEngine.from_demo_preset(Settings())
    for output in demo_engine.process_history():
        demo_engine.explain_market(output.trades["market"][-1].as_py())
    demo_engine.get_posteriors()


def _split_trades(trades: pa.Table, history_row_count: int) -> Iterator[pa.Table]:
    yield trades.slice(0, history_row_count)
    for start in range(history_row_count, len(trades), _PLAYBACK_BATCH_SIZE):
        yield trades.slice(start, _PLAYBACK_BATCH_SIZE)
