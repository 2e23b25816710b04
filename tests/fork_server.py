"""`probbot` processes forked from a server that has already done the imports, which take seconds.

A forked command has its own pid, environment, signal handlers and standard streams. It differs
from `python -m streams` in that modules and kernels are preloaded and there is no finalization.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from streams.cli.main import run

SUPPORTED_OPTIONS = {"cwd", "stdout", "stderr"}

_ROOT = Path(__file__).parents[1]
# Each child imports the parent's __main__ module, and so pytest.
PRELOADED_MODULES = [
    "pytest",
    *(
        ".".join(path.relative_to(_ROOT).with_suffix("").parts)
        for path in sorted(_ROOT.glob("streams/**/[!_]*.py"))
    ),
    "tests.preload_kernels",
]
_CONTEXT = multiprocessing.get_context("forkserver")
# Starting or polling a process reads exit statuses from pipes, which is not thread-safe.
_LOCK = threading.Lock()


class ForkedCommand:
    """A running command, with the interface of a `subprocess.Popen` in text mode."""

    def __init__(self, arguments, env, cwd, stdout=None, stderr=None):
        self.args = arguments
        self._output_futures = None
        self.stdout, stdout_descriptor = _open_output(stdout, inherited_descriptor=1)
        if stderr == subprocess.STDOUT:
            self.stderr, stderr_descriptor = None, os.dup(stdout_descriptor)
        else:
            self.stderr, stderr_descriptor = _open_output(stderr, inherited_descriptor=2)
        # Pickling a Connection passes its file descriptor to the child.
        with Connection(stdout_descriptor) as output, Connection(stderr_descriptor) as errors:
            self._process = _CONTEXT.Process(
                target=_run_child, args=(arguments, env, Path(cwd).absolute(), output, errors)
            )
            with _LOCK:
                _CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
                self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        with _LOCK:
            return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None and not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, input=None, timeout=None):
        assert input is None, "a forked command has no stdin"
        if self._output_futures is None:
            pool = ThreadPoolExecutor(2)
            pipes = self.stdout, self.stderr
            self._output_futures = [pool.submit(_read_and_close, pipe) for pipe in pipes]
            pool.shutdown(wait=False)
        self.wait(timeout)
        return tuple(future.result(timeout) for future in self._output_futures)

    def send_signal(self, signal_number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdout, self.stderr)):
            pipe.close()
        self.wait()


def _open_output(target, inherited_descriptor):
    """Return the parent's end of the pipe, if any, and a new descriptor for the child to write."""
    if target == subprocess.PIPE:
        read_descriptor, write_descriptor = os.pipe()
        return os.fdopen(read_descriptor), write_descriptor
    if target == subprocess.DEVNULL:
        return None, os.open(os.devnull, os.O_WRONLY)
    if target is None:
        return None, os.dup(inherited_descriptor)
    return None, os.dup(target if isinstance(target, int) else target.fileno())


def _read_and_close(pipe):
    if pipe is None or pipe.closed:
        return None
    with pipe:
        return pipe.read()


def _run_child(arguments, environment, directory, output, errors):
    for connection, descriptor in [(output, 1), (errors, 2)]:
        with connection:
            os.dup2(connection.fileno(), descriptor)
    # The inherited object has the buffering and seekability of the fork server's stream.
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    sys.argv = ["probbot", *arguments]
    run()
