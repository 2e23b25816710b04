"""The Arrow types of input fields, and the Arrow schemas of the engine's output."""

from collections.abc import Iterable

import pyarrow as pa

from probbot.events.fields import ChoiceField, Field, NumberField, TextField, TimeField

TIME = pa.timestamp("us", "UTC")

ARROW_TYPES: dict[type[Field], pa.DataType] = {
    TextField: pa.string(),
    ChoiceField: pa.string(),
    NumberField: pa.float64(),
    TimeField: TIME,
}

SIGNAL_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("ts", TIME),
        ("status", pa.string()),
        ("withdraws", pa.string()),
        ("venue", pa.string()),
        ("market", pa.string()),
        ("event", pa.string()),
        ("category", pa.string()),
        ("cluster", pa.string()),
        ("title", pa.string()),
        ("url", pa.string()),
        ("side", pa.string()),
        ("price", pa.float64()),
        ("prob", pa.float64()),
        ("low", pa.float64()),
        ("high", pa.float64()),
        ("edge", pa.float64()),
        ("bucket", pa.string()),
        ("n", pa.float64()),
        ("role", pa.string()),
        ("limit", pa.float64()),
        ("fee", pa.float64()),
        ("expected", pa.float64()),
        ("stake", pa.float64()),
        ("contracts", pa.int64()),
        ("tradeable", pa.bool_()),
    ]
)

FILL_SCHEMA = pa.schema(
    [
        ("signal", pa.string()),
        ("ts", TIME),
        ("price", pa.float64()),
        ("fee", pa.float64()),
        ("contracts", pa.float64()),
    ]
)


def build_arrow_schema(fields: Iterable[Field]) -> pa.Schema:
    return pa.schema([(field.name, ARROW_TYPES[type(field)]) for field in fields])
