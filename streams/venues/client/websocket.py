"""Subscribing to a WebSocket and reading its JSON messages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import orjson


class SocketError(Exception):
    """The WebSocket failed or may have missed trades. The message follows "the WebSocket"."""


@asynccontextmanager
async def open_subscription(
    session: aiohttp.ClientSession,
    url: str,
    request: object,
    headers: dict[str, str] | None = None,
) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    """Connect to `url` and send `request`. Connection failures raise `SocketError`."""
    try:
        async with session.ws_connect(
            url, headers=headers, timeout=aiohttp.ClientWSTimeout(ws_close=1)
        ) as socket:
            await socket.send_json(request)
            yield socket
    except aiohttp.WSServerHandshakeError as error:
        raise SocketError(f"handshake failed with status {error.status}") from None
    except (aiohttp.ClientError, OSError) as error:
        raise SocketError(f"failed ({type(error).__name__})") from None


async def read_messages(socket: aiohttp.ClientWebSocketResponse) -> AsyncIterator[object]:
    """Yield the decoded JSON of each text frame. Raise `SocketError` when `socket` closes.

    Replies to application-level pings are skipped; aiohttp answers protocol-level pings.
    """
    async for frame in socket:
        if frame.type is not aiohttp.WSMsgType.TEXT or frame.data.strip().upper() in ("", "PONG"):
            continue
        try:
            yield orjson.loads(frame.data)
        except orjson.JSONDecodeError:
            raise SocketError("sent a frame that is not JSON") from None
    raise SocketError(f"closed with code {socket.close_code}")
