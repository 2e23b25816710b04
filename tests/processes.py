"""Polling and inspection of the processes that a test has started."""

import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection


def wait_until(condition, timeout=120):
    """Poll `condition` for at most `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return value


def fetch_page(port, path="/"):
    """Return the HTTP status and body from a loopback port, or (None, "") if the request fails."""
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    return None, ""


def _read_parent_pids():
    """Map the pid of each process, except zombies, to the pid of its parent."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = (line.split() for line in listing.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def list_descendants(pid):
    parent_pids, tree = _read_parent_pids(), {pid}
    while children := {child for child, parent in parent_pids.items() if parent in tree} - tree:
        tree |= children
    return tree - {pid}


def filter_running(pids):
    return set(pids) & _read_parent_pids().keys()
