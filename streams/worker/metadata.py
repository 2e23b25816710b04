"""The key `meta`: the format, settings and input topics that a namespace's state was built with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from probbot.errors import ProbbotError
from probbot.events.kinds import TRADE_SPEC, list_input_topics
from probbot.settings.engine import Settings
from streams.kafka.client import Topic
from streams.worker.store import Store

FORMAT = 2


@dataclass(frozen=True)
class Metadata:
    """The JSON value of `meta`."""

    format: int
    fingerprint: str
    """The fingerprint of the settings when the state was created, which seeds its signal ids."""
    inputs: dict[str, dict[str, Any]]
    """The fields of each input `Topic`, by `EventSpec.topic`."""
    settings: dict[str, Any]

    @property
    def engine_settings(self) -> Settings:
        """The stored settings. Any that a later release added have their defaults."""
        return Settings.model_validate(self.settings)

    @property
    def shard_count(self) -> int:
        return Topic(**self.inputs[TRADE_SPEC.topic]).partitions


def parse_metadata(store: Store, text: bytes | None) -> Metadata | None:
    """Parse the value of `meta`, and refuse a format that is newer than this release's."""
    if text is None:
        return None
    values = orjson.loads(text)
    if values["format"] > FORMAT:
        problem = f"has format {values['format']}, from a newer probbot"
        raise store.build_state_error(problem, "upgrade")
    return Metadata(**values)


def read_metadata(store: Store) -> Metadata | None:
    """Return None if the namespace has no state."""
    return parse_metadata(store, store.client.get(store.get_key("meta")))


def ensure_metadata(store: Store, settings: Settings, topics: Mapping[str, Topic]) -> Metadata:
    """Return `meta`, writing it if absent. Refuse state built with other `settings` or `topics`."""
    if store.client.info("memory").get("maxmemory_policy", "").startswith("allkeys"):
        raise ProbbotError("Redis may evict the state: set its maxmemory-policy to noeviction")
    inputs = {name: topics[name]._asdict() for name in list_input_topics()}
    current = Metadata(
        FORMAT, settings.compute_fingerprint(), inputs, settings.dump_engine_settings()
    )
    store.client.set(store.get_key("meta"), orjson.dumps(current), nx=True)
    stored = read_metadata(store) or current
    for name, fields in stored.inputs.items():
        topic = Topic(**fields)
        if (topic.name, topic.partitions) != (topics[name].name, topics[name].partitions):
            problem = f"was built from {topic.partitions} partitions of {topic.name}"
            raise store.build_state_error(problem)
        if topic.id != topics[name].id:
            raise store.build_state_error(f"was built from an earlier topic named {topic.name}")
    if differences := _list_differences(stored.engine_settings, settings):
        problem = f"was built with other settings ({', '.join(differences)})"
        raise store.build_state_error(problem, "undo that")
    return stored


def _list_differences(stored: Settings, current: Settings) -> list[str]:
    current_values = current.dump_state_settings()
    return [
        f"{section}.{name} was {value!r}"
        for section, values in stored.dump_state_settings().items()
        for name, value in values.items()
        if current_values[section][name] != value
    ]
