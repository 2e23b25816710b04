"""`probbot alerts`."""

from typing import TYPE_CHECKING, Annotated

import typer

from probbot.errors import ProbbotError
from streams.cli.options import ConfigFile, Namespace

if TYPE_CHECKING:
    from streams.alerts.destinations import Destination

app = typer.Typer()


@app.command(
    "alerts", epilog="Example: PROBBOT_ALERTS__URLS=tgram://TOKEN/CHAT probbot alerts --test"
)
def run_alerts(
    config: ConfigFile = None,
    namespace: Namespace = None,
    test: Annotated[
        bool, typer.Option("--test", help="Send a test alert to each destination, and exit.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each alert as JSON too.")] = False,
) -> None:
    """Send new signals to phones, chats, e-mail and a webhook."""
    import logging
    import signal

    from streams.alerts.destinations import create_destinations
    from streams.config import load_config

    settings = load_config(config, namespace)
    destinations = create_destinations(settings, as_json)
    if not (settings.alerts.urls or settings.alerts.webhook):
        typer.echo("Neither alerts.urls nor alerts.webhook is set: alerts are printed.", err=True)
    if test:
        _send_test_message(destinations)
        return

    from streams.alerts.service import AlertService
    from streams.worker.live import LiveState

    # Only probbot's logger gets a handler: the HTTP libraries log URLs, which contain secrets.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("streams")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)

    service = AlertService(settings, destinations, LiveState(settings).get_status)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: service.stop())
    selection = "tradeable signals" if settings.alerts.only_tradeable else "signals"
    labels = ", ".join(destination.label for destination in destinations)
    logger.info("Sending %s from %s to %s", selection, settings.get_topic_name("signals"), labels)
    service.run()


def _send_test_message(destinations: "list[Destination]") -> None:
    from datetime import UTC, datetime

    from streams.alerts.destinations import DeliveryError
    from streams.alerts.messages import build_test_message

    failures = []
    for destination in destinations:
        try:
            destination.send(build_test_message(datetime.now(UTC)))
            typer.echo(f"{destination.label}: sent", err=True)
        except DeliveryError as error:
            failures.append(f"{destination.label}: {error}")
    if failures:
        raise ProbbotError(f"delivery failed; check the address of {'; '.join(failures)}")
