"""`probbot backtest`."""

import contextlib
import signal
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from probbot.errors import InvalidInput
from streams.cli.files import InputFileReader, with_file_options
from streams.cli.options import AsJson, ConfigFile

app = typer.Typer()


@app.command(
    "backtest", epilog="Example: probbot backtest trades.parquet resolutions.parquet --out results"
)
@with_file_options
def run_backtest_command(
    trades: Annotated[str, typer.Argument(help="The trades: a file, directory or glob pattern.")],
    resolutions: Annotated[str, typer.Argument(help="The resolutions, in the same forms.")],
    output_directory: Annotated[
        Path, typer.Option("--out", help="The output directory; replaces a backtest in it.")
    ],
    include_predictions: Annotated[
        bool, typer.Option("--predictions", help="Also write every trade's probability.")
    ] = False,
    holdout: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="Also evaluate the data from this ISO date on separately."
        ),
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    *,
    files: InputFileReader,
) -> None:
    """Run the engine over history, and say whether its signals would have made money."""
    import itertools

    from rich.console import Console

    from probbot.backtesting.directory import REPORT_FILE, SUMMARY_FILE, Manifest
    from probbot.backtesting.streaming import stream_backtest
    from probbot.backtesting.writer import open_writer
    from probbot.engine.loop import EngineOutput
    from streams.cli.backtest_summary import format_summary
    from streams.config import load_config

    holdout_time = None if holdout is None else _parse_holdout(holdout)
    settings = files.apply_to_config(load_config(config))
    with Console(stderr=True).status("Reading the files") as status:
        trade_tables = filter(len, files.read_events("trades", trades, settings.files))
        resolution_tables = list(files.read_events("resolutions", resolutions, settings.files))
        if (first_table := next(trade_tables, None)) is None:
            raise InvalidInput(f"there are no valid trades in {trades}")
        manifest = Manifest(
            trades=str(Path(trades).expanduser().absolute()),
            resolutions=str(Path(resolutions).expanduser().absolute()),
            settings=settings.dump_engine_settings(),
            files=files.resolve_settings(settings.files).model_dump(mode="json"),
        )
        with (
            _interrupt_on_sigterm(),
            open_writer(
                output_directory, manifest, include_predictions=include_predictions
            ) as writer,
        ):

            def write_output(output: EngineOutput) -> None:
                writer.write_output(output)
                status.update(f"Priced {writer.trade_count:,} trades")

            status.update("Pricing the trades (the first run compiles the engine)")
            all_trades = itertools.chain([first_table], trade_tables)
            evaluation = stream_backtest(
                settings, all_trades, resolution_tables, write_output, holdout=holdout_time
            )
            writer.write_evaluation(evaluation)
    if as_json:
        typer.echo((output_directory / SUMMARY_FILE).read_bytes(), nl=False)
    else:
        typer.echo(f"Wrote {output_directory / REPORT_FILE} and the files beside it.\n")
        typer.echo(format_summary(evaluation.summary))


def _parse_holdout(text: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text)
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"--holdout {text!r} is not an ISO date, such as 2025-03-01") from None


@contextlib.contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM, so that the staging directory is removed."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
