"""Workers as processes, which can be made to kill themselves at a chosen point."""

import itertools
import multiprocessing
import os
import signal
import sys
from typing import NamedTuple

import orjson
import redis

from probbot.engine.shared_state import SharedState
from streams.cli.main import run
from streams.worker import migration
from streams.worker.partitions import LEADER_PARTITION
from streams.worker.store import Store
from tests.fork_server import PRELOADED_MODULES


class CrashPoint(NamedTuple):
    """The attribute to wrap, which of its calls count, and whether the call precedes the kill."""

    owner: object
    attribute: str
    matches: object
    completes_call: bool


def _crash_at_write(verb, key, *, completes_call, is_leader=None):
    def matches_write(store, writes, *_):
        has_role = is_leader in (None, LEADER_PARTITION in store.partitions)
        return has_role and any(write[0] == verb and key in write[1] for write in writes)

    return CrashPoint(Store, "execute_fenced", matches_write, completes_call)


def _has_several_deltas(_model, _boundary, _results, deltas):
    return len(deltas) > 1


def _is_migration_commit(pipeline):
    return any(arguments[0] == "RENAME" for arguments, _ in pipeline.command_stack)


CRASH_POINTS = {
    "before a checkpoint": _crash_at_write("HSET", "outbox", completes_call=False),
    "checkpointed but not sent": _crash_at_write("HSET", "outbox", completes_call=True),
    "sent but still in the outbox": _crash_at_write("HDEL", "outbox", completes_call=False),
    "learned but not checkpointed": CrashPoint(
        SharedState, "apply_round", _has_several_deltas, True
    ),
    "the leader has sent a delta": _crash_at_write(
        "HSET", "delta", completes_call=True, is_leader=True
    ),
    "a follower has sent a delta": _crash_at_write(
        "HSET", "delta", completes_call=True, is_leader=False
    ),
    "a follower has sent results": _crash_at_write("RPUSH", "results", completes_call=True),
    "the leader has consumed results": _crash_at_write("LTRIM", "results", completes_call=True),
    "while staging a migration": CrashPoint(migration, "encode_full_log", lambda _: True, True),
    "before a migration commits": CrashPoint(
        redis.client.Pipeline, "execute", _is_migration_commit, False
    ),
    "after a migration commits": CrashPoint(
        redis.client.Pipeline, "execute", _is_migration_commit, True
    ),
}


class WorkerProcess:
    """`probbot worker`, forked from a server that has done the imports and loaded the kernels."""

    def __init__(self, options, variables, log_path, crash=None):
        """`crash` names a crash point, and the visit to it, from 1, at which the worker dies."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED_MODULES)
        self._log_path = log_path
        log_path.touch()
        self._process = context.Process(
            target=_run_worker, args=(options, variables, log_path, crash), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def exit_code(self):
        """None while it runs; then the exit status, or minus the signal that ended it."""
        return self._process.exitcode

    @property
    def output(self):
        return self._log_path.read_text()

    def find_messages(self, substring):
        """Return the log messages that contain `substring`."""
        lines = [line for line in self.output.split("\n")[:-1] if line.startswith("{")]
        return [text for line in lines if substring in (text := orjson.loads(line)["message"])]

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait_for_exit(self):
        self._process.join(240)
        assert self.exit_code is not None, "the worker did not exit"
        return self.exit_code

    def stop(self):
        self._process.terminate()
        return self.wait_for_exit()

    def kill(self):
        self._process.kill()
        self.wait_for_exit()


def _run_worker(options, variables, log_path, crash):
    with log_path.open("ab") as log_file:
        for descriptor in (1, 2):
            os.dup2(log_file.fileno(), descriptor)
    for name in [name for name in os.environ if name.startswith("PROBBOT_")]:
        del os.environ[name]
    os.environ.update(variables)
    os.chdir(log_path.parent)
    if crash:
        _install_crash_point(CRASH_POINTS[crash[0]], fatal_visit=crash[1])
    sys.argv = ["probbot", "worker", *options]
    run()


def _install_crash_point(point, fatal_visit):
    original, visits = getattr(point.owner, point.attribute), itertools.count(1)

    def call_or_crash(*arguments):
        if point.matches(*arguments) and next(visits) == fatal_visit:
            if point.completes_call:
                original(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)

    setattr(point.owner, point.attribute, call_or_crash)
