"""A child process that cannot outlive its parent."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

# The watchdog leads the child's process group and reads a pipe that only the parent holds. When
# the parent exits, even by SIGKILL, the pipe closes and the watchdog kills the group.
_WATCHDOG_COMMAND = ["/bin/sh", "-c", "trap '' HUP; read _; kill -s KILL 0"]


class Process:
    """A running command, in a process group of its own so that Ctrl-C reaches only the parent."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """Start `command`. Its output is appended to `log`, or else inherited from the parent."""
        self.name = name
        self._watchdog = subprocess.Popen(_WATCHDOG_COMMAND, stdin=subprocess.PIPE, process_group=0)
        with log.open("ab") if log else nullcontext() as output:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=self._watchdog.pid,
            )
        self.pid = self._child.pid

    def poll(self) -> int | None:
        """Return None while running; then the exit status, or the negated signal number."""
        return self._child.poll()

    def describe_exit(self) -> str:
        """Wait for the exit and describe it, such as "Redis exited with status 1"."""
        status = self.wait()
        if status < 0:
            return f"{self.name} was killed by signal {-status}"
        return f"{self.name} exited with status {status}"

    def wait(self) -> int:
        """Block until the process exits, and return its exit status."""
        return self._child.wait()

    def terminate(self) -> None:
        """Send SIGTERM, and do not wait."""
        self._child.terminate()

    def stop(self, timeout: float = 30) -> None:
        """Send SIGTERM, and kill the process group after at most `timeout` seconds."""
        try:
            self.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """Send SIGKILL to the process group, which includes the descendants."""
        if self._watchdog.returncode is None:
            os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._watchdog.communicate()
        self._child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
