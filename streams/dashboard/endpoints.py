"""The handlers behind the JSON API and the page's panels. They block, and know nothing of HTTP."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from probbot.errors import ProbbotError
from streams.dashboard.buckets import add_gap_column, get_bucket_path, search_buckets
from streams.dashboard.cache import CachedValue
from streams.dashboard.queries import (
    BucketSearchQuery,
    MarketQuery,
    Query,
    SignalQuery,
    SignalSearchQuery,
)
from streams.dashboard.signal_index import SignalIndex
from streams.dashboard.state import StateReader


class NotFoundError(Exception):
    """The requested signal or market does not exist."""


class Endpoint(NamedTuple):
    """A query model, and the handler that takes an instance of it and returns a JSON object."""

    query_type: type[Query]
    handler: Callable[[Any], dict[str, Any]]


def create_endpoints(index: SignalIndex, connect: Callable[[], StateReader]) -> dict[str, Endpoint]:
    """Return the endpoints by URL name. `connect` is called on demand, until it first succeeds."""
    connect_once = cache(connect)

    def get_state() -> StateReader:
        return connect_once()

    status = CachedValue(lambda: get_state().get_status(), min_ttl=1)
    scores = CachedValue(lambda: get_state().get_scores(), min_ttl=2)
    track_record = CachedValue(lambda: get_state().get_track_record(), min_ttl=2)
    posteriors = CachedValue(
        lambda: add_gap_column(get_state().get_posteriors()), min_ttl=5, max_ttl=60
    )

    def get_signal(query: SignalQuery) -> dict[str, Any]:
        signal = index.get_signal(query.id)
        if signal is None:
            raise NotFoundError("this signal is not among the newest: see dashboard.history")
        data: dict[str, Any] = {"signal": signal, "buckets": [], "markets": [], "problem": None}
        try:
            data["markets"] = get_state().explain_market(signal["market"], signal["venue"])
            data["buckets"] = get_bucket_path(posteriors.get(), signal["bucket"] or "")
        except ProbbotError as error:
            data["problem"] = str(error)
        return data

    def get_market(query: MarketQuery) -> dict[str, Any]:
        if markets := get_state().explain_market(query.market, query.venue):
            return {"markets": markets}
        raise NotFoundError("no market of this name is remembered")

    return {
        "signals": Endpoint(SignalSearchQuery, index.search_signals),
        "signal": Endpoint(SignalQuery, get_signal),
        "market": Endpoint(MarketQuery, get_market),
        "buckets": Endpoint(
            BucketSearchQuery, lambda query: search_buckets(posteriors.get(), query)
        ),
        "scores": Endpoint(Query, lambda _: scores.get()),
        "record": Endpoint(Query, lambda _: track_record.get()),
        "status": Endpoint(Query, lambda _: status.get()),
    }
