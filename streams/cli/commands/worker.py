"""`probbot worker`."""

from typing import Annotated

import typer

from streams.cli.options import ConfigFile, Namespace

app = typer.Typer()


@app.command("worker", epilog="Example: probbot worker --namespace replay --until-idle")
def start_worker(
    namespace: Namespace = None,
    until_idle: Annotated[
        bool,
        typer.Option("--until-idle", help="Exit once all input is processed and checkpointed."),
    ] = False,
    skip_lost: Annotated[
        bool, typer.Option("--skip-lost", help="Continue although Kafka has deleted unread input.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Price trades from Kafka, learn from resolutions, and publish signals."""
    from streams.config import load_config
    from streams.worker.logs import start_logging

    settings = load_config(config, namespace)
    start_logging()
    from streams.worker.app import WorkerOptions, run_worker
    from streams.worker.clock import SystemClock

    run_worker(settings, WorkerOptions(until_idle, skip_lost), SystemClock())
