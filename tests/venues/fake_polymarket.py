"""Fake Polymarket APIs on loopback, which reproduce their documented edge cases."""

import hashlib
import itertools
from bisect import insort

import orjson
from aiohttp import web

from streams.venues.core.timestamps import DAY, SECOND
from tests.venues.fake_server import FakeServer, build_response, format_iso

_MESSAGE_TYPE = web.ResponseKey("type", str)


def compute_hash(text):
    return "0x" + hashlib.sha256(text.encode()).hexdigest()


def compute_token_id(market, outcome):
    return str(int(compute_hash(f"{market} {outcome}"), 16))


class FakePolymarket:
    """Gamma, Data, CLOB and the real-time data socket on one port."""

    name = "polymarket"

    def __init__(self):
        self.page_size = 1000
        self.block_delay = 0
        """Seconds by which a trade's REST timestamp exceeds its WebSocket timestamp."""
        self.transform_trade = lambda row: row
        """Applied to each trade's payload before it is sent."""
        self.markets, self.tokens, self.books, self.resolutions = {}, {}, {}, {}
        self.book_requests = []
        self._trades = []
        self.cache, self.cache_ttl, self.ignored_cache_parameters = {}, 300, []
        self._ids = itertools.count()
        self.server = FakeServer(
            [
                web.get("/data/v2/trades", self._get_trades),
                web.get("/data/v2/tokens", self._get_tokens),
                web.get("/data/v2/resolutions", self._get_resolutions),
                web.get("/gamma/markets/keyset", self._get_markets),
                web.post("/clob/books", self._post_books),
                web.get("/live", self._get_socket),
            ]
        )
        apis = ("gamma", "data", "clob")
        self.settings = {f"{api}_url": f"http://{self.server.address}/{api}" for api in apis}
        self.settings["socket_url"] = f"ws://{self.server.address}/live"

    def add_market(self, slug="RAIN-MON-NYC", category="Weather", closes_at=None, **fields):
        market = fields.get("conditionId", compute_hash(slug))
        tokens = [compute_token_id(market, 0), compute_token_id(market, 1)]
        series = slug.lower().split("-")[0]
        self.markets[market] = {
            "conditionId": market,
            "question": "Rain? In town",
            "slug": slug.lower(),
            "endDate": format_iso(closes_at or self.server.get_time() + DAY),
            "active": True,
            "closed": False,
            "version": "v1",
            "outcomes": '["Up", "Down"]',
            "outcomePrices": '["0.4", "0.6"]',
            "clobTokenIds": orjson.dumps(tokens).decode(),
            "events": [{"slug": slug.rpartition("-")[0], "seriesSlug": series}],
            "tags": [{"slug": "featured"}, {"slug": category.lower()}],
            "orderPriceMinTickSize": 0.01,
            "bestBid": 0.1,
            "bestAsk": 0.9,
            "takerBaseFee": 1000,
            "feesEnabled": True,
            "feeSchedule": {"rate": 0.01, "exponent": 1},
        } | fields
        for outcome, token in enumerate(tokens):
            self.add_token(token, market, outcome, clob_index=outcome)
        return market

    def add_token(self, token, market, outcome, **fields):
        row = {"token_id": token, "condition_id": market, "outcome_index": outcome}
        self.tokens[token] = row | {"module": "v1_ctf", "clob_index": None} | fields

    def resolve_market(self, market, result, ts=None):
        ts = ts or self.server.get_time()
        yes_payout = {"yes": 1, "no": 0, "void": 0.5}[result]
        self.resolutions[market] = {
            "status": "resolved",
            "resolved_at": format_iso(ts),
            "payouts": None,
        }
        self.markets[market] |= {
            "closed": True,
            "umaResolutionStatus": "resolved",
            "outcomePrices": f'["{yes_payout}", "{1 - yes_payout}"]',
            "closedTime": format_iso(ts - SECOND)[:19].replace("T", " ") + "+00",
        }

    def set_quote(self, market, bid, ask):
        self.books[compute_token_id(market, 0)] = {
            "bids": [{"price": "0.01", "size": "5"}, {"price": str(bid), "size": "10"}],
            "asks": [{"price": "0.99", "size": "5"}, {"price": str(ask), "size": "20"}],
        }

    def add_trade(self, market, price=0.4, ts=None, taker="yes", pushed=True, token=None):
        """Add a trade of `token`, by default the YES token, and return its expected id."""
        row = {
            "condition_id": market,
            "token_id": token or compute_token_id(market, 0),
            "side": "BUY" if taker == "yes" else "SELL",
            "price": price,
            "size": 3.5,
            "timestamp": (ts or self.server.get_time()) // SECOND,
            "transaction_hash": compute_hash(str(next(self._ids))),
            "outcome_index": 999,
            "name": "a person",
        }
        stored = row | {"timestamp": row["timestamp"] + self.block_delay}
        insort(self._trades, stored, key=lambda row: row["timestamp"])
        if pushed:
            aliases = {"condition_id": "conditionId", "token_id": "asset"}
            aliases["transaction_hash"] = "transactionHash"
            payload = {
                aliases.get(name, name): value for name, value in self.transform_trade(row).items()
            }
            self.server.broadcast_frames(
                lambda socket: self._build_frames(socket[_MESSAGE_TYPE], payload)
            )
        return f"{row['transaction_hash']}:{row['token_id'][-12:]}:{row['side'][0].lower()}"

    def _build_frames(self, message_type, payload):
        rows = (
            [payload] if message_type == "orders_matched" else [payload, _build_maker_row(payload)]
        )
        return [{"topic": "activity", "type": message_type, "payload": row} for row in rows]

    async def _get_trades(self, request):
        key = request.rel_url.without_query_params(*self.ignored_cache_parameters)
        second = self.server.get_time() // SECOND
        if key not in self.cache or second - self.cache[key][0] >= self.cache_ttl:
            self.cache[key] = second, self._build_trade_page(request.query)
        cached_at, page = self.cache[key]
        response = build_response(*page)
        response.headers["Age"] = str(second - cached_at)
        return response

    def _build_trade_page(self, query):
        markets = query["condition"].split(",") if "condition" in query else []
        if "offset" in query or len(markets) > 20 or int(query.get("limit", 100)) > 1000:
            return {"error": "bad parameter", "code": "invalid", "retryable": False}, 400
        rows = [row for row in self._trades[::-1] if not markets or row["condition_id"] in markets]
        if query.get("taker_only") == "false":
            rows = [side for row in rows for side in (row, _build_maker_row(row))]
        start = int(query.get("cursor", 0))
        end = start + min(int(query.get("limit", 100)), self.page_size)
        pagination = {
            "has_more": end < len(rows),
            "next_cursor": str(end) if end < len(rows) else None,
        }
        return {
            "data": [self.transform_trade(row) for row in rows[start:end]],
            "pagination": pagination,
        }, 200

    async def _get_markets(self, request):
        query = request.query
        ids = query.getall("condition_ids", None) or list(self.markets)
        rows = [
            {name: value for name, value in row.items() if name != "tags" or "include_tag" in query}
            for row in (self.markets[name] for name in ids if name in self.markets)
            if row["closed"] == (query.get("closed") == "true")
            and row["version"] in query.getall("version", ["v1"])
            and row["endDate"] >= query.get("end_date_min", "")
        ]
        start = int(query.get("after_cursor", 0))
        end = start + min(int(query.get("limit", 20)), 100, self.page_size)
        pagination = {"next_cursor": str(end)} if end < len(rows) else {}
        return build_response({"markets": rows[start:end]} | pagination)

    async def _get_tokens(self, request):
        ids = request.query["token_id"].split(",")
        rows = [self.tokens[name] for name in ids if name in self.tokens]
        return build_response({"data": rows}, 200 if len(ids) <= 50 else 400)

    async def _get_resolutions(self, request):
        ids = request.query["condition"].split(",")
        rows = [self.resolutions[n] | {"condition_id": n} for n in ids if n in self.resolutions]
        return build_response({"data": rows}, 200 if len(ids) <= 20 else 400)

    async def _post_books(self, request):
        ids = [entry["token_id"] for entry in await request.json()]
        self.book_requests.append(ids)
        rows = [self.books[name] | {"asset_id": name} for name in ids if name in self.books]
        return build_response(rows, 200 if len(ids) <= 500 else 400)

    async def _get_socket(self, request):
        return await self.server.serve_socket(request, self._handle_message)

    async def _handle_message(self, socket, text):
        if text == "PING":
            await socket.send_str("")
        elif len(text) > 10_000:
            await socket.close(code=1009)
        else:
            command = orjson.loads(text)
            (subscription,) = command["subscriptions"]
            assert (command["action"], subscription["topic"]) == ("subscribe", "activity")
            socket[_MESSAGE_TYPE] = subscription["type"]
            self.server.sockets.append(socket)


def _build_maker_row(row):
    return row | {"side": "SELL" if row["side"] == "BUY" else "BUY"}
