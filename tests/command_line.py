"""The `probbot` command, in the test's process or in a subprocess."""

import contextlib
import io
import os
import subprocess
import sys
from unittest import mock

from streams.cli.main import run_command
from tests.fork_server import SUPPORTED_OPTIONS, ForkedCommand


class CommandLine:
    """Runs commands in `directory`, with `variables` as their only PROBBOT_* settings."""

    def __init__(self, directory, variables):
        self.directory = directory
        self.variables = variables
        self._processes = []

    def invoke(self, *arguments, env=None):
        """Like `run`, but in this process, which is faster and can be monkeypatched.

        Use `run` for a command that changes process-wide state, such as `worker`, and to test
        signals or pipes.
        """
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8") for _ in range(2))
        status = 0
        with (
            mock.patch.dict(os.environ, self._build_environment(env), clear=True),
            contextlib.chdir(self.directory),
            contextlib.redirect_stdout(stdout),
            contextlib.redirect_stderr(stderr),
        ):
            try:
                run_command([*map(str, arguments)])
            except SystemExit as exit_request:
                status = exit_request.code or 0
                if isinstance(status, str):
                    print(status, file=stderr)
                    status = 1
        output = (stream.detach().getvalue().decode() for stream in (stdout, stderr))
        return subprocess.CompletedProcess(arguments, status, *output)

    def run(self, *arguments, timeout=300, check=False, capture_output=True, input=None, **options):
        """Like `start`, but wait for the exit and capture the output, as `subprocess.run` does."""
        if capture_output:
            options |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            try:
                output = process.communicate(input, timeout)
            except BaseException:
                process.kill()
                raise
        result = subprocess.CompletedProcess(process.args, process.returncode, *output)
        if check:
            result.check_returncode()
        return result

    def start(self, *arguments, env=None, fork=True, **options):
        """Start a command in a subprocess. `options` are those of `subprocess.Popen`.

        The process comes from the fork server if possible. It is a new `python -m streams` with
        `fork=False`, with an option that the fork server lacks, or with a variable in `env` that
        is not a setting and so may be read at start-up.
        """
        arguments = [*map(str, arguments)]
        environment = self._build_environment(env)
        options = {"cwd": self.directory} | options
        if fork and options.keys() <= SUPPORTED_OPTIONS and all(map(_is_setting, env or ())):
            process = ForkedCommand(arguments, environment, **options)
        else:
            command = [sys.executable, "-m", "streams", *arguments]
            process = subprocess.Popen(command, env=environment, **{"text": True} | options)
        self._processes.append(process)
        return process

    def close(self):
        """Stop every process that `start` started."""
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _build_environment(self, env):
        inherited = {name: value for name, value in os.environ.items() if not _is_setting(name)}
        overrides = {name: str(value) for name, value in (env or {}).items()}
        return inherited | self.variables | overrides


def _is_setting(variable):
    return variable.startswith("PROBBOT_")
