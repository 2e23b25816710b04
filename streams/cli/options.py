"""Options shared by several commands."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="PROBBOT_CONFIG", help="The settings file; default ./probbot.toml."
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", help="Which topics and state to use; default live.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DashboardPort = Annotated[
    int | None,
    typer.Option(
        "--port", min=0, max=65535, help="The dashboard's port; default 8050, 0 for any free port."
    ),
]
