"""Writes a simulation to Parquet."""

import itertools
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq

from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC
from probbot.history.simulate.tables import Simulated
from probbot.history.staging import get_event_path


def write_simulation(
    simulation: Simulated, directory: Path, on_batch: Callable[[int], None]
) -> None:
    """Write trades.parquet and resolutions.parquet, passing each batch's size to `on_batch`."""
    batches = simulation.batches()
    first_batch = next(batches)
    with pq.ParquetWriter(get_event_path(directory, TRADE_SPEC.name), first_batch.schema) as writer:
        for batch in itertools.chain([first_batch], batches):
            writer.write_table(batch)
            on_batch(batch.num_rows)
    pq.write_table(simulation.resolutions, get_event_path(directory, RESOLUTION_SPEC.name))
