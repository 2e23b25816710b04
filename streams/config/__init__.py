"""All settings, from probbot.toml and PROBBOT_* environment variables."""

import os
import re
from pathlib import Path

from pydantic import ValidationError, field_validator

from probbot.errors import InvalidInput
from probbot.history.settings import FileSettings
from probbot.settings.engine import Settings
from streams.config.alerts import AlertSettings
from streams.config.connections import KafkaSettings, RedisSettings
from streams.config.dashboard import DashboardSettings
from streams.config.feed import FeedSettings
from streams.config.sources import apply_variables, read_toml
from streams.config.worker import WorkerSettings

DEFAULT_FILE = Path("probbot.toml")


class Config(Settings):
    """The engine's settings plus those of the services. Only `load_config` reads any source."""

    namespace: str = "live"
    """Part of every topic name and Redis key, which isolates this run from others."""
    kafka: KafkaSettings = KafkaSettings()
    redis: RedisSettings = RedisSettings()
    worker: WorkerSettings = WorkerSettings()
    files: FileSettings = FileSettings()
    feed: FeedSettings = FeedSettings()
    alerts: AlertSettings = AlertSettings()
    dashboard: DashboardSettings = DashboardSettings()

    @field_validator("namespace")
    @classmethod
    def _validate_namespace(cls, namespace: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", namespace):
            raise ValueError("use 1 to 64 letters, digits, hyphens and underscores")
        return namespace

    def get_topic_name(self, kind: str) -> str:
        """Return the topic name for `kind`, such as "signals" or "dead-letters"."""
        configured_name: str | None = getattr(self.kafka.topics, kind.replace("-", "_"), None)
        return configured_name or f"probbot.{self.namespace}.{kind}"


def load_config(path: Path | None = None, namespace: str | None = None) -> Config:
    """Read `path` (or ./probbot.toml, if it exists); variables and then `namespace` override it."""
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    values = read_toml(path) if path else {}
    apply_variables(values, os.environ)
    if namespace is not None:
        values["namespace"] = namespace
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InvalidInput(_format_first_error(error)) from None


def _format_first_error(error: ValidationError) -> str:
    """Return "section.setting: message" without the input value, which may be a secret."""
    details = error.errors(include_input=False)
    detail = details[0]
    location = detail["loc"]
    # A union fails once for each member, which pydantic adds to the location as "name[...]".
    # The last member's message is the most specific.
    if "[" in str(location[-1:]):
        detail = [other for other in details if other["loc"][:2] == location[:2]][-1]
    setting = ".".join(str(part) for part in location if "[" not in str(part)) or "settings"
    return f"{setting}: {detail['msg'].removeprefix('Value error, ')}"
