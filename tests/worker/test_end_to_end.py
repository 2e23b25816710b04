"""Trades through real Kafka, the Faust worker and real Redis, to signals."""

import json

import confluent_kafka
import pytest
import redis
from kafka import KafkaProducer

from streams.kafka.client import ensure_topics
from streams.local.ports import reserve_free_port
from tests.engine.feeds import index_by_id, make_28_markets_with_8_wins, make_resolution, make_trade
from tests.processes import wait_until

TEXTBOOK = """
[model]
anchor = "none"
features = []
prior = [2, 8]
half_life = "{}"
[worker]
idle_after = "1s"
"""


def read_json_lines(cli, *command):
    process = cli.invoke(*command)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def run_worker(cli):
    process = cli.run("worker", "--until-idle")
    assert process.returncode == 0, process.stderr
    return read_json_lines(cli, "signals", "--until-idle", "--json")


def send_events(config, trades=(), resolutions=()):
    """As a user's own program would: no heartbeats, and the default partitioner."""
    ensure_topics(config)
    with KafkaProducer(bootstrap_servers=config.kafka.servers) as producer:
        for kind, events in (("trades", trades), ("resolutions", resolutions)):
            for event in events:
                key = event["market"].encode() if isinstance(event, dict) else b"poison"
                value = json.dumps(event).encode() if isinstance(event, dict) else event
                producer.send(config.get_topic_name(kind), value, key)


def read_root_posterior(config):
    with redis.Redis.from_url(config.redis.url.get_secret_value()) as client:
        return json.loads(client.hget(f"probbot:{config.namespace}:posteriors", "all"))


def test_the_textbook_example(cli, config):
    (cli.directory / "probbot.toml").write_text(TEXTBOOK.format("none"))
    trades, results = make_28_markets_with_8_wins()
    send_events(config, [*trades, make_trade("x", 3, 0.22)], results)
    assert run_worker(cli) == []
    assert (read_root_posterior(config)["alpha"], read_root_posterior(config)["beta"]) == (10, 28)

    send_events(config, [make_trade("x", 4, 0.10)])
    (signal,) = run_worker(cli)
    assert (signal["market"], signal["side"], round(signal["prob"], 4)) == ("x", "yes", 0.2632)
    (explained,) = read_json_lines(cli, "explain", "x", "--json")
    assert (explained["signal"], explained["levels"][0]["wins"]) == (signal, 8)
    assert "26.3% (13.8% to 41.2%)" in cli.invoke("explain", "x").stdout
    assert "no open or recent market 'y'" in cli.invoke("explain", "y").stderr


def test_28_trials_count_as_14_when_a_result_lands_a_half_life_later(cli, config):
    (cli.directory / "probbot.toml").write_text(TEXTBOOK.format("10d"))
    trades, results = make_28_markets_with_8_wins()
    send_events(
        config, [*trades, make_trade("x", 1)], [*results, make_resolution("x", 1.5 + 240, "no")]
    )
    run_worker(cli)
    assert read_root_posterior(config)["n"] == pytest.approx(14 + 1)


def test_invalid_records_become_dead_letters_and_the_rest_are_processed(cli, config):
    (cli.directory / "probbot.toml").write_text(TEXTBOOK.format("none"))
    trades, results = make_28_markets_with_8_wins()
    bad = [b"{broken", None, make_trade("m1", 0.5, 30), make_trade("m2", 0) | {"ts": "2099-01-01"}]
    send_events(
        config,
        [*trades[:9], *bad, *trades[9:], make_trade("x", 3, 0.1)],
        [make_resolution("m1", 1, "?"), *results],
    )
    (signal,) = run_worker(cli)
    assert signal["n"] == 28
    kinds = ["empty", "json", "price", "result", "ts"]
    assert (
        sorted(letter["kind"] for letter in read_json_lines(cli, "dead-letters", "--json")) == kinds
    )
    assert read_json_lines(cli, "status", "--json")[0]["dead_letters"] == dict.fromkeys(kinds, 1)


@pytest.mark.parametrize(
    ("variable", "name"), [("KAFKA__SERVERS", "Kafka"), ("REDIS__URL", "Redis")]
)
def test_a_server_that_is_down_is_one_line(cli, variable, name):
    address = f"{'redis://' * (name == 'Redis')}127.0.0.1:{reserve_free_port()}"
    process = cli.run("worker", env={f"PROBBOT_{variable}": address})
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert f"cannot reach {name}" in line
    assert "probbot up" in line


@pytest.mark.parametrize("wire", ["frames", "json"])
def test_kalshi_weather_gives_the_signals_of_a_backtest(cli, config, real_data_directory, wire):
    """With frames the worker starts first, with JSON after the replay. Both restart it."""
    files = [
        real_data_directory / "data/kalshi-weather" / f"{kind}.parquet"
        for kind in ("trades", "resolutions")
    ]
    assert cli.invoke("backtest", *files, "--out", "out").returncode == 0
    expected = [json.loads(line) for line in (cli.directory / "out/signals.jsonl").open()]
    replay = "replay", *files, "--namespace", config.namespace, "--format", wire
    if wire == "json":
        assert cli.invoke(*replay).returncode == 0
    first = cli.start("worker", env={"PROBBOT_WORKER__SAVE_EVERY": "0.05s"})
    if wire == "frames":
        assert cli.invoke(*replay).returncode == 0
    with redis.Redis.from_url(config.redis.url.get_secret_value()) as client:

        def count_priced():
            progress = client.hvals(f"probbot:{config.namespace}:progress")
            return sum(json.loads(text)["counts"].get("trades", 0) for text in progress)

        wait_until(lambda: count_priced() > 20_000)
        first.terminate()
        assert first.wait(60) == 0
        signals = run_worker(cli)
        assert count_priced() == 852_141
    assert len(expected) > 1000
    assert index_by_id(signals) == index_by_id(expected)


def test_every_compression_of_another_client_is_read(cli, config):
    ensure_topics(config)
    codecs = "none", "gzip", "snappy", "lz4", "zstd"
    for codec in codecs:
        options = {"bootstrap.servers": config.kafka.servers, "compression.type": codec}
        producer = confluent_kafka.Producer(options | {"linger.ms": 200})
        for index in range(200):
            producer.produce(
                config.get_topic_name("trades"), json.dumps(make_trade(f"{codec}{index}", 1)), "key"
            )
        producer.flush()
    run_worker(cli)
    assert read_json_lines(cli, "status", "--json")[0]["counts"]["trades"] == 200 * len(codecs)
