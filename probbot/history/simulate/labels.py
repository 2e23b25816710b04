"""Generates the text columns of simulated events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.history.simulate.scenario import Scenario
from probbot.history.simulate.schedule import EventSchedule, IntArray, MarketBrackets

VENUE = "sim"
_CATEGORIES = ("Weather", "Sports", "Politics", "Economics", "Crypto", "Culture")
_UUID_DIGIT_INDICES = [index for index in range(36) if index not in (8, 13, 18, 23)]


def build_market_labels(
    scenario: Scenario, events: EventSchedule, markets: MarketBrackets
) -> pa.Table:
    """Return one row per market. Names include the seed, so that runs can share a namespace."""
    event_number = pc.utf8_lpad(_to_strings(markets.event_index), 8, "0")
    first_market = events.first_market[markets.event_index]
    bracket_number = _to_strings(np.arange(len(event_number)) - first_market + 1)
    event_name = _concat_strings(f"SIM{scenario.seed}-EVENT-", event_number)
    extra_indices = range(len(_CATEGORIES), scenario.categories)
    categories = [*_CATEGORIES, *(f"Category {index + 1}" for index in extra_indices)]
    columns = {
        "market": _concat_strings(event_name, "-B", bracket_number),
        "event": event_name,
        "category": pa.array(categories).take(events.category[markets.event_index]),
    }
    if scenario.underlyings:
        underlying_number = _to_strings(events.correlation_group[markets.event_index] + 1)
        columns["cluster"] = _concat_strings("UNDERLYING-", underlying_number)
    if scenario.labels:
        columns["title"] = _concat_strings(
            "Will simulated index ",
            event_number,
            " be in bracket ",
            bracket_number,
            " at the close?",
        )
    return pa.table(columns)


def generate_trade_ids(count: int, rng: np.random.Generator) -> pa.Array:
    """Return `count` random ids in UUID format."""
    characters = np.full((count, 36), ord("-"), np.uint8)
    digits = np.frombuffer(rng.bytes(16 * count).hex().encode(), np.uint8)
    characters[:, _UUID_DIGIT_INDICES] = digits.reshape(count, 32)
    offsets = np.arange(count + 1, dtype=np.int32) * np.int32(36)
    return pa.StringArray.from_buffers(
        count, pa.py_buffer(offsets), pa.py_buffer(characters.ravel())
    )


def _to_strings(integers: IntArray) -> pa.Array:
    return pa.array(integers).cast(pa.string())


def _concat_strings(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
