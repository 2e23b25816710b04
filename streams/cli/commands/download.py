"""`probbot download`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from probbot.errors import InvalidInput, ProbbotError
from streams.cli.options import AsJson, ConfigFile
from streams.cli.venues import (
    Categories,
    Markets,
    Series,
    VenueName,
    load_config_with_filters,
    run_until_stopped,
)

app = typer.Typer()

_MAX_ATTEMPTS = 8


@app.command(
    "download", epilog="Example: probbot download kalshi --since 2026-01-01 --series KXHIGHNY"
)
def download_history(
    venue: VenueName,
    since: Annotated[str, typer.Option(metavar="DATE", help="The start, in ISO 8601; UTC.")],
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The end; default now.")] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The output directory.")
    ] = Path("history"),
    categories: Categories = None,
    series: Series = None,
    markets: Markets = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Save a venue's history as Parquet. Run it again to resume, or to add newer data."""
    import json
    import shlex

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from streams.venues.connect import open_venue
    from streams.venues.core.market_filter import MarketFilter
    from streams.venues.core.timestamps import format_timestamp
    from streams.venues.download import Downloader, DownloadSummary

    since_ts = _parse_date_option("--since", since)
    until_ts = _parse_date_option("--until", until) if until else None
    settings = load_config_with_filters(
        config, None, categories=categories, series=series, markets=markets
    ).feed
    market_filter = MarketFilter.from_settings(settings)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()

    async def run_download() -> DownloadSummary:
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress_bar:
            task = progress_bar.add_task("Listing markets", total=None)

            def show_progress(completed: int, total: int) -> None:
                stage = "Trades" if completed < total else "Resolutions"
                progress_bar.update(task, description=stage, completed=completed, total=total)

            async with open_venue(venue, settings, _MAX_ATTEMPTS) as connector:
                downloader = Downloader(connector, market_filter, output_directory, show_progress)
                return await downloader.run(since_ts, until_ts)

    try:
        summary = run_until_stopped(run_download())
    except OSError as error:
        raise ProbbotError(f"cannot save the download in {output_directory}: {error}") from None
    if summary is None:
        typer.echo("Interrupted. Run the same command again to resume.", err=True)
        raise typer.Exit(130)
    if as_json:
        fields = {
            "venue": venue,
            "out": str(output_directory),
            "trades": summary.trade_count,
            "resolutions": summary.resolution_count,
            "since": datetime.fromtimestamp(summary.since / 1e6, UTC).isoformat(),
            "until": datetime.fromtimestamp(summary.until / 1e6, UTC).isoformat(),
        }
        typer.echo(json.dumps(fields))
        return
    paths = shlex.join([str(output_directory / "trades"), str(output_directory / "resolutions")])
    typer.echo(
        f"{output_directory} contains {summary.trade_count:,} trades and "
        f"{summary.resolution_count:,} resolutions of {venue}, "
        f"up to {format_timestamp(summary.until)}.\n"
        f"To warm up the live model: probbot replay {paths} --namespace live"
    )


def _parse_date_option(option: str, text: str) -> int:
    """Convert ISO 8601 `text` to Unix microseconds. The default time zone is UTC."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{option} {text!r}: write a date like 2026-01-31") from None
    if parsed.year < 2020:
        raise InvalidInput(f"{option} {text!r}: neither venue traded before 2020")
    return round(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() * 1e6)
