"""`probbot signals`."""

from typing import Annotated

import typer

from streams.cli.options import AsJson, ConfigFile, Namespace

app = typer.Typer()


@app.command(
    "signals", epilog="Example: probbot signals --namespace replay --from-start --until-idle"
)
def print_signals(
    config: ConfigFile = None,
    namespace: Namespace = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with the oldest signal, not the next one.")
    ] = False,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Print the topic up to its current end, and exit.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the signal topic, one signal per line, without duplicates."""
    from streams.config import load_config
    from streams.formatting import format_signal_line
    from streams.kafka.reader import TopicReader
    from streams.subscriber import read_signals

    settings = load_config(config, namespace)
    with TopicReader(settings, "signals", from_start=from_start or until_idle) as reader:
        if not until_idle:
            typer.echo(f"Following {settings.get_topic_name('signals')}; Ctrl-C stops.", err=True)
        for batch in filter(None, read_signals(reader, until_idle)):
            if as_json:
                # In JSON, a raw line break can only be whitespace between tokens.
                typer.echo(b"\n".join(b" ".join(record.value.splitlines()) for record, _ in batch))
            else:
                typer.echo("\n".join(format_signal_line(signal) for _, signal in batch))
