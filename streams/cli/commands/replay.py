"""`probbot replay`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from probbot.errors import InvalidInput
from streams.cli.files import InputFileReader, with_file_options
from streams.cli.options import AsJson, ConfigFile

if TYPE_CHECKING:
    from pathlib import Path

    from streams.config import Config

app = typer.Typer()


@app.command(
    "replay", epilog="Example: probbot replay trades.parquet resolutions.parquet --speed 3600"
)
@with_file_options
def replay_files(
    trades: Annotated[str, typer.Argument(help="The file, directory or glob of trades.")],
    resolutions: Annotated[str, typer.Argument(help="The file, directory or glob of resolutions.")],
    config: ConfigFile = None,
    namespace: Annotated[
        str | None,
        typer.Option(help="The target namespace; default replay, regardless of the settings."),
    ] = None,
    wire_format: Annotated[
        Literal["frames", "json"],
        typer.Option("--format", help="Arrow frames of many events, or one JSON event per record."),
    ] = "frames",
    speed: Annotated[
        float | None,
        typer.Option(metavar="X", help="Run event time X times as fast as the wall clock."),
    ] = None,
    partitions: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Partitions of new topics; default 4.")
    ] = None,
    as_json: AsJson = False,
    *,
    files: InputFileReader,
) -> None:
    """Send historical events to Kafka, in event-time order."""
    import asyncio
    import json
    import math
    import signal
    import time
    import uuid

    from rich.console import Console

    from probbot.events.encode import format_timestamp
    from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC
    from streams.kafka.publisher import Publisher
    from streams.kafka.replay import ReplayProgress, replay_events

    if speed is not None and not 0 < speed < math.inf:
        raise InvalidInput("--speed must be above 0; omit it to replay as fast as possible")
    settings = files.apply_to_config(_load_replay_config(config, namespace, partitions))
    paths = {TRADE_SPEC.name: trades, RESOLUTION_SPEC.name: resolutions}
    batches = {kind: files.read_events(kind, path, settings.files) for kind, path in paths.items()}
    publisher = Publisher(settings, f"replay-{uuid.uuid4().hex[:12]}", wire_format)

    def format_progress(progress: ReplayProgress) -> str:
        counts = " and ".join(f"{count:,} {kind}" for kind, count in progress.counts.items())
        if progress.watermark is None:
            return f"Sent {counts}"
        return f"Sent {counts}, up to {format_timestamp(progress.watermark)}"

    async def send_events() -> ReplayProgress:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        async with publisher:
            partition_count = publisher.partition_counts[TRADE_SPEC.topic]
            if partitions not in (None, partition_count):
                raise InvalidInput(
                    f"{settings.get_topic_name(TRADE_SPEC.topic)} already has {partition_count} "
                    "partitions: omit --partitions, or choose another --namespace"
                )
            with Console(stderr=True).status("Reading the files") as status:
                return await replay_events(
                    publisher,
                    batches,
                    speed,
                    on_progress=lambda progress: status.update(format_progress(progress)),
                )

    start_time = time.monotonic()
    try:
        progress = asyncio.run(send_events())
    except (KeyboardInterrupt, asyncio.CancelledError):
        typer.echo("Interrupted. Run the same replay again to send the rest.", err=True)
        raise typer.Exit(130) from None
    seconds = time.monotonic() - start_time
    if progress.first_ts is None or progress.watermark is None:
        raise InvalidInput(f"there are no valid events in {trades} and {resolutions}")
    if as_json:
        summary = {
            "namespace": settings.namespace,
            "format": wire_format,
            **progress.counts,
            "skipped": files.skipped_row_count,
            "first": format_timestamp(progress.first_ts),
            "last": format_timestamp(progress.watermark),
            "seconds": round(seconds, 3),
        }
        typer.echo(json.dumps(summary))
    else:
        typer.echo(f"{format_progress(progress)}, in {seconds:.1f} s.")
        typer.echo(f"To process them: probbot worker --namespace {settings.namespace} --until-idle")


def _load_replay_config(
    path: "Path | None", namespace: str | None, partitions: int | None
) -> "Config":
    """Load the settings. Only an explicit `namespace` can direct a replay to live topics."""
    from probbot.events.kinds import list_input_topics
    from streams.config import load_config

    config = load_config(path, "replay" if namespace is None else namespace)
    custom_names = config.kafka.topics.model_dump()
    if namespace is None and any(map(custom_names.get, list_input_topics())):
        raise InvalidInput(
            "kafka.topics names input topics that may be live: replay with settings that "
            "omit them, or pass --namespace to write to them"
        )
    kafka = config.kafka.model_copy(update={"partitions": partitions or config.kafka.partitions})
    return config.model_copy(update={"kafka": kafka})
