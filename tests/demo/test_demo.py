import re
import signal
import subprocess

from tests.dashboard.harness import query_api, send_request
from tests.processes import wait_until


def test_demo_is_labelled_as_simulated_serves_new_signals_and_exits_on_sigint(bare_cli):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = bare_cli.start("demo", "--port", 0, "--seconds", 500, **pipes)
    first_line = process.stdout.readline()
    assert "SIMULATED" in first_line
    url = re.search(r"http://127\.0\.0\.1:\d+/", first_line)[0]
    assert "SIMULATED" in send_request(url, "/").text
    assert any(line.startswith("Learned from") for line in process.stdout)
    initial = query_api(url, "signals")
    assert initial["counts"]["tradeable"] > 0
    wait_until(lambda: query_api(url, "signals")["total"] > initial["total"])
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stderr) == (0, "")
    assert "chance of" in stdout


def test_demo_without_a_terminal_times_out_and_prints_a_summary(bare_cli, monkeypatch):
    monkeypatch.setattr("streams.cli.commands.demo._NON_INTERACTIVE_SECONDS", 0.1)
    result = bare_cli.invoke("demo", "--port", 0)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"Simulated: [\d,]+ trades, [\d,]+ signals", result.stdout)


def test_warm_up_starts_no_server(bare_cli):
    result = bare_cli.invoke("demo", "--warm-up")
    assert (result.returncode, result.stdout) == (0, "")
