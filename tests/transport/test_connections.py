import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from pydantic import ValidationError

from probbot.errors import ProbbotError
from streams.config import Config
from streams.config.connections import KafkaSettings, RedisSettings
from streams.kafka.client import build_client_options, ensure_topics
from streams.local.ports import reserve_free_port
from streams.redis import connect, connect_async


def test_concurrent_topic_creation_returns_the_same_metadata(config):
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(ensure_topics, [config] * 4))
    assert results == results[:1] * 4
    counts = {kind: topic.partitions for kind, topic in results[0].items()}
    assert counts == {"trades": 4, "resolutions": 4, "signals": 1, "dead-letters": 1}


def test_input_topics_have_unlimited_retention(config):
    ensure_topics(config, ["trades"])
    topic = config.get_topic_name("trades")
    with KafkaAdminClient(**build_client_options(config.kafka)) as admin:
        settings = admin.describe_configs([ConfigResource("TOPIC", topic)])["topic"][topic]
    assert settings["retention.ms"]["value"] == "-1"
    assert settings["retention.ms"]["config_source"] == "DYNAMIC_TOPIC_CONFIG"


def test_an_existing_topic_keeps_its_partitions(config):
    ensure_topics(config, ["trades"])
    other_config = Config(
        namespace=config.namespace, kafka={"servers": config.kafka.servers, "partitions": 2}
    )
    topics = ensure_topics(other_config, ["trades", "resolutions"])
    assert (topics["trades"].partitions, topics["resolutions"].partitions) == (4, 2)


def test_two_kinds_cannot_share_a_topic():
    with pytest.raises(ProbbotError, match="must be distinct"):
        ensure_topics(Config(kafka={"topics": {"trades": "x", "signals": "x"}}))


def test_an_unreachable_kafka_gives_a_one_line_error_with_the_remedy(bare_cli):
    env = {
        "PROBBOT_KAFKA__SERVERS": f"127.0.0.1:{reserve_free_port()}",
        "PROBBOT_KAFKA__CONNECT_TIMEOUT": 1,
    }
    result = bare_cli.run("signals", env=env)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "probbot up" in line


@pytest.mark.parametrize(
    "connect_to_redis", [connect, lambda settings: asyncio.run(connect_async(settings))]
)
def test_the_error_for_an_unreachable_redis_omits_the_password(connect_to_redis):
    port = reserve_free_port()
    with pytest.raises(ProbbotError, match=rf"Redis at 127.0.0.1:{port}.*probbot up") as raised:
        connect_to_redis(RedisSettings(url=f"redis://:hunter2@127.0.0.1:{port}/0"))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("section", "values"),
    [
        (KafkaSettings, {"servers": "kafka://me:hunter2@localhost:9092"}),
        (KafkaSettings, {"servers": "localhost:99999"}),
        (KafkaSettings, {"username": "me", "password": "hunter2"}),
        (KafkaSettings, {"ca_file": "ca.pem"}),
        (RedisSettings, {"url": "localhost:6379"}),
        (RedisSettings, {"url": "redis://:hunter2/x@localhost:6379"}),
        (RedisSettings, {"ca_file": "ca.pem"}),
    ],
)
def test_the_error_for_invalid_connection_settings_omits_the_password(section, values):
    with pytest.raises(ValidationError) as raised:
        section(**values)
    assert "hunter2" not in str(raised.value)
