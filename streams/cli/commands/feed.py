"""`probbot feed`."""

from typing import Annotated

import typer

from streams.cli.options import ConfigFile, Namespace
from streams.cli.venues import (
    Categories,
    Markets,
    Series,
    VenueName,
    load_config_with_filters,
    run_until_stopped,
)

app = typer.Typer()


@app.command("feed", epilog="Example: probbot feed kalshi --series KXHIGHNY --series KXHIGHCHI")
def start_feed(
    venue: VenueName,
    categories: Categories = None,
    series: Series = None,
    markets: Markets = None,
    from_now: Annotated[
        bool, typer.Option("--from-now", help="Skip the trades since the newest one in Kafka.")
    ] = False,
    config: ConfigFile = None,
    namespace: Namespace = None,
) -> None:
    """Send a venue's live trades and resolutions to Kafka."""
    from streams.venues.feed_service import run_feed

    settings = load_config_with_filters(
        config, namespace, categories=categories, series=series, markets=markets
    )
    run_until_stopped(run_feed(settings, venue, from_now))
