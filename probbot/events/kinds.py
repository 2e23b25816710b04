"""The kinds of input event, each declared once by an `EventSpec`.

Validation, the Arrow and JSON schemas, decoding, partitioning and the Kafka topics are derived from
`EVENT_SPECS`. Code that differs by kind reads a spec's attributes and never compares its name.

Importing this module loads neither Arrow nor NumPy, so a command that needs only the topics starts
quickly.
"""

import operator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from typing import TYPE_CHECKING

from probbot.events.fields import (
    FEATURES,
    ChoiceField,
    CrossFieldRule,
    Field,
    NumberField,
    TextField,
    TimeField,
)

if TYPE_CHECKING:
    import pyarrow as pa


class WatermarkRole(Enum):
    """What the watermark of an event kind controls."""

    PRICED = auto()
    """Each partition feeds one shard, which ends an epoch once its watermark has passed it."""
    LEARNED = auto()
    """All partitions feed the planner, which schedules a round once their watermark allows it."""


@dataclass(frozen=True, kw_only=True)
class EventSpec:
    """The declaration of one kind of input event."""

    name: str
    """The plural name, as in topic names, partition names and file names."""
    title: str
    """The singular name, as the title of the JSON Schema."""
    fields: tuple[Field, ...]
    """In column order, which is also the order of validation. `ts` is the event time."""
    rules: tuple[CrossFieldRule, ...] = ()
    key_fields: tuple[str, ...]
    """The Kafka key is the first of these fields that is not empty. The last one is required."""
    watermark_role: WatermarkRole
    has_features: bool = False
    """Whether an event may carry the user's own features."""
    shared_topic: str | None = None
    """The name of another kind whose topic also carries this one, which keeps the two in order.

    An event on that topic is of this kind if it has none of the fields that the other kind requires
    and this one does not declare.
    """

    @property
    def topic(self) -> str:
        """The name by which the settings know the topic that carries this kind."""
        return self.shared_topic or self.name

    @cached_property
    def fields_by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The names of the required fields."""
        return tuple(field.name for field in self.fields if field.required)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The names of the fields, and of the features column if this kind has one."""
        return (*self.fields_by_name, *([FEATURES] if self.has_features else []))

    @cached_property
    def schema(self) -> "pa.Schema":
        """The Arrow types of `fields`. A table may omit the column of an optional field."""
        from probbot.events.schema import build_arrow_schema

        return build_arrow_schema(self.fields)


def list_input_topics() -> list[str]:
    """Return the distinct `EventSpec.topic` values, in order of declaration."""
    return list(dict.fromkeys(spec.topic for spec in EVENT_SPECS.values()))


def list_topic_specs(topic: str) -> list[EventSpec]:
    """Return the spec named `topic`, followed by the specs that share its topic."""
    sharing_specs = (spec for spec in EVENT_SPECS.values() if spec.shared_topic == topic)
    return [EVENT_SPECS[topic], *sharing_specs]


_LabelField = partial(TextField, low_cardinality=True)
_QuantityField = partial(NumberField, minimum=0, maximum=1e15)

_VENUE = _LabelField("venue", "The venue that lists the market.", lowercase=True)
_MARKET = _LabelField("market", "The market's name at its venue.", required=True)

TRADE_SPEC = EventSpec(
    name="trades",
    title="Trade",
    fields=(
        _VENUE,
        _MARKET,
        _LabelField("event", "Groups sibling markets, and is the Kafka key. Default: the market."),
        TextField("id", "Distinguishes trades with the same market and timestamp."),
        TimeField("ts", "The time of the trade.", required=True),
        NumberField(
            "price",
            "The price of YES, as a probability.",
            required=True,
            exclusive_minimum=0,
            exclusive_maximum=1,
            requirement_template="a probability {range}, not cents or odds",
        ),
        _QuantityField("size", "The number of contracts traded."),
        ChoiceField(
            "taker", "The side that the taker bought.", choices=("yes", "no"), low_cardinality=True
        ),
        NumberField(
            "bid",
            "The best bid for YES; 0 means no bid.",
            minimum=0,
            exclusive_maximum=1,
            requirement_template="a probability {range} (0 means no bid)",
        ),
        NumberField(
            "ask",
            "The best ask for YES; 1 means no ask.",
            exclusive_minimum=0,
            maximum=1,
            requirement_template="a probability {range} (1 means no ask)",
        ),
        _QuantityField("bid_size", "The number of contracts at the bid."),
        _QuantityField("ask_size", "The number of contracts at the ask."),
        NumberField("tick", "The price increment; default 0.01.", minimum=1e-9, maximum=0.25),
        NumberField("fee_rate", "The coefficient of the venue's taker fee.", minimum=0, maximum=1),
        _LabelField("category", "The market's category."),
        _LabelField("cluster", "Groups events with the same underlying."),
        TimeField("closes_at", "The market's close, as scheduled at the time of the trade."),
        _LabelField("title", "The market's question."),
        _LabelField("url", "The market's web page."),
    ),
    rules=(CrossFieldRule(("bid", "ask"), operator.gt, "bid is above the ask"),),
    key_fields=("event", "market"),
    watermark_role=WatermarkRole.PRICED,
    has_features=True,
)

RESOLUTION_SPEC = EventSpec(
    name="resolutions",
    title="Resolution",
    fields=(
        _VENUE,
        _MARKET,
        TimeField("ts", "The time at which the result became known.", required=True),
        ChoiceField(
            "result",
            "The outcome. A void market yields no observation.",
            required=True,
            choices=("yes", "no", "void"),
        ),
    ),
    key_fields=("market",),
    watermark_role=WatermarkRole.LEARNED,
)

EVENT_SPECS = {spec.name: spec for spec in (TRADE_SPEC, RESOLUTION_SPEC)}
