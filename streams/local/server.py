"""The life cycle that `LocalKafka` and `LocalRedis` share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from probbot.errors import ProbbotError
from streams.local.ports import require_free_ports, reserve_free_port
from streams.local.process import Process

_START_TIMEOUT_SECONDS = 300
_POLL_INTERVAL_SECONDS = 0.05


class Server(ABC):
    """A server on loopback that can be stopped, killed and restarted on the same data."""

    name: ClassVar[str]
    ready_line: ClassVar[bytes]
    """The text that the server logs once it has loaded its data and accepts requests."""

    process: Process

    def __init__(
        self, directory: Path, port: int | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        """Store data in `directory`. `settings` use the server's names and override defaults."""
        self.directory = directory.absolute()
        self.port = port or reserve_free_port()
        self.settings = dict(settings or {})
        self.log = self.directory / "server.log"

    @abstractmethod
    def prepare_command(self) -> list[str]:
        """Install the server and initialize its directory, and return its command line."""

    def start(self) -> None:
        """Start the server, and return once it is ready."""
        require_free_ports({self.name: self.port})
        self.directory.mkdir(parents=True, exist_ok=True)
        self.log.touch()
        command = self.prepare_command()
        log_offset = self.log.stat().st_size
        self.process = Process(self.name, command, log=self.log)
        try:
            self._wait_until_ready(log_offset)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut the server down gracefully."""
        self.process.stop()

    def kill(self) -> None:
        """Send SIGKILL to the server."""
        self.process.kill()

    def _wait_until_ready(self, log_offset: int) -> None:
        poll = Retrying(
            retry=retry_if_not_result(bool),
            wait=wait_fixed(_POLL_INTERVAL_SECONDS),
            stop=stop_after_delay(_START_TIMEOUT_SECONDS),
            retry_error_callback=lambda _: False,
        )
        poll(lambda: self._is_ready(log_offset) or self.process.poll() is not None)
        if not self._is_ready(log_offset):
            raise ProbbotError(f"{self.name} did not start; see {self.log}")

    def _is_ready(self, log_offset: int) -> bool:
        """Search the log from `log_offset`, which skips the output of earlier runs."""
        with self.log.open("rb") as log_file:
            log_file.seek(log_offset)
            return self.ready_line in log_file.read()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
