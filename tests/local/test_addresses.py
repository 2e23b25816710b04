import pytest

from probbot.errors import InvalidInput
from streams.config import Config
from streams.local.addresses import Addresses


def test_the_defaults_need_no_variables():
    assert Addresses.from_config(Config(), None, None) == Addresses(9092, 6379, {})


def test_local_ports_in_the_settings_are_used():
    config = Config(kafka={"servers": "localhost:19092"}, redis={"url": "redis://localhost:7000/3"})
    assert Addresses.from_config(config, None, None) == Addresses(19092, 7000, {})


def test_workers_are_pointed_at_the_local_servers_and_never_at_remote_ones():
    config = Config(kafka={"servers": "kafka.example:9094"}, redis={"url": "redis://db.example/3"})
    assert Addresses.from_config(config, None, 7000).variables == {
        "PROBBOT_KAFKA__SERVERS": "127.0.0.1:9092",
        "PROBBOT_REDIS__URL": "redis://127.0.0.1:7000/3",
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"kafka": {"tls": True}},
        {"redis": {"url": "rediss://127.0.0.1:6379"}},
        {"redis": {"url": "redis://:hunter2@127.0.0.1:6379"}},
    ],
)
def test_settings_for_secured_servers_are_rejected(settings):
    with pytest.raises(InvalidInput, match="plain local servers") as error:
        Addresses.from_config(Config(**settings), None, None)
    assert "hunter2" not in str(error.value)
