"""A wrong password or an untrusted certificate is reported in one line, with no secret in it."""

from subprocess import PIPE, STDOUT
from typing import NamedTuple

import pytest
import trustme

from streams.local.ports import reserve_free_port
from tests.processes import fetch_page, wait_until
from tests.venues.harness import build_feed_environment

WRONG_PASSWORD = "wrong-s3cret"
# The Kafka client retries a rejected connection until this timeout expires.
SHORT_KAFKA_TIMEOUT = {"PROBBOT_KAFKA__CONNECT_TIMEOUT": "3"}
COMMANDS = {
    "kafka": [
        "replay trades.csv resolutions.csv",
        "worker --until-idle",
        "signals --until-idle",
        "dead-letters",
        "alerts",
        "feed kalshi",
    ],
    "redis": ["worker --until-idle", "status", "explain rain", "alerts", "feed kalshi"],
}


class Misconfiguration(NamedTuple):
    server: str
    variables: dict
    expected_message: str


@pytest.fixture(params=["kafka-password", "kafka-ca_file", "redis-password", "redis-ca_file"])
def misconfiguration(request, tmp_path):
    server, setting = request.param.split("-")
    if setting == "password":
        value, expected_message = WRONG_PASSWORD, "refused the login"
    else:
        value, expected_message = tmp_path / "other-ca.pem", "certificate"
        trustme.CA().cert_pem.write_to_path(value)
    variables = {f"PROBBOT_{server}__{setting}".upper(): value}
    if server == "kafka":
        variables |= SHORT_KAFKA_TIMEOUT
    return Misconfiguration(server, variables, expected_message)


def test_each_command_fails_with_one_line_that_names_the_cause(cli, misconfiguration, fake_venue):
    server, variables, expected_message = misconfiguration
    (cli.directory / "trades.csv").write_text("market,ts,price\nrain,2024-01-01T00:00:00Z,0.5\n")
    (cli.directory / "resolutions.csv").write_text(
        "market,ts,result\nrain,2024-01-02T00:00:00Z,yes\n"
    )
    env = variables | build_feed_environment(fake_venue)
    # Without a destination, `alerts` prints an extra line. It fails before it sends anything.
    env["PROBBOT_ALERTS__URLS"] = f"json://{fake_venue.server.address}"

    # The commands run concurrently, since they mostly wait for the Kafka timeout.
    processes = {
        command: cli.start(*command.split(), env=env, stdout=PIPE, stderr=PIPE)
        for command in COMMANDS[server]
    }
    for command, process in processes.items():
        stdout, stderr = process.communicate(timeout=120)
        context = f"{command} exited with {process.returncode}: {stdout}{stderr}"
        assert process.returncode != 0, context
        assert len(stderr.splitlines()) == 1, context
        assert expected_message in stderr, context
        assert server in stderr.lower(), context
        assert "s3cret" not in stdout + stderr, context


def test_the_dashboard_keeps_serving_and_shows_the_cause(cli, misconfiguration):
    server, variables, expected_message = misconfiguration
    port = reserve_free_port()
    dashboard = cli.start("dashboard", "--port", port, env=variables, stdout=PIPE, stderr=STDOUT)
    path = {"kafka": "/api/signals", "redis": "/api/status"}[server]
    wait_until(
        lambda: expected_message in fetch_page(port, path)[1] or dashboard.poll() is not None,
        timeout=60,
    )
    pages = fetch_page(port, "/api/signals")[1] + fetch_page(port, "/api/status")[1]
    dashboard.terminate()
    output = dashboard.communicate()[0]
    assert expected_message in pages, output
    assert "s3cret" not in pages + output
    assert "Traceback" not in output


def test_status_reports_a_wrong_kafka_password(cli):
    env = SHORT_KAFKA_TIMEOUT | {"PROBBOT_KAFKA__PASSWORD": WRONG_PASSWORD}
    result = cli.run("status", env=env)
    output = result.stdout + result.stderr
    assert "refused the login" in output
    assert "s3cret" not in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("command", "variable"),
    [("signals", "PROBBOT_KAFKA__SERVERS"), ("status", "PROBBOT_REDIS__URL")],
)
def test_a_certificate_for_another_host_name_is_not_trusted(cli, command, variable):
    address = cli.variables[variable].replace("127.0.0.1", "localhost")
    result = cli.run(command, env=SHORT_KAFKA_TIMEOUT | {variable: address}, timeout=120)
    assert result.returncode == 1
    assert "certificate" in result.stderr
