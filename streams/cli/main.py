"""The `probbot` command."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys

import typer

from probbot.errors import ProbbotError
from streams.cli import commands

_GC_GENERATION_0_THRESHOLD = 50_000


def build_app() -> typer.Typer:
    """Return the application, with a subcommand for each module in `commands`."""
    app = typer.Typer(
        help="Probabilities and signals for prediction markets. It never places orders.",
        epilog="Example: probbot demo",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


def run() -> None:
    """The console script: tune the process, then run the command in `sys.argv`."""
    # The model's matrices are small. More BLAS threads would only busy-wait on the engine's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports allocate many objects and no garbage: collections would add 20% to start-up time.
    gc.set_threshold(_GC_GENERATION_0_THRESHOLD)
    atexit.register(gc.freeze)
    # Freeing a 30 MiB block raises glibc's dynamic mmap threshold (see mallopt(3)), so batches
    # reuse heap memory instead of mapping new pages.
    bytes(30 << 20)
    run_command(sys.argv[1:])


def run_command(arguments: list[str]) -> None:
    """Run one command and exit. A `ProbbotError` becomes one line and exit status 1."""
    try:
        build_app()(arguments, prog_name="probbot")
    except ProbbotError as error:
        sys.exit(f"error: {error}")
