import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from probbot.errors import ProbbotError
from streams.local.cache import fetch_once
from streams.local.programs import JAVA, MAVEN, REDIS


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_concurrent_callers_share_one_complete_download():
    download_calls = []

    def download_program(directory):
        download_calls.append(directory)
        time.sleep(0.2)
        (directory / "program").write_text("complete")

    def read_program(_):
        return (fetch_once("x", download_program) / "program").read_text()

    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(read_program, range(4)))
    assert contents == ["complete"] * 4
    assert len(download_calls) == 1


def test_an_interrupted_fetch_is_discarded_and_repeated():
    def interrupt_download(directory):
        (directory / "partial").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch_once("x", interrupt_download)
    directory = fetch_once("x", lambda directory: (directory / "complete").touch())
    assert (directory / "complete").exists()
    assert not (directory / "partial").exists()


def test_a_cache_that_cannot_be_written_names_the_variable(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(ProbbotError, match="XDG_CACHE_HOME"):
        fetch_once("x", print)


@pytest.mark.parametrize(
    ("program", "version_output", "status", "is_usable"),
    [
        (JAVA, "openjdk 17.0.15 2025-04-15", 0, True),
        (JAVA, "java 21 2023-09-19 LTS", 0, True),
        (JAVA, "openjdk 11.0.2 2019-01-15", 0, False),
        (JAVA, "", 1, False),
        (MAVEN, "\x1b[1mApache Maven 3.8.7\x1b[m", 0, True),
        (REDIS, "Redis server v=7.0.15 sha=00000000:0", 0, True),
        (REDIS, "Redis server v=6.0.16 sha=00000000:0", 0, False),
    ],
)
def test_a_program_on_the_path_is_used_only_if_it_runs_and_is_recent(
    tmp_path, monkeypatch, program, version_output, status, is_usable
):
    script = tmp_path / program.command
    script.write_text(f"#!/bin/sh\necho '{version_output}'\nexit {status}\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert program.find_on_path() == (script if is_usable else None)
