"""Polymarket's real-time data socket, its only stream of all trades."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from streams.venues.client.payload import parse_payload
from streams.venues.client.websocket import open_subscription, read_messages
from streams.venues.core.records import RawTrade
from streams.venues.polymarket.payloads import Frame, TakerTrade

_TOPIC = "activity"
_MESSAGE_TYPE = "orders_matched"
"""The type "trades" would add a row for each maker, and so count a fill twice."""
_PING_INTERVAL_SECONDS = 5


async def stream_trades(
    session: aiohttp.ClientSession, url: str, on_trade: Callable[[RawTrade], None]
) -> None:
    """Pass trades to `on_trade`. Raise `SocketError` when the connection fails."""
    request = {"action": "subscribe", "subscriptions": [{"topic": _TOPIC, "type": _MESSAGE_TYPE}]}
    async with open_subscription(session, url, request) as socket:
        ping_task = asyncio.create_task(_send_pings(socket))
        try:
            async for message in read_messages(socket):
                frame = parse_payload(Frame, message)
                if (frame.topic, frame.type) == (_TOPIC, _MESSAGE_TYPE):
                    trade = parse_payload(TakerTrade, frame.payload)
                    if not trade.is_combo():
                        on_trade(trade.to_raw_trade())
        finally:
            ping_task.cancel()


async def _send_pings(socket: aiohttp.ClientWebSocketResponse) -> None:
    # `read_messages` reports a broken connection.
    with suppress(aiohttp.ClientError, OSError):
        while True:
            await socket.send_str("PING")
            await asyncio.sleep(_PING_INTERVAL_SECONDS)
