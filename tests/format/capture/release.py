"""The `probbot` command of a released checkout."""

import os
import subprocess
import uuid
from contextlib import ExitStack, closing

from tests.format.namespace import Namespace


class Release(ExitStack):
    """Runs commands of `checkout` in `directory`. On exit it kills the processes it started."""

    def __init__(self, checkout, directory):
        super().__init__()
        self.checkout = checkout
        self.directory = directory

    def create_namespace(self):
        name = f"capture-{uuid.uuid4().hex[:8]}"
        namespace = Namespace(name, os.environ["TEST_KAFKA"], os.environ["TEST_REDIS"])
        return self.enter_context(closing(namespace))

    def start(self, *arguments, env=None, **options):
        variables = {name: str(value) for name, value in (env or {}).items()}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PROBBOT_")}
        process = subprocess.Popen(
            [self.checkout / ".venv/bin/python", "-m", "streams", *map(str, arguments)],
            env=inherited | variables | {"PYTHONPATH": str(self.checkout)},
            cwd=self.directory,
            text=True,
            **options,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def run(self, *arguments, env=None):
        """Run a command that must succeed, and return its standard output."""
        process = self.start(*arguments, env=env, stdout=subprocess.PIPE)
        output, _ = process.communicate()
        assert process.returncode == 0, f"{arguments} exited with {process.returncode}"
        return output
