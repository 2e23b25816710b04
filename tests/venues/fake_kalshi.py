"""A fake Kalshi API on loopback, which reproduces its documented edge cases."""

import base64
import itertools
from bisect import bisect_left, bisect_right, insort
from operator import itemgetter

import orjson
from aiohttp import web
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

from streams.venues.core.timestamps import DAY, SECOND, read_clock
from tests.venues.fake_server import FakeServer, build_response, format_iso

KEY_ID = "key-id-of-the-test"
_SEQUENCE = web.ResponseKey("sequence_numbers", object)
_get_ts = itemgetter(0)


class FakeKalshi:
    """A ticker has the form SERIES-EVENT-MARKET."""

    name = "kalshi"

    def __init__(self):
        self.public_key = None
        self.cutoff = read_clock() - 60 * DAY
        self.page_size = 1000
        self.rejects_unfiltered_subscription = False
        self.transform_trade = lambda row: row
        """Applied to each trade's payload before it is sent."""
        self.markets, self.events, self.series = {}, {}, {}
        self._settlement_times = {}
        self._trades = []
        self._ids = itertools.count()
        api = "/trade-api/v2"
        self.server = FakeServer(
            [
                web.get(api + "/{tier:markets|historical}/trades", self._get_trades),
                web.get(api + "/{tier:markets|historical/markets}", self._get_markets),
                web.get(api + "/historical/cutoff", self._get_cutoff),
                web.get(api + "/events", self._get_events),
                web.get(api + "/series", self._get_all_series),
                web.get(api + "/series/{ticker}", self._get_series),
                web.get(api + "/account/limits", self._get_limits),
                web.get("/trade-api/ws/v2", self._get_socket),
            ]
        )
        self.settings = {
            "rest_url": f"http://{self.server.address}{api}",
            "socket_url": f"ws://{self.server.address}/trade-api/ws/v2",
        }

    def add_market(self, ticker="RAIN-MON-NYC", category="Weather", closes_at=None, **fields):
        series, event = ticker.split("-")[0], ticker.rpartition("-")[0]
        closes_at = closes_at or self.server.get_time() + DAY
        self.series[series] = {
            "ticker": series,
            "category": category,
            "fee_type": "quadratic",
            "fee_multiplier": 1,
        }
        self.events[event] = {"event_ticker": event, "series_ticker": series, "title": "Rain?"}
        self.markets[ticker] = {
            "ticker": ticker,
            "event_ticker": event,
            "market_type": "binary",
            "yes_sub_title": "In town",
            "status": "active",
            "result": "",
            "created_time": "2021-07-01T00:00:00Z",
            "close_time": format_iso(closes_at + 3600 * SECOND),
            "expected_expiration_time": format_iso(closes_at),
            "expiration_time": format_iso(closes_at + 7 * DAY),
            "latest_expiration_time": format_iso(closes_at + 7 * DAY),
            "yes_bid_dollars": "0.0000",
            "yes_ask_dollars": "1.0000",
            "yes_bid_size_fp": "0.00",
            "yes_ask_size_fp": "0.00",
            "price_ranges": [{"start": "0.0000", "end": "1.0000", "step": "0.0100"}],
        } | fields
        return ticker

    def resolve_market(self, ticker, result, ts=None):
        ts = self._settlement_times[ticker] = ts or self.server.get_time()
        self.markets[ticker] |= {
            "status": "finalized",
            "result": {"void": "scalar"}.get(result, result),
            "settlement_value_dollars": {"yes": "1.0000", "no": "0.0000"}.get(result, "0.5000"),
            "settlement_ts": format_iso(ts),
            "close_time": format_iso(ts - 60 * SECOND),
        }

    def set_quote(self, ticker, bid, ask):
        top_of_book = {"yes_bid_dollars": f"{bid:.4f}", "yes_ask_dollars": f"{ask:.4f}"}
        top_of_book |= {"yes_bid_size_fp": "10.00", "yes_ask_size_fp": "20.00"}
        self.markets[ticker] |= top_of_book
        message = {"market_ticker": ticker, "ts_ms": self.server.get_time() // 1000} | top_of_book
        self.server.broadcast_frames(lambda _: [{"type": "ticker", "sid": 2, "msg": message}])

    def add_trade(self, market, price=0.4, ts=None, taker="yes", pushed=True, is_block=False):
        """Add a trade and return its expected id. `pushed` also sends it on the WebSocket."""
        row = (
            ts or self.server.get_time(),
            f"t{next(self._ids)}",
            market,
            price,
            3.5,
            taker,
            is_block,
        )
        insort(self._trades, row, key=_get_ts)
        if pushed:
            self.push_trades([row])
        return row[1]

    def append_rest_trades(self, rows):
        """Append newer rows of (ts, id, ticker, price, size, taker, is_block) to REST only."""
        self._trades += rows

    def push_trades(self, rows):
        def build_frames(socket):
            for row in rows:
                message = self._build_trade_payload(row) | {
                    "market_ticker": row[2],
                    "ts_ms": row[0] // 1000,
                }
                yield {"type": "trade", "sid": 1, "seq": next(socket[_SEQUENCE]), "msg": message}

        self.server.broadcast_frames(build_frames)

    def skip_sequence_number(self):
        for socket in self.server.sockets:
            next(socket[_SEQUENCE])

    def push_frame(self, frame_type, message):
        frame = {"type": frame_type, "sid": 1, "msg": message}
        self.server.broadcast_frames(lambda socket: [frame | {"seq": next(socket[_SEQUENCE])}])

    def _build_trade_payload(self, row):
        _, trade_id, _, price, size, taker, is_block = row
        fields = {
            "trade_id": trade_id,
            "yes_price_dollars": f"{price:.4f}",
            "no_price_dollars": f"{1 - price:.4f}",
            "count_fp": f"{size:.2f}",
            "taker_outcome_side": taker,
            "taker_book_side": "bid" if taker == "yes" else "ask",
            "is_block_trade": is_block,
        }
        return self.transform_trade(fields)

    def _build_page(self, request, name, rows, max_limit=1000):
        limit, start = int(request.query.get("limit", 100)), int(request.query.get("cursor", 0))
        if limit > max_limit:
            return build_response({"msg": "limit is too large"}, 400)
        end = start + min(limit, self.page_size)
        return build_response(
            {name: rows[start:end], "cursor": str(end) if end < len(rows) else ""}
        )

    async def _get_trades(self, request):
        query = request.query
        # Kalshi does not document the bounds; exclusive ones are the worst case.
        low = bisect_left(self._trades, (int(query.get("min_ts", 0)) + 1) * SECOND, key=_get_ts)
        high = bisect_right(self._trades, int(query.get("max_ts", 2**40)) * SECOND - 1, key=_get_ts)
        cutoff_index = bisect_left(self._trades, self.cutoff, key=_get_ts)
        is_archive = request.match_info["tier"] == "historical"
        low, high = (low, min(high, cutoff_index)) if is_archive else (max(low, cutoff_index), high)
        newest_first = range(min(high, int(query.get("cursor", high))) - 1, low - 1, -1)
        matching = (i for i in newest_first if query.get("ticker") in (None, self._trades[i][2]))
        size = min(int(query.get("limit", 100)), self.page_size)
        indices = list(itertools.islice(matching, size))
        rows = [
            self._build_trade_payload(row) | {"ticker": row[2], "created_time": format_iso(row[0])}
            for row in (self._trades[index] for index in indices)
        ]
        return build_response(
            {"trades": rows, "cursor": str(indices[-1]) if len(indices) == size else ""}
        )

    async def _get_markets(self, request):
        query, is_archive = request.query, request.match_info["tier"] != "markets"
        tickers = query["tickers"].split(",") if "tickers" in query else list(self.markets)
        settled_since = 0 if is_archive else int(query.get("min_settled_ts", 0)) * SECOND
        rows = [
            self.markets[ticker]
            for ticker in tickers
            if ticker in self.markets
            and (self._settlement_times.get(ticker, self.cutoff) < self.cutoff) == is_archive
            and (
                query.get("status") != "settled"
                or self._settlement_times.get(ticker, 0) > settled_since
            )
            and query.get("series_ticker") in (None, ticker.split("-")[0])
            and not (query.get("mve_filter") == "exclude" and ticker.startswith("KXMVE"))
        ]
        return self._build_page(request, "markets", rows)

    async def _get_cutoff(self, _):
        return build_response(
            dict.fromkeys(["market_settled_ts", "trades_created_ts"], format_iso(self.cutoff))
        )

    async def _get_events(self, request):
        tickers = request.query["tickers"].split(",")
        rows = [self.events[ticker] for ticker in tickers if ticker in self.events]
        return self._build_page(request, "events", rows, max_limit=200)

    async def _get_all_series(self, _):
        return build_response({"series": list(self.series.values())})

    async def _get_series(self, request):
        if series := self.series.get(request.match_info["ticker"]):
            return build_response({"series": series})
        return build_response({"error": {"code": "not_found", "message": "not found"}}, 404)

    async def _get_limits(self, request):
        return self._check_authentication(request) or build_response({"usage_tier": "basic"})

    async def _get_socket(self, request):
        if (error_response := self._check_authentication(request)) is not None:
            return error_response
        return await self.server.serve_socket(request, self._handle_message)

    def _check_authentication(self, request):
        headers = request.headers
        if self.public_key and headers.get("KALSHI-ACCESS-KEY") == KEY_ID:
            timestamp_ms = headers["KALSHI-ACCESS-TIMESTAMP"]
            signature = base64.b64decode(headers["KALSHI-ACCESS-SIGNATURE"], validate=True)
            is_rsa = isinstance(self.public_key, rsa.RSAPublicKey)
            scheme = [padding.PSS(padding.MGF1(SHA256()), 32), SHA256()] if is_rsa else []
            try:
                self.public_key.verify(
                    signature, f"{timestamp_ms}GET{request.path}".encode(), *scheme
                )
                if abs(int(timestamp_ms) * 1000 - read_clock()) < 60 * SECOND:
                    return None
            except InvalidSignature:
                pass
        return build_response(
            {"error": {"code": "token_authentication_failure", "message": "no"}}, 401
        )

    async def _handle_message(self, socket, text):
        command = orjson.loads(text)
        assert command["cmd"] == "subscribe"
        if self.rejects_unfiltered_subscription and "market_tickers" not in command["params"]:
            error = {"code": 14, "msg": "Market Ticker required"}
            await socket.send_json({"type": "error", "id": command["id"], "msg": error})
            return
        for channel in command["params"]["channels"]:
            subscription = {"channel": channel, "sid": {"trade": 1, "ticker": 2}[channel]}
            await socket.send_json({"type": "subscribed", "id": command["id"], "msg": subscription})
        socket[_SEQUENCE] = itertools.count(1)
        self.server.sockets.append(socket)
