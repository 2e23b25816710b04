"""Sending checkpointed signals and dead letters to Kafka, in order and at least once."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass
from typing import Self

import lz4.frame

from probbot.checkpoint.sections import pack_sections, unpack_sections
from probbot.errors import ProbbotError
from streams.config import Config
from streams.kafka.sender import Sender
from streams.worker.clock import Clock

log = logging.getLogger(__name__)

_SECTION_NAMES = ("signals", "letters")
_MAX_QUEUED_ENTRIES = 16
_RETRY_SECONDS = 1


@dataclass(frozen=True)
class OutboxEntry:
    """The output of one checkpoint, as lines of JSON. Names sort by the checkpoint's wall time."""

    name: bytes
    signals: list[bytes]
    dead_letters: list[bytes]

    def to_bytes(self) -> bytes:
        texts = map(b"\n".join, (self.signals, self.dead_letters))
        data: bytes = lz4.frame.compress(
            pack_sections(dict(zip(_SECTION_NAMES, texts, strict=True)))
        )
        return data

    @classmethod
    def from_bytes(cls, name: bytes, data: bytes) -> Self:
        sections = unpack_sections(lz4.frame.decompress(data))
        return cls(name, *(bytes(sections[section]).splitlines() for section in _SECTION_NAMES))


class OutboxSender:
    """Retries each entry of `queue` until Kafka confirms it."""

    def __init__(self, config: Config, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self.queue: asyncio.Queue[OutboxEntry] = asyncio.Queue()
        self._confirmed_names: list[bytes] = []

    @property
    def is_behind(self) -> bool:
        return self.queue.qsize() > _MAX_QUEUED_ENTRIES

    def take_confirmed(self) -> list[bytes]:
        """Return the names of the entries confirmed since the previous call."""
        names, self._confirmed_names = self._confirmed_names, []
        return names

    async def wait_until_sent(self, timeout: float | None) -> None:
        """Return when the queue is empty, or after `timeout` seconds."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.queue.join(), timeout)

    async def run(self) -> None:
        entries: list[OutboxEntry] = []
        while True:
            sender = Sender(self._config.kafka)
            try:
                await sender.start()
                while True:
                    entries = entries or [await self.queue.get()]
                    entries += [self.queue.get_nowait() for _ in range(self.queue.qsize())]
                    await self._send_entries(sender, entries)
                    for entry in entries:
                        self._confirmed_names.append(entry.name)
                        self.queue.task_done()
                    entries = []
            except ProbbotError as error:
                log.error("signals are waiting: %s", error)
            finally:
                await sender.stop()
            await self._clock.sleep_for(_RETRY_SECONDS)

    async def _send_entries(self, sender: Sender, entries: list[OutboxEntry]) -> None:
        signals = [(None, line) for entry in entries for line in entry.signals]
        dead_letters = [(None, line) for entry in entries for line in entry.dead_letters]
        for topic, records in (("signals", signals), ("dead-letters", dead_letters)):
            if records:
                await sender.send(self._config.get_topic_name(topic), 0, records)
        await sender.flush()
