"""Sampling the CPU time and peak memory of child processes from Linux's /proc."""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from streams.local.process import Process

POLL_INTERVAL = 0.01
TIMEOUT = 240

Metrics = dict[str, float]


class BenchmarkError(Exception):
    """A run failed, or its output is wrong."""


def check_condition(condition: object, message: str) -> None:
    if not condition:
        raise BenchmarkError(message)


def read_cpu_seconds(pid: int) -> float:
    """Return the user and system time of all threads of `pid`."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def read_proc_field(pid: int, file_name: str, field: str) -> int:
    """Return the integer `field` of /proc/`pid`/`file_name`, or 0 if it has none."""
    match = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/{file_name}").read_text(), re.M)
    return int(match[1]) if match else 0


def compute_throughput(trade_count: int, seconds: float, cpu_seconds: float) -> Metrics:
    """Return `rate` in trades a second, `cpu` in microseconds a trade, and `span` in seconds."""
    check_condition(trade_count > 0 and seconds > 0, "the run is too short to time: raise --trades")
    return {"rate": trade_count / seconds, "cpu": 1e6 * cpu_seconds / trade_count, "span": seconds}


class MonitoredProcess(Process):
    """A child process whose CPU time and peak resident memory are sampled."""

    def __init__(self, command: Sequence[object], log_path: Path, env: Mapping[str, str]) -> None:
        log_path.unlink(missing_ok=True)
        self.log_path = log_path
        self._peak_megabytes = 0.0
        self._cpu_samples = [(time.time(), 0.0)]
        super().__init__(log_path.stem, [str(word) for word in command], log_path, env)

    def take_sample(self) -> None:
        """Record the current usage. Raises `BenchmarkError` if the process has failed."""
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                self._cpu_samples.append((time.time(), read_cpu_seconds(self.pid)))
                megabytes = read_proc_field(self.pid, "status", "VmHWM") / 1024
                self._peak_megabytes = max(self._peak_megabytes, megabytes)
        if self.poll():
            raise BenchmarkError(f"{self.describe_exit()}: see {self.log_path}")

    def compute_cpu_seconds(self, start: float, end: float) -> float:
        """Return the CPU time used between the Unix times `start` and `end`."""
        samples = self._cpu_samples
        cpu_at_start, cpu_at_end = (
            samples[min(bisect_left(samples, (timestamp,)), len(samples) - 1)][1]
            for timestamp in (start, end)
        )
        return cpu_at_end - cpu_at_start

    def find_log_line(self, text: str) -> str:
        """Return the last complete output line that contains `text`, or ""."""
        lines = self.log_path.read_text().split("\n")[:-1]
        return next((line for line in reversed(lines) if text in line), "")

    def wait_for_exit(self) -> Metrics:
        """Return the process's `peak` memory in MB and its `wall` time in seconds."""
        sample_until_exit([self])
        wall_seconds = self._cpu_samples[-1][0] - self._cpu_samples[0][0]
        return {"peak": self._peak_megabytes, "wall": wall_seconds}


def sample_until(processes: Sequence[MonitoredProcess], condition: Callable[[], object]) -> float:
    """Sample `processes` until `condition()` is true, and return the Unix time of that sample."""
    deadline = time.time() + TIMEOUT
    logs = ", ".join(str(process.log_path) for process in processes)
    while True:
        now = time.time()
        for process in processes:
            process.take_sample()
        has_exited = _have_all_exited(processes)
        if condition():
            return now
        check_condition(not has_exited, f"the processes exited before finishing: see {logs}")
        check_condition(now < deadline, f"timed out after {TIMEOUT} s: see {logs}")
        time.sleep(POLL_INTERVAL)


def sample_until_exit(processes: Sequence[MonitoredProcess]) -> None:
    sample_until(processes, lambda: _have_all_exited(processes))


def _have_all_exited(processes: Sequence[MonitoredProcess]) -> bool:
    return all(process.poll() == 0 for process in processes)
