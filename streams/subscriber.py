"""Subscribing to the signal topic from Python, with duplicates removed."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import ValidationError

from streams.config import Config, load_config
from streams.kafka.reader import RecentKeys, Record, TopicReader
from streams.signal import Signal

__all__ = ["Signal", "signals", "signals_async"]

_log = logging.getLogger(__name__)


def signals(
    config: Config | Path | str | None = None,
    *,
    namespace: str | None = None,
    from_start: bool = False,
    until_idle: bool = False,
) -> Generator[Signal, None, None]:
    """Yield signals and withdrawals as they are published.

    `config` is a `Config` or the path of a settings file; by default, `probbot.toml` and the
    PROBBOT_* variables. `namespace` overrides the configured one. `from_start` begins with the
    oldest retained signal. `until_idle` does so too, and stops at the current end of the topic.
    """
    for batch in _read_signal_batches(config, namespace, from_start, until_idle):
        yield from batch


async def signals_async(
    config: Config | Path | str | None = None,
    *,
    namespace: str | None = None,
    from_start: bool = False,
    until_idle: bool = False,
) -> AsyncGenerator[Signal, None]:
    """Like `signals`, for `async for`."""
    batches = _read_signal_batches(config, namespace, from_start, until_idle)
    # A single thread makes `close` wait for a poll that is still running after a cancellation.
    executor = ThreadPoolExecutor(1)
    try:
        while (
            batch := await asyncio.wrap_future(executor.submit(next, batches, None))
        ) is not None:
            for signal in batch:
                yield signal
    finally:
        executor.submit(batches.close)
        executor.shutdown(wait=False)


def read_signals(reader: TopicReader, until_idle: bool) -> Iterator[list[tuple[Record, Signal]]]:
    """Yield batches of records with their signals, deduplicated by signal id."""
    recent_ids = RecentKeys()
    for records in reader.read_batches(until_idle):
        yield [
            (record, signal)
            for record, signal in decode_signals(records)
            if recent_ids.add_if_new(signal.id)
        ]


def decode_signals(records: Iterable[Record]) -> Iterator[tuple[Record, Signal]]:
    """Yield each record with its signal. A record that is not a signal is logged and skipped."""
    for record in records:
        try:
            yield record, Signal.model_validate_json(record.value)
        except ValidationError as error:
            first_error = error.errors(include_input=False)[0]
            reason = ": ".join([*map(str, first_error["loc"]), first_error["msg"]])
            _log.warning("skipped offset %d, which is not a signal (%s)", record.offset, reason)


def _read_signal_batches(
    config: Config | Path | str | None, namespace: str | None, from_start: bool, until_idle: bool
) -> Generator[list[Signal], None, None]:
    if not isinstance(config, Config):
        config = load_config(None if config is None else Path(config), namespace)
    elif namespace is not None:
        config = config.model_copy(update={"namespace": namespace})
    with TopicReader(config, "signals", from_start=from_start or until_idle) as reader:
        for batch in read_signals(reader, until_idle):
            yield [signal for _, signal in batch]
