"""JSON Schemas of the input events and of a signal.

`python -m streams.json_schemas DIRECTORY` writes one file for each.
"""

import json
import sys
from pathlib import Path

from probbot.events.fields import FEATURES, Field, JsonSchema, TimeField
from probbot.events.kinds import EVENT_SPECS, EventSpec
from streams.signal import Signal

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_TIME_FORMATS = "ISO 8601, or Unix seconds, milliseconds or microseconds."
_FEATURES_SCHEMA = {
    "type": "object",
    "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
}


def build_json_schemas() -> dict[str, JsonSchema]:
    """Return the schemas by file name."""
    schemas = [*map(_build_event_schema, EVENT_SPECS.values()), Signal.model_json_schema()]
    return {f"{schema['title'].lower()}.json": _DIALECT | schema for schema in schemas}


def _build_event_schema(spec: EventSpec) -> JsonSchema:
    properties = {field.name: _build_property(field) for field in spec.fields}
    if spec.has_features:
        description = {"description": "Your own features, by name."}
        properties[FEATURES] = description | _allow_null(_FEATURES_SCHEMA)
    return {
        "title": spec.title,
        "type": "object",
        "required": list(spec.required),
        "properties": properties,
    }


def _build_property(field: Field) -> JsonSchema:
    description = field.description
    if isinstance(field, TimeField):
        description += f" {_TIME_FORMATS}"
    schema = field.build_json_schema()
    return {"description": description} | (schema if field.required else _allow_null(schema))


def _allow_null(schema: JsonSchema) -> JsonSchema:
    return {"anyOf": [schema, {"type": "null"}]}


if __name__ == "__main__":
    for file_name, json_schema in build_json_schemas().items():
        Path(sys.argv[1], file_name).write_text(json.dumps(json_schema, indent=2) + "\n")
