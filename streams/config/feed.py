"""Settings of `probbot feed` and `probbot download`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from probbot.settings.durations import Duration
from probbot.settings.section import Section


def _split_names(value: object) -> object:
    """Accept a comma-separated string, as from an environment variable, for a list of names."""
    return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


NameList = Annotated[tuple[str, ...], BeforeValidator(_split_names)]
HttpUrl = Annotated[str, Field(pattern=r"^https?://[\w.\[\]:-]+(/[\w./-]*)?$")]
SocketUrl = Annotated[str, Field(pattern=r"^(wss?://[\w.\[\]:-]+(/[\w./-]*)?)?$")]


class KalshiSettings(Section):
    """Kalshi's endpoints, credentials and timing."""

    rest_url: HttpUrl = "https://external-api.kalshi.com/trade-api/v2"
    """The base URL of the REST API."""
    socket_url: SocketUrl = "wss://external-api-ws.kalshi.com/trade-api/ws/v2"
    """The URL of the WebSocket, which needs an API key. If empty, the feed always polls."""
    key_id: SecretStr | None = None
    """The id of an API key. Without one, the feed polls."""
    key_file: Path | None = None
    """The file with the private key, RSA or Ed25519, as unencrypted PEM."""
    rate: float = Field(default=15, gt=0)
    """The limit on requests per second. Kalshi's lowest tier allows 20."""
    lag: Duration = Field(default=2, le=45)
    """The longest delay between a trade and its appearance in the REST API."""
    reorder: Duration = Field(default=0.5, le=30)
    """How long WebSocket trades are buffered, to be sorted by timestamp."""

    @model_validator(mode="after")
    def _check_key_is_complete(self) -> Self:
        if (self.key_id is None) != (self.key_file is None):
            raise ValueError("give both key_id and key_file, or neither")
        return self


class PolymarketSettings(Section):
    """Polymarket's endpoints and timing."""

    gamma_url: HttpUrl = "https://gamma-api.polymarket.com"
    """The base URL of the Gamma API, for markets."""
    data_url: HttpUrl = "https://data-api.polymarket.com"
    """The base URL of the Data API, for past trades, tokens and resolutions."""
    clob_url: HttpUrl = "https://clob.polymarket.com"
    """The base URL of the CLOB API, for quotes."""
    socket_url: SocketUrl = "wss://ws-live-data.polymarket.com"
    """The URL of the real-time data socket. If empty, the feed always polls."""
    rate: float = Field(default=15, gt=0)
    """The limit on requests per second to each endpoint. The lowest published limit is 30."""
    lag: Duration = Field(default=10, le=45)
    """The longest delay between a trade and its appearance in the Data API."""
    reorder: Duration = Field(default=3, le=30)
    """How long WebSocket trades are buffered, to be sorted. Their timestamps are whole seconds."""


class FeedSettings(Section):
    """Market filters, polling intervals and the venues' endpoints."""

    categories: NameList = ()
    """Select markets in these categories. With no categories, series or markets, select all."""
    series: NameList = ()
    """Select markets in these series: Kalshi series tickers, Polymarket series slugs or coins."""
    markets: NameList = ()
    """Select these markets: Kalshi tickers or Polymarket condition ids."""
    overlap: Duration = Field(default=20, le=90)
    """How far each poll overlaps the previous one, to find trades that appeared late."""
    poll: Duration = Field(default=2, gt=0, le=30)
    """The interval between polls for trades, and between polls for quotes."""
    results: Duration = Field(default=60, gt=0)
    """The interval between polls for resolutions."""
    silence: Duration = Field(default=15, gt=0, le=45)
    """The idle timeout: a WebSocket that sends no trade for this long is reconnected."""
    quote_age: Duration = Field(default=5, le=60)
    """The maximum age of the quote that is attached to a trade. 0 disables quotes."""
    backoff: Duration = Field(default=1, gt=0, le=60)
    """The first retry delay. It doubles with each failure, up to 64 times this value."""
    kalshi: KalshiSettings = KalshiSettings()
    polymarket: PolymarketSettings = PolymarketSettings()
