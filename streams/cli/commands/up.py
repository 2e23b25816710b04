"""`probbot up`."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from streams.cli.options import ConfigFile, Namespace

app = typer.Typer()

Port = Annotated[int | None, typer.Option(min=1, max=65535, help="Default: as in the settings.")]


@app.command("up", epilog="Example: probbot up --workers 2 --data-dir ./data")
def run_local_stack(
    workers: Annotated[int, typer.Option(min=0, max=64, help="How many workers to run.")] = 1,
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Where Kafka and Redis store data; default ~/.local/share/probbot."),
    ] = None,
    dashboard: Annotated[bool, typer.Option(help="Also serve the dashboard.")] = True,
    kafka_port: Port = None,
    redis_port: Port = None,
    dashboard_port: Port = None,
    namespace: Namespace = None,
    config_file: ConfigFile = None,
) -> None:
    """Run Kafka, Redis, workers and the dashboard on this machine.

    It needs neither Docker nor root. Kafka listens on 127.0.0.1:9092 and Redis on 127.0.0.1:6379,
    unless the settings or options give other ports. Ctrl-C stops everything; the data persists.
    """
    from streams.config import load_config
    from streams.local.addresses import Addresses
    from streams.local.stack import StackOptions, get_default_data_directory, run_stack

    config = load_config(config_file, namespace)
    options = StackOptions(
        config=config,
        config_file=config_file,
        addresses=Addresses.from_config(config, kafka_port, redis_port),
        data_directory=data_dir or get_default_data_directory(),
        worker_count=workers,
        dashboard_port=(dashboard_port or config.dashboard.port) if dashboard else None,
    )
    # SIGINT needs a handler too, because a shell starts background jobs with it ignored.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_stack(options, typer.echo)
