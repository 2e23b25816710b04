"""Streaming aggregation of outcomes, in memory proportional to the bucket count."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.cells.names import split_words
from probbot.settings.durations import to_microseconds
from probbot.stats.checks import Floats
from probbot.stats.decay import decay_factor
from probbot.stats.levels import Cuts, encode_levels

MAX_LISTED_VALUES = 12
"""The maximum number of column names or values in a message."""

_ID_COLUMNS = ("event", "market")
"""Rows with the same value in one of these columns are not independent trials."""
_MAX_ID_ROWS = 1_000_000
"""Only this many rows are checked for duplicate ids, since the check stores every id."""


@dataclass(frozen=True)
class OutcomeCounts:
    """One row for each distinct combination of features and result, in order of appearance."""

    features: dict[str, pa.ChunkedArray]
    won: pa.ChunkedArray
    weights: Floats
    """The number of input rows, decayed to the newest timestamp if there is a half-life."""
    notes: list[str]


def aggregate_outcomes(
    batches: Iterable[pa.Table],
    feature_names: Collection[str],
    cuts: Cuts,
    half_life_seconds: float | None,
) -> OutcomeCounts:
    """Group the rows of `batches` by `feature_names` and `won`, and sum their weights."""
    partial_sums: list[pa.Table] = []
    id_tables: list[pa.Table] = []
    column_names: dict[str, None] = {}
    row_count = 0
    for batch in filter(len, batches):
        column_names |= dict.fromkeys(name for name in batch.column_names if name != "won")
        if row_count < _MAX_ID_ROWS:
            id_columns = [name for name in _ID_COLUMNS if name in batch.column_names]
            id_tables.append(batch.select(id_columns)[: _MAX_ID_ROWS - row_count])
        row_count += len(batch)
        partial_sums.append(_to_weighted_rows(batch, feature_names, cuts, half_life_seconds))
        # Merging only once the row count has doubled keeps the amortized time linear.
        if sum(map(len, partial_sums)) >= 2 * len(partial_sums[0]):
            partial_sums = [_merge_sums(partial_sums, half_life_seconds)]
    if not row_count:
        raise InvalidInput("the file holds no outcomes")
    sums = _merge_sums(partial_sums, half_life_seconds)
    for name in feature_names:
        if _to_group_key(name) not in sums.column_names:
            similar_names = difflib.get_close_matches(name, column_names, MAX_LISTED_VALUES, 0)
            listing = ", ".join(map(repr, similar_names)) or "none"
            raise InvalidInput(
                f"--where {name!r} is not a feature of the file, which has {listing}"
            )
    features = {name: sums[_to_group_key(name)] for name in feature_names}
    notes = _describe_duplicate_ids(_concatenate_tables(id_tables), row_count)
    return OutcomeCounts(features, sums["won"], sums["weight"].to_numpy(), notes)


def _to_group_key(feature_name: str) -> str:
    """Return a column name for the feature that cannot collide with `weight` or `ts`."""
    return f"--where {feature_name}"


def _to_weighted_rows(
    batch: pa.Table, feature_names: Collection[str], cuts: Cuts, half_life_seconds: float | None
) -> pa.Table:
    """Convert `batch` to the schema of `_merge_sums`, with a weight of 1 for each row."""
    columns = {"won": batch["won"], "weight": np.ones(len(batch))}
    if half_life_seconds:
        columns["ts"] = _get_timestamps(batch)
    candidates = [column for column in batch.column_names if column != "won"]
    for name in feature_names:
        if name in candidates:
            matches = [name]
        else:
            matches = [column for column in candidates if split_words(column) == split_words(name)]
        if len(matches) == 1:
            columns[_to_group_key(name)] = _discretize_feature(name, batch[matches[0]], cuts)
    return pa.table(columns)


def _discretize_feature(name: str, values: pa.ChunkedArray, cuts: Cuts) -> pa.ChunkedArray:
    """Replace each value with the lower bound of its range, if the feature has cut points."""
    if pa.types.is_nested(values.type):
        raise InvalidInput(f"--where {name!r}: a column of {values.type} is not a feature")
    if name not in cuts:
        return values
    _, range_indices = encode_levels(name, values, cuts)
    return pa.chunked_array([np.array([-np.inf, *cuts[name], np.nan])[range_indices]])


def _get_timestamps(batch: pa.Table) -> pa.ChunkedArray:
    if "ts" not in batch.column_names:
        raise InvalidInput(
            "--half-life needs a column of times: name it ts, or pass --column ts=NAME"
        )
    if batch["ts"].null_count:
        raise InvalidInput("--half-life needs a time in every row, and some rows have none")
    return batch["ts"].cast(pa.int64())


def _merge_sums(partial_sums: list[pa.Table], half_life_seconds: float | None) -> pa.Table:
    """Return one row for each group, with its total weight decayed to the newest timestamp."""
    table = _concatenate_tables(partial_sums)
    weights = table["weight"].to_numpy()
    if half_life_seconds:
        timestamps = table["ts"].to_numpy()
        ages = timestamps.max() - timestamps
        weights = weights * decay_factor(ages, to_microseconds(half_life_seconds))
    keys = [name for name in table.column_names if name not in ("weight", "ts")]
    columns = {name: table[name] for name in keys}
    columns |= {"weight": weights, "row_index": pa.arange(0, len(table))}
    groups = (
        pa.table(columns)
        .group_by(keys, use_threads=False)
        .aggregate([("weight", "sum"), ("row_index", "min")])
        .sort_by("row_index_min")
    )
    sums = groups.select(keys).append_column("weight", groups["weight_sum"])
    if half_life_seconds:
        sums = sums.append_column("ts", pa.repeat(timestamps.max(), len(sums)))
    return sums


def _concatenate_tables(tables: list[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidInput(f"the files must agree on a column's type: {error}") from None


def _describe_duplicate_ids(id_table: pa.Table, row_count: int) -> list[str]:
    """Return a note if rows share an id, since the row count then overstates the sample size."""
    prefix = f"of the first {_MAX_ID_ROWS:,}, " if row_count > _MAX_ID_ROWS else ""
    for name in _ID_COLUMNS:
        if name in id_table.column_names:
            ids = id_table[name].drop_null()
            distinct_count = len(pc.unique(ids))
            if distinct_count < len(ids):
                return [
                    f"{prefix}{len(ids):,} rows share {distinct_count:,} values of {name!r}, and "
                    "each row counts as a trial: where rows share one result, the interval is too "
                    "narrow"
                ]
    return []
