"""`probbot rebuild`."""

import time
from typing import Annotated

import typer

from streams.cli.options import ConfigFile, Namespace

app = typer.Typer()


@app.command("rebuild", epilog="Example: probbot rebuild --namespace live && probbot worker")
def rebuild_state(
    namespace: Namespace = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    skip_lost: Annotated[
        bool, typer.Option("--skip-lost", help="Even if Kafka no longer has all the input.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Delete a namespace's state, so that the next worker builds it again from Kafka."""
    from probbot.errors import ProbbotError
    from streams.config import load_config
    from streams.redis import connect, translate_errors
    from streams.worker.offsets import fetch_offset_ranges
    from streams.worker.registry import WORKER_TIMEOUT, list_workers
    from streams.worker.store import Store

    settings = load_config(config, namespace)
    store = Store(connect(settings.redis), settings.namespace)
    lost = [name for name, offsets in fetch_offset_ranges(settings).items() if offsets.start]
    if lost and not skip_lost:
        raise ProbbotError(
            f"Kafka has deleted the oldest input of {', '.join(lost)}, so a rebuild would lose "
            "what was learned from it: replay into a new namespace, or add --skip-lost"
        )
    with translate_errors(settings.redis):
        if running := list_workers(store, time.time()):
            raise ProbbotError(
                f"stop {', '.join(worker['name'] for worker in running)} first "
                f"(a killed worker counts as running for {WORKER_TIMEOUT} seconds)"
            )
        if not yes:
            typer.confirm(f"Delete the state of {settings.namespace!r} in Redis?", abort=True)
        store.delete_state()
    typer.echo("Deleted. Start a worker, and it will read the input again from its start.")
