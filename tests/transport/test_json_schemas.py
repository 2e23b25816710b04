import json
from pathlib import Path

import pyarrow as pa
import pytest
from jsonschema import Draft202012Validator

from probbot.engine.loop import run_engine
from probbot.events.encode import encode_json_lines
from probbot.events.kinds import EVENT_SPECS, RESOLUTION_SPEC, TRADE_SPEC
from probbot.events.schema import SIGNAL_SCHEMA
from probbot.events.validation import check_events
from probbot.history.simulate import preset, simulate
from probbot.settings.engine import Settings
from streams.json_schemas import build_json_schemas
from streams.signal import Signal

SCHEMA_DIRECTORY = Path(__file__).parents[2] / "schemas"
MINIMAL_EVENTS = {
    "trade": {"market": "m", "ts": "2024-01-01T00:00:00Z", "price": 0.5},
    "resolution": {"market": "m", "ts": 1_700_000_000, "result": "void"},
}
NUMBERS = [None, -1, 0, 1e-12, 0.01, 0.25, 0.3, 0.999, 1, 22, 1e16, "many"]
TIMES = [None, "2024-05-01T12:00:00.5+02:00", 1.7e9, 1_700_000_000_000, 0, "yesterday"]
TEXTS = [None, "yes", "no", "void", "maybe", "x" * 2048, "x" * 2049]


def load_validator(name):
    schema = json.loads((SCHEMA_DIRECTORY / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_published_files_are_current():
    published = {path.name: json.loads(path.read_text()) for path in SCHEMA_DIRECTORY.iterdir()}
    assert published == build_json_schemas(), "run: python -m streams.json_schemas schemas"


def test_the_schema_properties_match_the_arrow_columns():
    assert list(load_validator("trade").schema["properties"]) == [
        *TRADE_SPEC.schema.names,
        "features",
    ]
    assert list(load_validator("resolution").schema["properties"]) == RESOLUTION_SPEC.schema.names
    assert list(load_validator("signal").schema["properties"]) == SIGNAL_SCHEMA.names


@pytest.mark.parametrize("spec", EVENT_SPECS.values(), ids=list(EVENT_SPECS))
def test_an_input_schema_agrees_with_validation_on_each_field(spec):
    name = spec.title.lower()
    schema = load_validator(name)
    for field in spec.schema:
        for value in {pa.float64(): NUMBERS, pa.string(): TEXTS}.get(field.type, TIMES):
            event = MINIMAL_EVENTS[name] | {field.name: value}
            result = check_events(spec.name, pa.Table.from_pylist([event]))
            assert schema.is_valid(event) == (not result.rejected), (field.name, value)


def test_engine_input_and_output_conform_to_the_schemas_and_the_signal_model():
    simulation = simulate(preset("edge", seed=1, events=4000))
    outputs = run_engine(Settings(), [simulation.trades], [simulation.resolutions])
    signals = pa.concat_tables(output.signals for output in outputs)
    assert set(signals["status"].to_pylist()) == {"open", "withdrawn"}
    tables = {"trade": simulation.trades, "resolution": simulation.resolutions, "signal": signals}
    for name, table in tables.items():
        schema = load_validator(name)
        for line in encode_json_lines(table[-300:]):
            schema.validate(json.loads(line))
    for line, row in zip(encode_json_lines(signals), signals.to_pylist(), strict=True):
        assert Signal.model_validate_json(line).model_dump() == row
