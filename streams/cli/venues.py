"""Options and process handling that `feed` and `download` share."""

import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

if TYPE_CHECKING:
    from streams.config import Config

T = TypeVar("T")

VenueName = Annotated[Literal["kalshi", "polymarket"], typer.Argument(help="The venue.")]
Categories = Annotated[
    list[str] | None,
    typer.Option(
        "--category", metavar="NAME", help="Select this category. A market may match any filter."
    ),
]
Series = Annotated[
    list[str] | None,
    typer.Option("--series", metavar="NAME", help="Select this series or Polymarket coin."),
]
Markets = Annotated[
    list[str] | None,
    typer.Option("--market", metavar="ID", help="Select this ticker or condition id."),
]


def load_config_with_filters(
    path: Path | None, namespace: str | None, **filters: list[str] | None
) -> "Config":
    """Load the settings. If any of `filters` is set, they replace all the configured filters."""
    from streams.config import load_config

    config = load_config(path, namespace)
    if not any(filters.values()):
        return config
    overrides = {setting: tuple(names or ()) for setting, names in filters.items()}
    return config.model_copy(update={"feed": config.feed.model_copy(update=overrides)})


def run_until_stopped(coroutine: Coroutine[Any, Any, T]) -> T | None:
    """Run `coroutine`, logging to standard error. Return None if Ctrl-C or SIGTERM stops it."""
    import asyncio
    import logging
    import signal

    class StderrHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # `sys.stderr` is read for each record, because a progress bar replaces it.
            print(self.format(record), file=sys.stderr)

    async def run_with_sigterm_handler() -> T:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await coroutine

    handler = StderrHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("streams.venues")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # Silence the Kafka clients, which log every retry. A persistent failure raises `ProbbotError`.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        return asyncio.run(run_with_sigterm_handler())
    except (KeyboardInterrupt, asyncio.CancelledError):
        return None
    finally:
        logger.removeHandler(handler)
