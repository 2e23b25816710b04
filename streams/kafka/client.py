"""Kafka client options, error translation and topic creation."""

import asyncio
import ssl
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors

from probbot.errors import InvalidInput, ProbbotError
from probbot.events.kinds import list_input_topics
from streams.config import Config
from streams.config.connections import KafkaSettings

_OUTPUT_TOPICS = ("signals", "dead-letters")
_CONNECTION_ERRORS = (
    errors.KafkaTimeoutError,
    errors.KafkaConnectionError,
    errors.NodeNotReadyError,
)
_AUTHENTICATION_ERROR_PREFIXES = ("SaslAuthenticationFailed", "UnsupportedSaslMechanism")
"""The class names start alike in kafka-python and aiokafka."""


class Topic(NamedTuple):
    """A topic's metadata. Workers store these fields in Redis, by name."""

    name: str
    partitions: int
    id: str
    """Changes when the topic is deleted and created again."""


def build_aiokafka_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return the keyword arguments for any aiokafka client."""
    protocol = "SSL" if settings.tls else "PLAINTEXT"
    options = {
        "bootstrap_servers": settings.servers.split(","),
        "client_id": "probbot",
        "security_protocol": f"SASL_{protocol}" if settings.sasl else protocol,
        "ssl_context": _create_ssl_context(settings) if settings.tls else None,
    }
    if settings.sasl and settings.password:
        options["sasl_mechanism"] = settings.sasl
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = settings.password.get_secret_value()
    return options


def build_client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return the keyword arguments for any kafka-python client."""
    return build_aiokafka_options(settings) | {
        "bootstrap_timeout_ms": round(settings.connect_timeout * 1000),
        "reconnect_backoff_max_ms": 1000,
    }


@contextmanager
def translate_errors(settings: KafkaSettings) -> Iterator[None]:
    """Convert a kafka-python error into a one-line `ProbbotError` that names the remedy."""
    try:
        yield
    except errors.KafkaError as error:
        causes: list[BaseException | None] = [error]
        if isinstance(error, _CONNECTION_ERRORS) and (settings.tls or settings.sasl):
            causes += _diagnose_connection(settings)
        raise ProbbotError(_describe_error(settings, error, causes)) from None


def ensure_topics(config: Config, topics: Collection[str] | None = None) -> dict[str, Topic]:
    """Create those of `topics` that do not exist, and return the metadata of all of them.

    `topics` and the keys of the result are short names such as "trades", which `config` maps to
    Kafka's topic names. The default is every input and output topic.
    """
    all_topics = (*list_input_topics(), *_OUTPUT_TOPICS)
    if len(set(map(config.get_topic_name, all_topics))) < len(all_topics):
        raise InvalidInput("kafka.topics: the topic names must be distinct")
    short_names = {
        config.get_topic_name(topic): topic for topic in (all_topics if topics is None else topics)
    }
    with (
        translate_errors(config.kafka),
        KafkaAdminClient(**build_client_options(config.kafka)) as admin,
    ):
        for metadata in admin.describe_topics(list(short_names)):
            name, error_type = metadata["name"], errors.for_code(metadata["error_code"])
            if error_type is errors.UnknownTopicOrPartitionError:
                _create_topic(admin, name, _build_topic_options(short_names[name], config.kafka))
            elif error_type is not errors.NoError and not error_type.retriable:
                raise error_type
        admin.wait_for_topics(list(short_names), timeout_ms=30_000)
        return {
            short_names[metadata["name"]]: Topic(
                metadata["name"], len(metadata["partitions"]), str(metadata.get("topic_id"))
            )
            for metadata in admin.describe_topics(list(short_names))
        }


def _create_ssl_context(settings: KafkaSettings) -> ssl.SSLContext:
    """Return a context that verifies the broker's certificate and host name."""
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InvalidInput(f"kafka.ca_file: cannot use {settings.ca_file}: {error}") from None


def _diagnose_connection(settings: KafkaSettings) -> list[BaseException | None]:
    """Return the connection error of each bootstrap server, or None where there is none.

    kafka-python does not report the cause. It retries until its timeout, and discards a response
    that arrives together with the end of the connection, which is how a broker rejects a login.
    """
    # Imported here because most commands never load aiokafka.
    from streams.kafka.overrides.connection import probe_servers

    timeout_ms = settings.connect_timeout * 1000
    probe = probe_servers(**build_aiokafka_options(settings), request_timeout_ms=timeout_ms)
    # The caller's thread may already be running an event loop.
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, probe).result()


def _describe_error(
    settings: KafkaSettings, error: Exception, causes: list[BaseException | None]
) -> str:
    broker = f"Kafka at {settings.servers}"
    if any(type(cause).__name__.startswith(_AUTHENTICATION_ERROR_PREFIXES) for cause in causes):
        return f"{broker} refused the login: check kafka.sasl, kafka.username and kafka.password"
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return f"the certificate of {broker} is not trusted for that name: check kafka.ca_file"
    if isinstance(error, errors.AuthorizationError):
        return f"{broker} denied access ({type(error).__name__}): check this user's ACLs"
    if isinstance(error, _CONNECTION_ERRORS):
        return (
            f"cannot reach {broker}: start it with `probbot up`, "
            "or check kafka.servers and the TLS and SASL settings"
        )
    return f"{broker} returned {type(error).__name__}: see its log"


def _build_topic_options(topic: str, settings: KafkaSettings) -> dict[str, Any]:
    if topic in _OUTPUT_TOPICS:
        # A single partition keeps a signal ahead of its withdrawal.
        return {"num_partitions": 1, "configs": {"cleanup.policy": "delete"}}
    # State is rebuilt from the input topics, so their retention is unlimited.
    configs = {"retention.ms": "-1", "retention.bytes": "-1", "cleanup.policy": "delete"}
    return {"num_partitions": settings.partitions, "configs": configs}


def _create_topic(admin: KafkaAdminClient, name: str, options: dict[str, Any]) -> None:
    (response,) = admin.create_topics({name: options}, raise_errors=False)["topics"]
    error_type = errors.for_code(response["error_code"])
    # The topic already exists if another process created it concurrently.
    if error_type not in (errors.NoError, errors.TopicAlreadyExistsError):
        reason = response.get("error_message") or error_type.__name__
        raise ProbbotError(f"Kafka did not create {name} ({reason}): create it, or rename it")
