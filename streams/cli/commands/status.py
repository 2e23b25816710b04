"""`probbot status`."""

from collections.abc import Iterator
from typing import Any

import typer

from streams.cli.options import AsJson, ConfigFile, Namespace

app = typer.Typer()


@app.command("status", epilog="Example: probbot status --namespace replay")
def show_status(
    namespace: Namespace = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """Show lag, feeds, dead letters, and what holds the watermark back.

    Exits with 1 if Kafka or Redis cannot be read.
    """
    import orjson

    from probbot.errors import ProbbotError
    from streams.config import load_config
    from streams.formatting import sanitize_text
    from streams.worker.live import LiveState

    status = LiveState(load_config(config, namespace)).get_status()
    typer.echo(
        orjson.dumps(status) if as_json else "\n".join(map(sanitize_text, _format_lines(status)))
    )
    if status["kafka_error"]:
        raise ProbbotError(status["kafka_error"])


def _format_lines(status: dict[str, Any]) -> Iterator[str]:
    def format_counts(counts: dict[str, int]) -> str:
        return ", ".join(
            f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count
        )

    yield f"Namespace: {status['namespace']}"
    yield f"Processed: {format_counts(status['counts']) or 'nothing'}"
    yield "Lag: not known" if status["lag"] is None else f"Lag: {status['lag']:,} records"
    yield f"Newest trade: {status['newest_trade'] or 'none'}"
    yield f"Watermark: {status['watermark'] or 'none'}"
    yield from (f"Held back by {reason}" for reason in status["held_by"])
    yield f"Dead letters: {format_counts(status['dead_letters']) or 'none'}"
    for worker in status["workers"]:
        yield f"Worker {worker['name']}: {', '.join(worker['partitions'])}; {worker['metrics']}"
    for feed in status["producers"]:
        state = "ended" if feed["ended"] else f"last heartbeat {feed['silent_for']:.0f} s ago"
        yield f"Producer {feed['name']}: at {feed['ts']}, {state}"
    if status["calibration_decayed"]:
        yield "Problem: the model's calibration has decayed; trust its signals less"
    yield from (f"Problem: {problem}" for problem in status["problems"])
