"""Alert destinations. Their addresses contain secrets and must never be logged."""

import asyncio
import hashlib
import hmac
import logging
import time
from typing import Protocol

import aiohttp
import apprise
import orjson

from probbot.errors import InvalidInput, ProbbotError
from streams.alerts.messages import Message
from streams.config import Config

_WEBHOOK_TIMEOUT_SECONDS = 15
_REJECTION_STATUSES = (400, 413, 422)


class DeliveryError(ProbbotError):
    """The destination did not acknowledge a message. A retry may succeed."""


class MessageRejectedError(DeliveryError):
    """The destination refused a message permanently."""


class Destination(Protocol):
    """A recipient of messages."""

    label: str
    """Its name in logs, which contains no secret."""
    address: str
    """Its identity across restarts, from which the Redis key of its delivery log is derived."""
    is_rate_limited: bool
    """Whether `alerts.max_messages` applies, with the excess combined into digests."""

    def send(self, message: Message) -> None:
        """Deliver `message`, or raise `DeliveryError`."""


class AppriseDestination:
    """A notification service that Apprise supports."""

    is_rate_limited = True

    def __init__(self, url: str, setting_name: str) -> None:
        # Apprise's log records contain URLs and response bodies.
        logging.getLogger("apprise").propagate = False
        service = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(app_id="probbot"))
        if service is None:
            raise InvalidInput(f"{setting_name} is not a valid Apprise URL: see Apprise's manual")
        self._apprise = apprise.Apprise(service)
        self.label = f"{setting_name} ({service.service_name})"
        self.address = url

    def send(self, message: Message) -> None:
        """Send `message` as plain text, which Apprise escapes for the service's format."""
        if not self._apprise.notify(message.body, message.title, body_format="text"):
            raise DeliveryError("the service did not accept the message")


class WebhookDestination:
    """An HTTP endpoint that receives each alert as signed JSON."""

    label = "alerts.webhook"
    is_rate_limited = False

    def __init__(self, url: str, secret: str, namespace: str) -> None:
        self.address = url
        self._secret = secret.encode()
        self._namespace = namespace

    def send(self, message: Message) -> None:
        """POST `message`. Any 2xx status acknowledges it."""
        payload = message.build_payload(self._namespace)
        body, timestamp = orjson.dumps(payload), str(int(time.time()))
        signature = hmac.new(self._secret, timestamp.encode() + b"." + body, hashlib.sha256)
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": payload["id"],
            "Probbot-Timestamp": timestamp,
            "Probbot-Signature": f"sha256={signature.hexdigest()}",
        }
        try:
            status = asyncio.run(self._post_request(body, headers))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The exception's text can contain the URL.
            raise DeliveryError(type(error).__name__) from None
        if status in _REJECTION_STATUSES:
            raise MessageRejectedError(f"HTTP {status}")
        if not 200 <= status < 300:
            raise DeliveryError(f"HTTP {status}")

    async def _post_request(self, body: bytes, headers: dict[str, str]) -> int:
        async with aiohttp.request(
            "POST",
            self.address,
            data=body,
            headers=headers,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=_WEBHOOK_TIMEOUT_SECONDS),
        ) as response:
            return response.status


class StdoutDestination:
    """Standard output."""

    label = address = "standard output"

    def __init__(self, namespace: str, as_json: bool) -> None:
        self._namespace = namespace
        self._as_json = as_json
        self.is_rate_limited = not as_json

    def send(self, message: Message) -> None:
        """Print the text of `message`, or with `as_json` its webhook payload."""
        if self._as_json:
            print(orjson.dumps(message.build_payload(self._namespace)).decode(), flush=True)
        else:
            print(f"{message.title}\n{message.body}\n", flush=True)


def create_destinations(config: Config, as_json: bool = False) -> list[Destination]:
    """Return the distinct configured destinations, plus stdout if `as_json` or there are none."""
    settings = config.alerts
    destinations: list[Destination] = [
        AppriseDestination(url.get_secret_value(), f"alerts.urls[{index}]")
        for index, url in enumerate(settings.urls)
    ]
    if settings.webhook and settings.webhook_secret:
        url = settings.webhook.get_secret_value()
        secret = settings.webhook_secret.get_secret_value()
        destinations.append(WebhookDestination(url, secret, config.namespace))
    if as_json or not destinations:
        destinations.append(StdoutDestination(config.namespace, as_json))
    return list({destination.address: destination for destination in destinations}.values())
