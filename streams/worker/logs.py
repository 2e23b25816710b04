"""The worker's log: one JSON object per line, or plain lines in a terminal."""

import logging
import sys
from datetime import UTC, datetime

import orjson

_STARTUP_MS = 60_000
_REPEAT_INTERVAL = 10


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(entry).decode()


class _RepeatSuppressor:
    """Logs a problem once per `_REPEAT_INTERVAL`: clients report an outage ten times a second."""

    def __init__(self) -> None:
        self._logged_at: dict[object, float] = {}

    def __call__(self, record: logging.LogRecord) -> bool:
        is_own = record.name.startswith("streams")
        if is_own and record.levelno < logging.WARNING:
            return True
        self._logged_at = {
            key: logged_at
            for key, logged_at in self._logged_at.items()
            if 0 <= record.created - logged_at < _REPEAT_INTERVAL
        }
        key = record.getMessage() if is_own else (record.pathname, record.lineno)
        if key in self._logged_at:
            return False
        self._logged_at[key] = record.created
        return True


def _is_coordinator_failure(record: logging.LogRecord) -> bool:
    """Filter out two errors that are expected.

    Offset commits fail in every rebalance, and serve only lag tools. A new broker has no group
    coordinator until its first group asks for one.
    """
    message = record.getMessage()
    if "GroupCoordinatorNotAvailable" in message:
        return record.relativeCreated > _STARTUP_MS
    return not message.startswith("OffsetCommit failed")


def start_logging() -> None:
    """Log to standard error: probbot from level INFO, and libraries from level ERROR."""
    handler = logging.StreamHandler()
    plain_formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(plain_formatter if sys.stderr.isatty() else _JsonFormatter())
    handler.addFilter(_RepeatSuppressor())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("streams").setLevel(logging.INFO)
    logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(_is_coordinator_failure)
    logging.getLogger("kafka").propagate = False  # translate_errors reports its failures
