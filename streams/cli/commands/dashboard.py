"""`probbot dashboard`."""

from typing import Annotated

import typer

from streams.cli.options import ConfigFile, DashboardPort, Namespace

app = typer.Typer()


@app.command("dashboard", epilog="Example: probbot dashboard --namespace replay --port 8051")
def run_dashboard(
    config: ConfigFile = None,
    namespace: Namespace = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on; default 127.0.0.1.")
    ] = None,
    port: DashboardPort = None,
) -> None:
    """Serve a read-only page of signals, buckets, scores and health, with a JSON API."""
    from functools import partial

    from streams.config import load_config
    from streams.dashboard.app import Dashboard
    from streams.dashboard.endpoints import create_endpoints
    from streams.dashboard.server import get_url, open_listener, run_server
    from streams.dashboard.signal_consumer import consume_signals
    from streams.dashboard.signal_index import SignalIndex
    from streams.worker.live import LiveState

    settings = load_config(config, namespace)
    dashboard_settings = settings.dashboard.override_address(host=host, port=port)
    settings = settings.model_copy(update={"dashboard": dashboard_settings})
    signal_index = SignalIndex(dashboard_settings.history)
    endpoints = create_endpoints(signal_index, partial(LiveState, settings))
    dashboard = Dashboard(settings, endpoints, simulated=False)
    with open_listener(dashboard_settings) as listener:
        typer.echo(f"The dashboard of namespace {settings.namespace} is at {get_url(listener)}")
        run_server(dashboard, listener, partial(consume_signals, settings, signal_index))
