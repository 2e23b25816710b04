"""A backtest whose result is returned as Arrow tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from probbot.backtesting.streaming import PREDICTIONS, build_predictions, stream_backtest
from probbot.engine.loop import EngineOutput
from probbot.events.schema import SIGNAL_SCHEMA
from probbot.report.summary import Summary
from probbot.settings.engine import Settings


@dataclass(frozen=True)
class BacktestResult:
    """Each field has the contents of the file of that name in a backtest directory."""

    summary: Summary
    signals: pa.Table
    fills: pa.Table
    predictions: pa.Table | None
    """None unless requested with `include_predictions`."""


def run_backtest(
    settings: Settings,
    trades: Iterable[pa.Table],
    resolutions: Iterable[pa.Table],
    *,
    holdout: datetime | None = None,
    include_predictions: bool = False,
) -> BacktestResult:
    """Run `stream_backtest`, and collect its signals and predictions in memory.

    >>> from probbot.history.simulate import preset, simulate
    >>> data = simulate(preset("fair", events=50))
    >>> result = run_backtest(Settings(), [data.trades], [data.resolutions])
    >>> result.summary["verdict"]["answer"]
    'too little data'
    """
    signals, predictions = [SIGNAL_SCHEMA.empty_table()], [PREDICTIONS.empty_table()]
    trade_count = 0

    def collect_output(output: EngineOutput) -> None:
        nonlocal trade_count
        signals.append(output.signal_batch.to_table())
        if include_predictions:
            predictions.append(build_predictions(output, first_row=trade_count))
        trade_count += len(output.priced)

    evaluation = stream_backtest(settings, trades, resolutions, collect_output, holdout=holdout)
    return BacktestResult(
        summary=evaluation.summary,
        signals=pa.concat_tables(signals),
        fills=evaluation.fills,
        predictions=pa.concat_tables(predictions) if include_predictions else None,
    )
