"""`probbot dead-letters`."""

from typing import Annotated

import typer

from streams.cli.options import AsJson, ConfigFile, Namespace

app = typer.Typer()


@app.command("dead-letters", epilog="Example: probbot dead-letters --namespace replay --json")
def print_dead_letters(
    config: ConfigFile = None,
    namespace: Namespace = None,
    follow: Annotated[
        bool, typer.Option("--follow/--until-idle", help="Wait for more, or exit at the end.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the input that workers rejected, with the reasons and without duplicates."""
    from collections import Counter

    from streams.cli.dead_letters import read_dead_letters
    from streams.config import load_config
    from streams.formatting import sanitize_text

    counts_by_kind: Counter[str] = Counter()
    for dead_letter in read_dead_letters(load_config(config, namespace), follow):
        counts_by_kind[sanitize_text(dead_letter.kind)] += 1
        typer.echo(dead_letter.model_dump_json() if as_json else dead_letter.format_line())
    summary = ", ".join(f"{count:,} {kind}" for kind, count in counts_by_kind.most_common())
    typer.echo(f"Dead letters: {summary or 'none'}.", err=True)
