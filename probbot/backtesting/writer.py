"""Incremental writing of a backtest's files, so that no signal or prediction stays in memory."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import orjson
import pyarrow.parquet as pq

from probbot.backtesting.directory import (
    FILLS_FILE,
    MANIFEST_FILE,
    PREDICTIONS_FILE,
    REPORT_FILE,
    SIGNALS_FILE,
    SUMMARY_FILE,
    Manifest,
    stage_directory,
)
from probbot.backtesting.streaming import PREDICTIONS, Evaluation, build_predictions
from probbot.engine.loop import EngineOutput
from probbot.report.page import render


class BacktestWriter:
    """Writes each output of `stream_backtest`, and then its evaluation. See `open_writer`."""

    def __init__(
        self, directory: Path, signals_file: BinaryIO, predictions_file: pq.ParquetWriter | None
    ) -> None:
        self._directory = directory
        self._signals_file = signals_file
        self._predictions_file = predictions_file
        self.trade_count = 0

    def write_output(self, output: EngineOutput) -> None:
        self._signals_file.write(b"\n".join([*output.signal_batch.to_json_lines(), b""]))
        if self._predictions_file is not None and len(output.priced):
            self._predictions_file.write_table(build_predictions(output, self.trade_count))
        self.trade_count += len(output.priced)

    def write_evaluation(self, evaluation: Evaluation) -> None:
        """Write the fills, the report and the summary, whose "report" time includes this call."""
        start_time = time.perf_counter()
        summary = evaluation.summary
        pq.write_table(evaluation.fills, self._directory / FILLS_FILE)
        (self._directory / REPORT_FILE).write_text(render(summary), encoding="utf-8")
        seconds = dict(summary["seconds"])
        seconds["report"] += time.perf_counter() - start_time
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        summary_json = orjson.dumps({**summary, "seconds": seconds}, option=options)
        (self._directory / SUMMARY_FILE).write_bytes(summary_json)


@contextlib.contextmanager
def open_writer(
    directory: Path, manifest: Manifest, *, include_predictions: bool = False
) -> Iterator[BacktestWriter]:
    """Yield a writer whose files replace the backtest in `directory` unless the body raises."""
    with stage_directory(directory) as staging_directory, contextlib.ExitStack() as open_files:
        (staging_directory / MANIFEST_FILE).write_text(json.dumps(manifest, indent=2) + "\n")
        signals_file = open_files.enter_context((staging_directory / SIGNALS_FILE).open("wb"))
        predictions_file = None
        if include_predictions:
            path = staging_directory / PREDICTIONS_FILE
            predictions_file = pq.ParquetWriter(path, PREDICTIONS, use_dictionary=False)
            open_files.enter_context(predictions_file)
        yield BacktestWriter(staging_directory, signals_file, predictions_file)
