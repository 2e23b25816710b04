"""Connection settings for Kafka and Redis."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from probbot.settings.durations import Duration
from probbot.settings.section import Section

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class TopicNames(Section):
    """Overrides of the default topic names, probbot.NAMESPACE.KIND."""

    trades: TopicName | None = None
    """The topic of trades."""
    resolutions: TopicName | None = None
    """The topic of resolutions."""
    signals: TopicName | None = None
    """The topic of signals."""
    dead_letters: TopicName | None = None
    """The topic of rejected input records."""


class KafkaSettings(Section):
    """Connection settings for Kafka."""

    servers: str = "127.0.0.1:9092"
    """Bootstrap servers, separated by commas."""
    partitions: int = Field(4, ge=1, le=1024)
    """The partition count of an input topic that probbot creates."""
    connect_timeout: Duration = Field(4, gt=0)
    """How long a command waits for Kafka when it starts."""
    send_timeout: Duration = Field(120, ge=1)
    """How long a feed or replay waits for an unresponsive Kafka."""
    tls: bool = False
    """Connect with TLS."""
    ca_file: Path | None = None
    """The certificate authority to trust, instead of the system's."""
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """The SASL mechanism."""
    username: str | None = None
    """The SASL user."""
    password: SecretStr | None = None
    """The SASL password."""
    topics: TopicNames = TopicNames()

    @field_validator("servers")
    @classmethod
    def _normalize_servers(cls, servers: str) -> str:
        addresses = [address.strip() for address in servers.split(",")]
        for address in addresses:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?", address)
            if not match or int(match[1] or 0) > 65535:
                raise ValueError('write HOST:PORT, like "127.0.0.1:9092", separated by commas')
        return ",".join(addresses)

    @model_validator(mode="after")
    def _validate_security(self) -> Self:
        login_settings = (self.sasl, self.username, self.password)
        if any(login_settings) and not all(login_settings):
            raise ValueError("a login needs all of sasl, username and password")
        if self.ca_file and not self.tls:
            raise ValueError("ca_file has no effect without tls = true")
        return self


class RedisSettings(Section):
    """Connection settings for Redis."""

    url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    """redis://, or rediss:// for TLS."""
    password: SecretStr | None = None
    """The password, if it is not in the URL."""
    ca_file: Path | None = None
    """The certificate authority to trust, instead of the system's."""
    timeout: Duration = Field(10, gt=0)
    """How long a command waits for a reply from Redis."""

    @model_validator(mode="after")
    def _validate_url(self) -> Self:
        try:
            url = urlsplit(self.url.get_secret_value())
            # An unescaped / ? or # in a password ends the authority, so the @ falls after it.
            is_valid = url.port != 0 and "@" not in url.path + url.query + url.fragment
        except ValueError:
            is_valid = False
        if not is_valid or url.scheme not in ("redis", "rediss", "unix"):
            raise ValueError(
                'write url like "redis://HOST:6379/0", and put the password in redis.password'
            )
        if self.ca_file and url.scheme != "rediss":
            raise ValueError("ca_file has no effect unless url starts with rediss://")
        return self
