"""Reading and formatting the dead-letter topic."""

import base64
import logging
from collections.abc import Iterator
from itertools import chain

from pydantic import BaseModel, ConfigDict

from streams.config import Config
from streams.formatting import sanitize_text
from streams.kafka.reader import RecentKeys, TopicReader

_log = logging.getLogger(__name__)


class DeadLetter(BaseModel):
    """A rejected record, or one rejected row of a frame."""

    model_config = ConfigDict(frozen=True, extra="allow")

    topic: str
    partition: int
    offset: int
    row: int | None = None
    kind: str
    reason: str
    value: str | None = None
    """The record, in base64."""
    truncated: bool = False

    def format_line(self) -> str:
        """Return the location, the rejection reason and the start of the value, on one line."""
        location = f"{self.topic}[{self.partition}] offset {self.offset}"
        if self.row is not None:
            return sanitize_text(f"{location} row {self.row}: {self.reason}", 500)
        try:
            preview = base64.b64decode((self.value or "")[:400]).decode(errors="replace")
        except ValueError:
            preview = ""
        line = f"{location}: {self.reason}  {sanitize_text(preview, 160)}"
        return sanitize_text(line, 700).rstrip()


def read_dead_letters(config: Config, follow: bool) -> Iterator[DeadLetter]:
    """Yield the dead letters from the oldest, without the duplicates that a crash can cause."""
    recent_locations = RecentKeys()
    with TopicReader(config, "dead-letters") as reader:
        for record in chain.from_iterable(reader.read_batches(until_idle=not follow)):
            try:
                dead_letter = DeadLetter.model_validate_json(record.value)
            except ValueError:
                _log.warning("skipped offset %d, which is not a dead letter", record.offset)
                continue
            location = dead_letter.topic, dead_letter.partition, dead_letter.offset, dead_letter.row
            if recent_locations.add_if_new(location):
                yield dead_letter
