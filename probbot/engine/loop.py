"""The engine over finite input in one process, with one shard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from probbot.engine.batch import Batch
from probbot.engine.coordinator import EpochCoordinator, Watermarks
from probbot.engine.engine import Engine
from probbot.engine.render import SignalBatch
from probbot.engine.results import pack_resolutions
from probbot.engine.rounds import Observations
from probbot.engine.shard import Shard
from probbot.events.kinds import TRADE_SPEC
from probbot.features.hierarchy import Features
from probbot.runtime.rows import Rows, concatenate_rows
from probbot.schema.rows import FILL, TRADE, TRIAL
from probbot.settings.engine import Settings

_BATCH_SIZE = 65_536


@dataclass(frozen=True)
class EngineOutput:
    """The result of processing one batch of trades."""

    trades: pa.Table
    priced: Rows
    """A TRADE row for each of `trades`, with `prob`, `low` and `high` set."""
    signal_batch: SignalBatch
    fills: Rows
    """The paper fills of this batch. One at or after its market's result will not be learned."""
    trials: Rows
    """The trials that were learned during this batch."""
    settled_fills: Rows
    """The fills that were learned during this batch."""
    engine: Engine

    @cached_property
    def signals(self) -> pa.Table:
        """`signal_batch` as a table with the schema SIGNALS."""
        return self.signal_batch.to_table()


@dataclass(frozen=True)
class BatchInput:
    """The `ShardInput` of time-ordered trades: no round is planned beyond the newest of them."""

    batch: Batch | None

    def process_until(self, shard: Shard, end: int) -> None:
        if self.batch is not None:
            shard.process_batch(self.batch, end)

    def is_complete_before(self, end: int) -> bool:
        return True


def run_engine(
    settings: Settings, trades: Iterable[pa.Table], resolutions: Iterable[pa.Table]
) -> Iterator[EngineOutput]:
    """Price validated events, each kind in time order. The last output has learned all that is due.

    >>> from probbot.history.simulate import preset, simulate
    >>> simulated = simulate(preset("biased", events=50))
    >>> outputs = run_engine(Settings(), [simulated.trades], [simulated.resolutions])
    >>> sum(len(output.priced) for output in outputs) == len(simulated.trades)
    True
    """
    return run_batches(settings, pack_batches(settings, trades), resolutions)


def pack_batches(settings: Settings, trades: Iterable[pa.Table]) -> Iterator[Batch]:
    """The stateless half of `run_engine`, which can run ahead in another thread."""
    features = Features(settings.model)
    for table in trades:
        for start in range(0, len(table), _BATCH_SIZE):
            yield Batch.from_table(table.slice(start, _BATCH_SIZE), features)


def run_batches(
    settings: Settings, batches: Iterable[Batch], resolutions: Iterable[pa.Table]
) -> Iterator[EngineOutput]:
    """The stateful half of `run_engine`."""
    engine = Engine(settings)
    coordinator = EpochCoordinator(engine)
    unread_results = (pack_resolutions(table) for table in resolutions if len(table))
    first_trade_ts = trade_ts = result_ts = 0

    def process_batch(batch: Batch | None, event_time: int) -> list[Observations]:
        watermarks = Watermarks(first_trade_ts, event_time, event_time, first_trade_ts != 0)
        inputs = {0: BatchInput(batch)}
        return list(iter(lambda: coordinator.advance_round(watermarks, inputs), None))

    for batch in batches:
        first_trade_ts = first_trade_ts or int(batch.max_ts[0])
        trade_ts = max(trade_ts, int(batch.max_ts[-1]))
        while result_ts < trade_ts and (results := next(unread_results, None)) is not None:
            coordinator.add_results(results)
            result_ts = int(results["ts"][-1])
        yield _collect_output(engine, batch, process_batch(batch, trade_ts))
    for results in unread_results if first_trade_ts else ():
        coordinator.add_results(results)
        result_ts = int(results["ts"][-1])
    end = max(trade_ts, result_ts)
    yield _collect_output(engine, None, process_batch(None, end))
    observations = coordinator.run_final_round(end)
    yield _collect_output(engine, None, [observations] if observations else [])


def _collect_output(
    engine: Engine, batch: Batch | None, rounds: list[Observations]
) -> EngineOutput:
    return EngineOutput(
        TRADE_SPEC.schema.empty_table() if batch is None else batch.table,
        np.zeros(0, TRADE) if batch is None else batch.trades,
        engine.renderer.take_signals(),
        engine.renderer.take_fills(),
        concatenate_rows([observations.trials for observations in rounds], TRIAL),
        concatenate_rows([observations.fills for observations in rounds], FILL),
        engine,
    )
