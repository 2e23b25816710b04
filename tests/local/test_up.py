import os
import re
import signal
import socket
import subprocess
from contextlib import closing

import pytest
import redis
from kafka import KafkaAdminClient

from streams.local.ports import reserve_free_port
from tests.processes import fetch_page, filter_running, list_descendants, wait_until


class UpCommand:
    """`probbot up` with its own ports and data directory."""

    def __init__(self, cli):
        self.cli = cli
        self.ports = {name: reserve_free_port() for name in ("kafka", "redis", "dashboard")}
        self.log = cli.directory / "up.log"
        self.redis = redis.Redis("127.0.0.1", self.ports["redis"])

    def build_arguments(self):
        port_options = (f"--{name}-port={port}" for name, port in self.ports.items())
        return ["up", "--data-dir=data", *port_options]

    def start(self, *options):
        """Wait until the stack is ready, and return the pids of its processes."""
        with self.log.open("w") as log:
            self.process = self.cli.start(
                *self.build_arguments(), *options, stdout=log, stderr=subprocess.STDOUT
            )
        wait_until(lambda: self.search_log("Ready") or self.process.poll() is not None, timeout=500)
        assert self.process.poll() is None, self.log.read_text()
        return list_descendants(self.process.pid)

    def search_log(self, pattern):
        return re.search(pattern, self.log.read_text())

    def list_topics(self):
        servers = f"127.0.0.1:{self.ports['kafka']}"
        with closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
            return {topic for topic in admin.list_topics() if topic.startswith("probbot.")}

    def is_dashboard_serving(self):
        return fetch_page(self.ports["dashboard"])[0] == 200


@pytest.fixture
def up(bare_cli):
    return UpCommand(bare_cli)


def test_up_runs_everything_reports_a_dead_worker_and_stops_on_sigint(up):
    pids = up.start("--workers=2")
    kinds = ("trades", "resolutions", "signals", "dead-letters")
    assert up.list_topics() == {f"probbot.live.{kind}" for kind in kinds}
    wait_until(up.is_dashboard_serving)
    wait_until(lambda: up.redis.keys("probbot:live:*"))

    os.kill(int(up.search_log(r"worker 2 \(pid (\d+)\)")[1]), signal.SIGKILL)
    wait_until(lambda: up.search_log("worker 2 was killed by signal 9"))
    assert up.is_dashboard_serving()

    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(120) == 0
    assert not filter_running(pids)
    assert not up.search_log("Traceback|warning: worker 1|warning: the dashboard"), (
        up.log.read_text()
    )


def test_sigkill_leaves_no_process_and_the_data_survives(up):
    pids = up.start("--no-dashboard", "--namespace=first")
    up.redis.set("key", "kept")
    up.process.kill()
    wait_until(lambda: not filter_running(pids))

    pids = up.start("--no-dashboard", "--workers=0")
    assert up.redis.get("key") == b"kept"
    assert "probbot.first.trades" in up.list_topics()

    second_result = up.cli.run(*UpCommand(up.cli).build_arguments(), "--no-dashboard")
    assert second_result.returncode == 1
    assert "another `probbot up` is using it" in second_result.stderr

    up.process.terminate()
    assert up.process.wait(120) == 0
    assert not filter_running(pids)


def test_a_server_exit_stops_the_stack_with_an_error(up):
    pids = up.start("--no-dashboard", "--workers=0")
    os.kill(up.redis.info()["process_id"], signal.SIGKILL)
    assert up.process.wait(120) == 1
    assert up.search_log(r"error: Redis was killed by signal 9; see .*server\.log")
    assert not filter_running(pids)


@pytest.mark.parametrize("name", ["kafka", "redis", "dashboard"])
def test_a_port_in_use_is_reported_in_one_line_before_anything_starts(up, name):
    with socket.create_server(("127.0.0.1", up.ports[name])):
        result = up.cli.run(*up.build_arguments())
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert f"{up.ports[name]}, is in use" in line
    assert f"--{name}-port" in line
    assert not (up.cli.directory / "data").exists()
