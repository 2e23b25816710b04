import subprocess
import sys

from streams.local.process import Process
from tests.processes import filter_running, list_descendants, wait_until


def test_all_descendants_exit_when_the_parent_is_killed():
    script = (
        "from streams.local.process import Process\n"
        "child = Process('shell', ['sh', '-c', 'sleep 600 & echo started; wait'])\n"
        "child.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        descendants = list_descendants(parent.pid)
        parent.kill()
    assert len(descendants) == 3
    wait_until(lambda: not filter_running(descendants))


def test_a_child_that_ignores_sigterm_is_killed(tmp_path):
    log = tmp_path / "log"
    child = Process("shell", ["sh", "-c", "trap '' TERM; echo started; sleep 600"], log=log)
    wait_until(log.read_text)
    child.stop(timeout=0.1)
    assert child.describe_exit() == "shell was killed by signal 9"


def test_stopping_a_child_that_has_exited_keeps_its_status():
    with Process("shell", ["sh", "-c", "exit 3"]) as child:
        child.wait()
    child.stop()
    assert child.describe_exit() == "shell exited with status 3"
