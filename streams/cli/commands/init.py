"""`probbot init`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from probbot.errors import InvalidInput
from streams.cli.options import ConfigFile

app = typer.Typer()


@app.command("init", epilog="Example: probbot init")
def write_settings_file(
    config_file: ConfigFile = None,
    print_only: Annotated[
        bool, typer.Option("--print", help="Print it instead of writing.")
    ] = False,
) -> None:
    """Write a probbot.toml that lists and explains every setting."""
    from streams.config import DEFAULT_FILE
    from streams.config.template import render_template

    if print_only:
        typer.echo(render_template(), nl=False)
        return
    path = Path(config_file or DEFAULT_FILE)
    try:
        # Mode 0600, because the file may hold passwords and alert URLs.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise InvalidInput(f"{path} exists already: rename it, or use --print") from None
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(render_template())
    typer.echo(f"Wrote {path}.")
