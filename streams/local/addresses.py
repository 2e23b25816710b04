"""The ports of the servers that `probbot up` runs."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from probbot.errors import InvalidInput
from streams.config import Config
from streams.local.ports import LOOPBACK

_DEFAULT_KAFKA_PORT = 9092
_DEFAULT_REDIS_PORT = 6379


@dataclass(frozen=True)
class Addresses:
    """The servers' ports, and the environment variables that point a command at them."""

    kafka_port: int
    redis_port: int
    variables: dict[str, str]
    """Empty if the settings already point at these ports."""

    @classmethod
    def from_config(cls, config: Config, kafka_port: int | None, redis_port: int | None) -> Self:
        """Take each port from its argument, else from a local address in `config`, else default."""
        redis_url = urlsplit(config.redis.url.get_secret_value())
        has_login = config.kafka.sasl or config.redis.password or redis_url.password
        if has_login or config.kafka.tls or redis_url.scheme != "redis":
            raise InvalidInput(
                "`probbot up` runs plain local servers, but the settings require TLS, a login or"
                " a Unix socket: remove those settings, or run `probbot worker` on your own servers"
            )
        configured_kafka_port = _parse_local_port(config.kafka.servers)
        configured_redis_port = _parse_local_port(redis_url.netloc)
        kafka_port = kafka_port or configured_kafka_port or _DEFAULT_KAFKA_PORT
        redis_port = redis_port or configured_redis_port or _DEFAULT_REDIS_PORT
        variables = {}
        if kafka_port != configured_kafka_port:
            variables["PROBBOT_KAFKA__SERVERS"] = f"{LOOPBACK}:{kafka_port}"
        if redis_port != configured_redis_port:
            variables["PROBBOT_REDIS__URL"] = f"redis://{LOOPBACK}:{redis_port}{redis_url.path}"
        return cls(kafka_port, redis_port, variables)


def _parse_local_port(address: str) -> int | None:
    """Return the port of a loopback HOST:PORT, or None for any other `address`."""
    host, _, port = address.partition(":")
    is_local = host in (LOOPBACK, "localhost") and port.isdecimal() and 0 < int(port) < 65536
    return int(port) if is_local else None
