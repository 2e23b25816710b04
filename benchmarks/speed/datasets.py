"""Input data sets as Parquet files, cached in the working directory."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.speed.environment import Environment, Variables
from probbot.history.simulate import Scenario, simulate

Tables = tuple[Iterable[pa.Table], pa.Table]
"""Batches of simulated trades, and the resolutions."""


@dataclass(frozen=True)
class Dataset:
    """Two Parquet files in time order, and the environment variables to run probbot with."""

    directory: Path
    env: Variables = field(default_factory=dict)

    @property
    def trades_path(self) -> Path:
        return self.directory / "trades.parquet"

    @property
    def resolutions_path(self) -> Path:
        return self.directory / "resolutions.parquet"

    @property
    def paths(self) -> tuple[Path, Path]:
        return self.trades_path, self.resolutions_path

    @property
    def trade_count(self) -> int:
        return pq.read_metadata(self.trades_path).num_rows


def compute_cache_key(*parameters: object) -> str:
    return hashlib.sha256(repr(parameters).encode()).hexdigest()[:12]


def ensure_dataset(
    environment: Environment, parameters: object, generate_tables: Callable[[], Tables]
) -> Dataset:
    """Return the data set cached for `parameters`, writing `generate_tables()` on a cache miss."""
    dataset = Dataset(environment.directory / "data" / compute_cache_key(parameters))
    if not dataset.resolutions_path.exists():
        dataset.directory.mkdir(parents=True, exist_ok=True)
        trades, resolutions = generate_tables()
        batches = (batch.drop_columns("truth") for batch in trades)
        first_batch = next(batches)
        with pq.ParquetWriter(dataset.trades_path, first_batch.schema) as writer:
            writer.write_table(first_batch)
            for batch in batches:
                writer.write_table(batch)
        pq.write_table(resolutions, dataset.resolutions_path)
    return dataset


def ensure_simulated_dataset(environment: Environment, scenario: Scenario) -> Dataset:
    def generate_tables() -> Tables:
        simulation = simulate(scenario)
        return simulation.batches(), simulation.resolutions

    return ensure_dataset(environment, scenario, generate_tables)
