"""Redis clients, and the translation of their errors to `ProbbotError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from probbot.errors import InvalidInput, ProbbotError
from streams.config.connections import RedisSettings

_CONNECT_TIMEOUT_SECONDS = 3


def connect(settings: RedisSettings) -> redis.Redis:
    """Return a client after a successful PING. Its replies are bytes."""
    with translate_errors(settings):
        client = redis.Redis.from_url(**_build_client_options(settings))
        client.ping()
    return client


def connect_without_retry(settings: RedisSettings) -> redis.Redis:
    """Return a single-connection client that never retries, so a Redis restart raises an error."""
    return redis.Redis.from_url(
        **_build_client_options(settings),
        retry=Retry(NoBackoff(), retries=0),
        single_connection_client=True,
    )


async def connect_async(settings: RedisSettings) -> redis.asyncio.Redis:
    """Like `connect`, for asyncio."""
    with translate_errors(settings):
        client = redis.asyncio.Redis.from_url(**_build_client_options(settings))
        await client.ping()
    return client


@contextmanager
def translate_errors(settings: RedisSettings) -> Iterator[None]:
    """Convert redis-py errors to a one-line `ProbbotError` with a remedy and no password."""
    url = urlsplit(settings.url.get_secret_value())
    server = f"Redis at {url.netloc.rpartition('@')[2] or url.path}"
    try:
        yield
    except redis.AuthenticationError:
        raise ProbbotError(f"{server} refused the login: check redis.password") from None
    except redis.BusyLoadingError:
        raise ProbbotError(f"{server} is still loading its data: try again shortly") from None
    except (redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            message = (
                f"the certificate of {server} is not trusted for that name: check redis.ca_file"
            )
        else:
            message = f"cannot reach {server}: start it with `probbot up`, or check redis.url"
        raise ProbbotError(message) from None
    except redis.ResponseError as error:
        raise ProbbotError(f"{server} refused a command: {error}") from None


def _build_client_options(settings: RedisSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "url": settings.url.get_secret_value(),
        "socket_connect_timeout": _CONNECT_TIMEOUT_SECONDS,
        "socket_timeout": settings.timeout,
    }
    if settings.password:
        options["password"] = settings.password.get_secret_value()
    if settings.ca_file:
        if not settings.ca_file.is_file():
            raise InvalidInput(f"redis.ca_file: there is no file {settings.ca_file}")
        options["ssl_ca_certs"] = str(settings.ca_file)
    return options
