"""Low-cardinality text columns, which stay dictionary-encoded from the input to the engine."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.events.kinds import EVENT_SPECS

DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())

LOW_CARDINALITY_FIELDS = tuple(
    dict.fromkeys(
        field.name
        for spec in EVENT_SPECS.values()
        for field in spec.fields
        if field.low_cardinality
    )
)
"""The fields whose columns may have the type `DICTIONARY_TYPE` in a table of validated events."""

_MIN_TAKE_ROWS = 30
"""Below this row count, indexing each row is faster than the fixed cost of Arrow's `take`."""


def is_supported_dictionary(name: str, column: pa.Array) -> bool:
    """Return whether the column of field `name` is dictionary-encoded and may remain so."""
    return (
        name in LOW_CARDINALITY_FIELDS
        and column.type == DICTIONARY_TYPE
        and not column.dictionary.null_count
    )


def cast_label_columns(data_type: pa.DataType, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Cast the `LOW_CARDINALITY_FIELDS` of each table to `DICTIONARY_TYPE` or to string."""
    for table in tables:
        for index, field in enumerate(table.schema):
            if field.name in LOW_CARDINALITY_FIELDS and field.type != data_type:
                table = table.set_column(index, field.name, table[index].cast(data_type))
        yield table


def compact_dictionary(column: pa.Array) -> pa.Array:
    """Return a dictionary-encoded column without the dictionary values that no row references.

    >>> column = pa.array(["a", "b", None, "b"], DICTIONARY_TYPE)
    >>> compact_dictionary(column[1:]).dictionary.to_pylist()
    ['b']
    """
    is_used = np.zeros(len(column.dictionary), bool)
    is_used[column.indices.drop_null().to_numpy()] = True
    indices = pa.array(is_used.cumsum(dtype=np.int32) - 1).take(column.indices)
    return pa.DictionaryArray.from_arrays(indices, column.dictionary.filter(is_used), safe=False)


def take_strings(column: pa.Array | pa.ChunkedArray, rows: NDArray[np.integer]) -> list[str | None]:
    """Return the values at the indices `rows` of a string or dictionary-encoded column."""
    if len(rows) < _MIN_TAKE_ROWS:
        return [column[row].as_py() for row in rows.tolist()]
    strings: list[str | None] = column.take(rows).cast(pa.string()).to_pylist()
    return strings
