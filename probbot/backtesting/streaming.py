"""The backtest loop. It writes no file, changes no process state, and runs in any thread."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple, TypeVar

import pyarrow as pa

from probbot.engine.loop import EngineOutput, pack_batches, run_batches
from probbot.report.summary import Summary
from probbot.report.summary_builder import SummaryBuilder
from probbot.settings.engine import Settings

T = TypeVar("T")

PREDICTIONS = pa.schema(
    [("row", pa.int64()), ("prob", pa.float64()), ("low", pa.float64()), ("high", pa.float64())]
)

_PREFETCH_COUNT = 4


class Evaluation(NamedTuple):
    """The part of a backtest's result that is available only after the last trade."""

    summary: Summary
    fills: pa.Table
    """The paper fills, settled or not, in the schema `FILLS`."""


def stream_backtest(
    settings: Settings,
    trades: Iterable[pa.Table],
    resolutions: Iterable[pa.Table],
    on_output: Callable[[EngineOutput], object],
    *,
    holdout: datetime | None = None,
) -> Evaluation:
    """Run the engine over validated events, each kind in time order, and evaluate its signals.

    Three threads form a pipeline: one iterates `trades` and packs them, one runs the engine, and
    the calling thread evaluates each output and passes it to `on_output`. The callback must not
    read `output.engine`, which is already processing later batches. Trades are not retained.

    `holdout` is a timezone-aware time from which the data is also evaluated separately.
    """
    resolutions = list(resolutions)
    start_time = time.perf_counter()
    summary_builder = SummaryBuilder(settings, resolutions, holdout)
    with (
        _prefetch_in_thread(pack_batches(settings, trades)) as batches,
        _prefetch_in_thread(run_batches(settings, batches, resolutions)) as outputs,
    ):
        for output in outputs:
            summary_builder.add(output)
            on_output(output)
    engine_end_time = time.perf_counter()

    summary, fills = summary_builder.build_summary(), summary_builder.ledger.collect_fills()
    summary["seconds"] = {
        "engine": engine_end_time - start_time,
        "report": time.perf_counter() - engine_end_time,
    }
    return Evaluation(summary, fills)


def build_predictions(output: EngineOutput, first_row: int) -> pa.Table:
    """Return a `PREDICTIONS` row for each trade in `output`.

    `row` is copied from the trades' own column, which `read_events` sets to the index in the source
    file. Trades without that column are numbered from `first_row`.
    """
    if "row" in output.trades.column_names:
        rows = output.trades["row"]
    else:
        rows = pa.arange(first_row, first_row + len(output.priced))
    estimates = [output.priced[name] for name in PREDICTIONS.names[1:]]
    return pa.table([rows, *estimates], schema=PREDICTIONS)


@contextlib.contextmanager
def _prefetch_in_thread(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Iterate `items` in a worker thread, up to `_PREFETCH_COUNT` ahead of the consumer."""
    source = iter(items)

    def iterate_results(executor: ThreadPoolExecutor) -> Iterator[T]:
        futures = deque(executor.submit(next, source, None) for _ in range(_PREFETCH_COUNT))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, source, None))
            yield item

    with ThreadPoolExecutor(max_workers=1) as executor:
        yield iterate_results(executor)
