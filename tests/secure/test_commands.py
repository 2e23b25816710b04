"""Every command that uses Kafka or Redis works through TLS and a login."""

import json
from contextlib import closing
from subprocess import PIPE, STDOUT
from urllib.parse import quote

import pytest
from kafka import KafkaConsumer, KafkaProducer

from streams.local.ports import reserve_free_port
from tests.processes import fetch_page, wait_until
from tests.secure.servers import KAFKA_PASSWORD, MECHANISMS, REDIS_PASSWORD, USER
from tests.venues.harness import build_feed_environment

BETA_BINOMIAL_SETTINGS = """
[model]
anchor = "none"
features = []
"""


def run_checked(cli, *arguments):
    """Return the stdout of a command that must succeed and print no password.

    A subprocess is used so that the check also covers what libraries log to stderr.
    """
    result = cli.run(*arguments)
    assert result.returncode == 0, result.stderr
    assert "s3cret" not in result.stdout + result.stderr
    return result.stdout


def build_client_options(cli):
    return {
        "bootstrap_servers": cli.variables["PROBBOT_KAFKA__SERVERS"],
        "security_protocol": "SASL_SSL",
        "ssl_cafile": cli.variables["PROBBOT_KAFKA__CA_FILE"],
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": USER,
        "sasl_plain_password": KAFKA_PASSWORD,
    }


def get_topic(cli, kind):
    return f"probbot.{cli.variables['PROBBOT_NAMESPACE']}.{kind}"


def replay_one_signal(cli):
    """Half of 40 markets win, and then "rain" trades at 2 cents."""
    trades = [f"m{n},2024-01-01T00:00:00Z,0.5" for n in range(40)]
    trades += ["rain,2024-01-05T00:00:00Z,0.02"]
    resolutions = [f"m{n},2024-01-02T00:00:00Z,{'yes' if n % 2 else 'no'}" for n in range(40)]
    (cli.directory / "trades.csv").write_text("\n".join(["market,ts,price", *trades]))
    (cli.directory / "resolutions.csv").write_text("\n".join(["market,ts,result", *resolutions]))
    (cli.directory / "probbot.toml").write_text(BETA_BINOMIAL_SETTINGS)
    namespace = cli.variables["PROBBOT_NAMESPACE"]
    run_checked(cli, "replay", "trades.csv", "resolutions.csv", "--namespace", namespace)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_replay_becomes_a_signal(cli, mechanism):
    cli.variables["PROBBOT_KAFKA__SASL"] = mechanism
    replay_one_signal(cli)
    run_checked(cli, "worker", "--until-idle")
    (line,) = run_checked(cli, "signals", "--until-idle", "--json").splitlines()
    assert json.loads(line)["market"] == "rain"


def test_the_read_only_commands_show_the_output_of_a_worker(cli):
    replay_one_signal(cli)
    with closing(KafkaProducer(**build_client_options(cli))) as producer:
        producer.send(get_topic(cli, "trades"), b"not an event").get(60)
    run_checked(cli, "worker", "--until-idle")

    assert json.loads(run_checked(cli, "dead-letters", "--json"))["topic"] == get_topic(
        cli, "trades"
    )
    assert "rain" in run_checked(cli, "explain", "rain")
    assert json.loads(run_checked(cli, "status", "--json"))["watermark"]

    port = reserve_free_port()
    cli.start("dashboard", "--port", port)
    wait_until(lambda: '"rain"' in fetch_page(port, "/api/signals")[1])
    status, buckets = fetch_page(port, "/api/buckets")
    assert status == 200
    assert '"all"' in buckets


def test_alerts_follow_the_signals(cli, tmp_path):
    log = tmp_path / "alerts.log"
    no_filters = {
        "PROBBOT_ALERTS__ONLY_TRADEABLE": "false",
        "PROBBOT_ALERTS__MAX_AGE": "5000d",
        "PROBBOT_ALERTS__FORGET_AFTER": "5000d",
    }
    with log.open("w") as output:
        alerts = cli.start("alerts", env=no_filters, stdout=output, stderr=STDOUT)
    wait_until(lambda: "Sending" in log.read_text() or alerts.poll() is not None)
    replay_one_signal(cli)
    run_checked(cli, "worker", "--until-idle")
    wait_until(lambda: "rain" in log.read_text() or alerts.poll() is not None)
    assert alerts.poll() is None, log.read_text()
    assert "s3cret" not in log.read_text()


def test_a_feed_delivers_trades(cli, fake_venue):
    market = fake_venue.add_market()
    feed = cli.start(
        "feed", "kalshi", env=build_feed_environment(fake_venue), stdout=PIPE, stderr=STDOUT
    )
    consumer = KafkaConsumer(
        get_topic(cli, "trades"),
        **build_client_options(cli),
        auto_offset_reset="earliest",
        allow_auto_create_topics=False,
        metadata_max_age_ms=500,
    )

    def is_trade_delivered():
        assert feed.poll() is None, feed.stdout.read()
        fake_venue.add_trade(market)
        records = [record for batch in consumer.poll(200).values() for record in batch]
        return any(market.encode() in record.value + (record.key or b"") for record in records)

    with closing(consumer):
        wait_until(is_trade_delivered)
    feed.terminate()
    assert "s3cret" not in feed.communicate()[0]


def test_the_redis_password_may_be_in_the_url(cli):
    del cli.variables["PROBBOT_REDIS__PASSWORD"]
    url = cli.variables["PROBBOT_REDIS__URL"]
    cli.variables["PROBBOT_REDIS__URL"] = url.replace("//", f"//:{quote(REDIS_PASSWORD, safe='')}@")
    replay_one_signal(cli)
    run_checked(cli, "worker", "--until-idle")
    run_checked(cli, "status")
