"""Kalshi's WebSocket: the trades and the best bid and ask of all markets."""

from collections.abc import Callable

import aiohttp
from yarl import URL

from streams.venues.client.payload import parse_payload
from streams.venues.client.websocket import SocketError, open_subscription, read_messages
from streams.venues.core.records import Quote, RawTrade
from streams.venues.kalshi.payloads import ErrorMessage, Frame, SocketTrade, TickerMessage
from streams.venues.kalshi.signing import ApiKey


async def stream_records(
    session: aiohttp.ClientSession,
    url: str,
    key: ApiKey,
    on_record: Callable[[RawTrade | Quote], None],
) -> None:
    """Pass trades and quotes to `on_record`.

    Raise `SocketError` on a connection failure, an error frame or a gap in the sequence numbers.
    """
    request = {"id": 1, "cmd": "subscribe", "params": {"channels": ["trade", "ticker"]}}
    headers = key.sign_request("GET", URL(url).raw_path)
    last_seq_by_sid: dict[int | None, int] = {}
    async with open_subscription(session, url, request, headers) as socket:
        async for message in read_messages(socket):
            frame = parse_payload(Frame, message)
            if frame.seq is not None:
                last_seq = last_seq_by_sid.get(frame.sid, 0)
                if frame.seq > last_seq + 1:
                    raise SocketError(f"sent sequence number {frame.seq}, expected {last_seq + 1}")
                last_seq_by_sid[frame.sid] = max(frame.seq, last_seq)
            if (record := decode_frame(frame)) is not None:
                on_record(record)


def decode_frame(frame: Frame) -> RawTrade | Quote | None:
    """Return the order book trade or the quote in `frame`, or None for any other content."""
    if frame.type == "trade":
        trade = parse_payload(SocketTrade, frame.msg)
        return trade.to_raw_trade() if trade.is_order_book_trade() else None
    if frame.type == "ticker":
        ticker = parse_payload(TickerMessage, frame.msg)
        return ticker.to_quote(ticker.ts_ms * 1000)
    if frame.type == "error":
        error = parse_payload(ErrorMessage, frame.msg)
        raise SocketError(f"reported error {error.code} {error.msg[:100]!r}")
    if frame.type == "unsubscribed":
        raise SocketError("ended the subscription")
    return None
