"""The `probbot import` commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from probbot.errors import InvalidInput
from streams.cli.files import InputFileReader
from streams.cli.options import AsJson, ConfigFile

if TYPE_CHECKING:
    from probbot.history.importers.output import EventWriter

import_app = typer.Typer(
    help="Convert a published data set to trades.parquet and resolutions.parquet.",
    epilog="Example: probbot import becker data --out history",
    no_args_is_help=True,
)
app = typer.Typer()
app.add_typer(import_app, name="import")

Sources = Annotated[list[str], typer.Argument(help="Files, directories or globs.")]
OutputDirectory = Annotated[
    Path, typer.Option("--out", help="Directory for trades.parquet and resolutions.parquet.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace existing files.")]
Encoding = Annotated[str | None, typer.Option(help="The encoding of the files; default utf-8.")]
SettleAfter = Annotated[
    str, typer.Option(help="The delay from a market's end to a resolution that has no timestamp.")
]


@import_app.command(
    "becker", epilog="Example: probbot import becker data --out history --ticker-dates"
)
def run_becker_import(
    directory: Annotated[Path, typer.Argument(help="The extracted data directory.")],
    output_directory: OutputDirectory,
    venue: Annotated[
        Literal["both", "kalshi", "polymarket"], typer.Option(help="Which venue to import.")
    ] = "both",
    ticker_dates: Annotated[
        bool,
        typer.Option(
            "--ticker-dates", help="Take Kalshi's scheduled close from a date in the event ticker."
        ),
    ] = False,
    settle_after: SettleAfter = "48h",
    force: Force = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Jonathan Becker's Kalshi and Polymarket trades."""
    from probbot.history.importers.becker.convert import import_becker
    from streams.config import load_config

    load_config(config)
    files, delay_seconds = InputFileReader({}), _parse_settle_after(settle_after)
    with _open_writer(output_directory, force, files, as_json) as writer:
        import_becker(
            directory,
            writer,
            files.print_notice,
            venues=("kalshi", "polymarket") if venue == "both" else (venue,),
            settle_after=delay_seconds,
            ticker_dates=ticker_dates,
        )


@import_app.command(
    "kalshi", epilog="Example: probbot import kalshi events.json trades.json --out history"
)
def run_kalshi_import(
    sources: Sources,
    output_directory: OutputDirectory,
    settle_after: SettleAfter = "48h",
    encoding: Encoding = None,
    force: Force = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Saved responses of Kalshi's API: trades, and their markets or events."""
    from probbot.history.formats.sources import JSON_SUFFIXES, find_files
    from probbot.history.importers.kalshi.convert import import_kalshi
    from streams.config import load_config

    files = InputFileReader({"encoding": encoding})
    delay_seconds = _parse_settle_after(settle_after)
    settings = files.resolve_settings(load_config(config).files)
    paths = [path for source in sources for path in find_files(source, JSON_SUFFIXES)]
    with _open_writer(output_directory, force, files, as_json) as writer:
        import_kalshi(
            paths,
            writer,
            files.print_notice,
            settle_after=delay_seconds,
            encoding=settings.encoding,
        )


@import_app.command(
    "football-data", epilog="Example: probbot import football-data E0.csv I1.csv --out history"
)
def run_football_import(
    sources: Sources,
    output_directory: OutputDirectory,
    odds: Annotated[
        str, typer.Option(help="The prefix of the odds columns: B365C or PSC for closing odds.")
    ] = "B365",
    encoding: Encoding = None,
    force: Force = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Season files from football-data.co.uk."""
    from probbot.history.formats.sources import find_files
    from probbot.history.importers.football import import_football
    from streams.config import load_config

    files = InputFileReader({"encoding": encoding})
    settings = files.resolve_settings(load_config(config).files)
    paths = [path for source in sources for path in find_files(source, (".csv",))]
    with _open_writer(output_directory, force, files, as_json) as writer:
        import_football(
            paths, writer, files.print_notice, odds_prefix=odds, encoding=settings.encoding
        )


@contextmanager
def _open_writer(
    output_directory: Path, force: bool, files: InputFileReader, as_json: bool
) -> Iterator["EventWriter"]:
    """Yield an `EventWriter` with a progress display, and print the row counts on success."""
    import json

    from rich.console import Console

    from probbot.history.importers.output import open_event_writer

    with (
        Console(stderr=True).status("Reading and sorting") as status,
        open_event_writer(
            output_directory,
            force,
            files.print_notice,
            on_progress=lambda trade_count: status.update(f"Wrote {trade_count:,} trades"),
        ) as writer,
    ):
        yield writer
    files.print_skipped_total()
    if as_json:
        summary = {
            **writer.row_counts,
            "skipped": files.skipped_row_count,
            "out": str(output_directory),
        }
        print(json.dumps(summary))
    else:
        counts = " and ".join(f"{count:,} {kind}" for kind, count in writer.row_counts.items())
        print(f"Wrote {counts} to {output_directory}")


def _parse_settle_after(duration: str) -> float:
    """Return `duration` in seconds."""
    from pydantic import TypeAdapter, ValidationError

    from probbot.settings.durations import Duration

    try:
        return TypeAdapter[float](Duration).validate_python(duration)
    except ValidationError:
        raise InvalidInput(
            f'--settle-after {duration!r}: expected a duration such as "12h" or "7d"'
        ) from None
