"""The `[alerts]` settings."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from probbot.settings.durations import Duration
from probbot.settings.section import Section

_MIN_SECRET_LENGTH = 16


class AlertSettings(Section):
    """Alert destinations, filters, limits and health checks."""

    urls: tuple[SecretStr, ...] = ()
    """Apprise URLs, such as "tgram://TOKEN/CHAT". With no destination, alerts are printed."""
    webhook: SecretStr | None = None
    """A URL that receives each alert as signed JSON."""
    webhook_secret: SecretStr | None = None
    """The HMAC key for the webhook's signature: 16 characters or more."""
    only_tradeable: bool = True
    """Omit signals with no stake, which the paper record does not support."""
    min_edge: float = Field(0, ge=0, lt=1)
    """The minimum edge to alert on; 0.03 is 3 cents a contract."""
    venues: tuple[str, ...] = ()
    """Alert only on these venues. Empty means all."""
    categories: tuple[str, ...] = ()
    """Alert only on these categories. Empty means all."""
    max_total_stake: float = Field(0.25, gt=0, le=1)
    """The cap on the total stake of alerted signals that are still open, as a bankroll fraction."""
    max_age: Duration = Field(600, gt=0)
    """A signal older than this by the wall clock is never sent."""
    forget_after: Duration = Field(30 * 86400, gt=0)
    """How long an alerted signal that is never withdrawn counts towards the total stake."""
    max_messages: int = Field(5, ge=1)
    """The maximum number of signal messages per Apprise URL and `window`; more become a digest."""
    window: Duration = Field(60, gt=0)
    """The length of the sliding window for `max_messages`."""
    health: bool = True
    """Also alert on silent feeds, missing workers and decaying calibration."""
    silent_after: Duration = Field(300, gt=0)
    """How long a feed, the workers, Kafka or Redis may be silent before an alert."""
    no_trades_after: Duration = Field(3600, gt=0)
    """The age of the newest trade above which an alert is sent."""

    @field_validator("urls", "venues", "categories", mode="before")
    @classmethod
    def _wrap_single_string(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_retention(self) -> Self:
        if self.forget_after < self.max_age:
            raise ValueError("forget_after must be at least max_age, or alerts would repeat")
        return self

    @model_validator(mode="after")
    def _validate_webhook(self) -> Self:
        if self.webhook is None:
            return self
        if not _is_http_url(self.webhook.get_secret_value()):
            raise ValueError('webhook must be a URL such as "https://HOST/PATH"')
        if len(self.webhook_secret or "") < _MIN_SECRET_LENGTH:
            raise ValueError(
                f"webhook requires a webhook_secret of at least {_MIN_SECRET_LENGTH} characters"
            )
        return self


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
