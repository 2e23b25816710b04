"""`probbot demo`."""

import sys
from typing import Annotated

import typer

from streams.cli.options import ConfigFile, DashboardPort

app = typer.Typer()

_NON_INTERACTIVE_SECONDS = 20


@app.command("demo", epilog="Example: probbot demo --seconds 60")
def run_demo(
    config: ConfigFile = None,
    port: DashboardPort = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="Stop this many seconds after the history is processed. "
            f"Default: at Ctrl-C, or {_NON_INTERACTIVE_SECONDS} if there is no terminal.",
        ),
    ] = None,
    warm_up: Annotated[
        bool, typer.Option("--warm-up", help="Only compile the engine, so that it starts fast.")
    ] = False,
) -> None:
    """Run the engine and the dashboard on simulated markets, without Kafka or Redis."""
    from streams.config import load_config
    from streams.dashboard.app import Dashboard
    from streams.dashboard.endpoints import create_endpoints
    from streams.dashboard.server import get_url, open_listener, run_server
    from streams.dashboard.signal_index import SignalIndex
    from streams.demo.engine import DemoEngine, compile_engine
    from streams.demo.playback import Playback

    if warm_up:
        typer.echo("Compiling the engine; this is slow only the first time.", err=True)
        compile_engine()
        return
    settings = load_config(config)
    if seconds is None and not sys.stdout.isatty():
        seconds = _NON_INTERACTIVE_SECONDS
    engine = DemoEngine.from_demo_preset(settings)
    signal_index = SignalIndex(settings.dashboard.history)
    dashboard = Dashboard(settings, create_endpoints(signal_index, lambda: engine), simulated=True)
    dashboard_settings = settings.dashboard.override_address(port=port)
    with open_listener(dashboard_settings, allow_other_port=port is None) as listener:
        stop_hint = "Ctrl-C stops it" if seconds is None else f"it plays for {seconds:g} s"
        typer.echo(f"A demo on SIMULATED markets; {stop_hint}. Open {get_url(listener)}")
        run_server(dashboard, listener, Playback(engine, signal_index, typer.echo, seconds).run)
