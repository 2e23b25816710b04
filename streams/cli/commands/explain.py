"""`probbot explain`."""

from pathlib import Path
from typing import Annotated

import typer

from probbot.errors import ProbbotError
from streams.cli.options import AsJson, ConfigFile, Namespace

app = typer.Typer()


@app.command("explain", epilog="Example: probbot explain KXHIGHNY-25MAY01-B70.5 --backtest results")
def explain_market(
    market: Annotated[str, typer.Argument(help="The `market` field of its trades.")],
    venue: Annotated[
        str | None, typer.Option(help="The venue, if several have this market name.")
    ] = None,
    backtest_directory: Annotated[
        Path | None,
        typer.Option(
            "--backtest",
            metavar="DIR",
            help="Run this backtest again up to the market's last signal, or else its last trade.",
        ),
    ] = None,
    signal_id: Annotated[
        str | None,
        typer.Option("--signal", metavar="ID", help="With --backtest: run up to this signal."),
    ] = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show how a market's price was evaluated: features, evidence, costs and stake."""
    import orjson

    from streams.cli.explanation import format_explanation
    from streams.config import load_config

    venue = venue and venue.lower()
    if backtest_directory:
        from rich.console import Console

        from probbot.backtesting.explain import explain_backtest

        with Console(stderr=True).status("Running the backtest up to that trade"):
            explanations = explain_backtest(backtest_directory, market, venue, signal_id)
    elif signal_id:
        raise ProbbotError("--signal needs --backtest: a worker keeps only the newest trade")
    else:
        from streams.worker.live import LiveState

        settings = load_config(config, namespace)
        explanations = LiveState(settings).explain_market(market, venue)
        if not explanations:
            raise ProbbotError(
                f"namespace {settings.namespace!r} has no open or recent market {market!r}: "
                "check the name and --namespace"
            )
    for explanation in explanations:
        typer.echo(orjson.dumps(explanation) if as_json else format_explanation(explanation))
