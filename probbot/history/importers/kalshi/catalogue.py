"""Market metadata and resolutions, from Kalshi's market, event and series objects."""

import pyarrow as pa
import pyarrow.compute as pc

from probbot.events.casts import to_time
from probbot.history.importers.kalshi.responses import JsonObject, extract_strings
from probbot.settings.durations import to_microseconds

METADATA_FIELDS = ("event", "category", "cluster", "closes_at", "title")

_RESULTS = {"yes": "yes", "no": "no", "scalar": "void", "void": "void"}


class MarketCatalog:
    """Markets, events and series, indexed by ticker."""

    def __init__(self) -> None:
        self.markets: dict[str, JsonObject] = {}
        self._events: dict[str, JsonObject] = {}
        self._series: dict[str, JsonObject] = {}

    def add(self, item: JsonObject) -> bool:
        """Store `item` and return True if it is a market, an event or a series.

        A market that has a result is never replaced by a copy that has none.
        """
        ticker, event_ticker = str(item.get("ticker")), str(item.get("event_ticker"))
        if {"ticker", "event_ticker"} <= item.keys():
            if _get_final_result(item) or not _get_final_result(self.markets.get(ticker, {})):
                self.markets[ticker] = item
        elif {"event_ticker", "series_ticker"} <= item.keys():
            self._events[event_ticker] = item
        elif {"ticker", "category"} <= item.keys():
            self._series[ticker] = item
        else:
            return False
        return True

    def get_metadata(self, ticker: str) -> JsonObject:
        """Return a market's `METADATA_FIELDS`.

        `closes_at` is not taken from `close_time`, which Kalshi rewrites when a market ends early.
        """
        market = self.markets.get(ticker, {})
        event = self._events.get(str(market.get("event_ticker")), {})
        series_ticker = str(event.get("series_ticker") or ticker.partition("-")[0])
        series = self._series.get(series_ticker, {})
        title_parts = (market.get("title") or event.get("title"), market.get("yes_sub_title"))
        return {
            "event": market.get("event_ticker"),
            "category": series.get("category") or event.get("category"),
            "cluster": series_ticker,
            "closes_at": market.get("expected_expiration_time")
            or market.get("latest_expiration_time"),
            "title": " ".join(str(part) for part in title_parts if part),
        }

    def build_resolutions(self, trades: pa.Table, settle_after: float) -> pa.Table:
        """Return the resolutions in time order, each at its `settlement_ts`.

        Older responses lack that field. Then `ts` is `settle_after` seconds after the later of
        `close_time` and the market's last trade.
        """
        settled = [market for market in self.markets.values() if _get_final_result(market)]
        tickers = extract_strings(settled, "ticker")
        last_trades = trades.group_by("market").aggregate([("ts", "max")])
        indices = pc.index_in(tickers, last_trades["market"].combine_chunks())
        last_traded_at = last_trades["ts_max"].take(indices)
        closed_at = to_time(extract_strings(settled, "close_time"))
        ended_at = pc.max_element_wise(closed_at.cast(pa.int64()), last_traded_at.cast(pa.int64()))
        assumed_ts = pc.add(ended_at, to_microseconds(settle_after)).cast(closed_at.type)
        return pa.table(
            {
                "venue": pa.repeat("kalshi", len(settled)),
                "market": tickers,
                "ts": pc.coalesce(to_time(extract_strings(settled, "settlement_ts")), assumed_ts),
                "result": pa.array(map(_get_final_result, settled), pa.string()),
            }
        ).sort_by("ts")


def _get_final_result(market: JsonObject) -> str | None:
    is_final = market.get("status") in ("finalized", "settled")
    return _RESULTS.get(str(market.get("result"))) if is_final else None
