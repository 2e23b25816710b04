"""Normalization of custom features, so that a value's code does not depend on its Arrow type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def get_custom_column(table: pa.Table, name: str) -> pa.Array:
    """Return the field `name` of the `features` struct, or nulls if it is absent or nested."""
    if "features" in table.column_names:
        features = table["features"]
        if pa.types.is_struct(features.type) and features.type.get_field_index(name) >= 0:
            column = pc.struct_field(features, [name]).combine_chunks()
            if pa.types.is_dictionary(column.type):
                return column.dictionary_decode()
            if not pa.types.is_nested(column.type):
                return column
    return pa.nulls(table.num_rows)


def to_categories(column: pa.Array) -> pa.Array:
    """Return the canonical string of each value.

    >>> to_categories(pa.array([1.0, 2.5, float("nan")])).to_pylist()
    ['1', '2.5', None]
    >>> to_categories(pa.array(["1.0", "True", "007"])).to_pylist()
    ['1', 'true', '007']
    """
    if pa.types.is_floating(column.type):
        is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.if_else(is_integer, column, None).cast(pa.int64(), safe=False)
        fractions = pc.if_else(pc.is_nan(column), None, column)
        return pc.coalesce(integers.cast(pa.string()), fractions.cast(pa.string()))
    text = pc.replace_substring_regex(column.cast(pa.string()), r"^(-?\d+)\.0+$", r"\1")
    is_boolean = pc.match_substring_regex(text, "^(true|false)$", ignore_case=True)
    return pc.if_else(is_boolean, pc.ascii_lower(text), text)


def to_numbers(column: pa.Array) -> NDArray[np.float64]:
    """Return the values as floats: 0 or 1 for a boolean, and NaN for any other non-number.

    >>> to_numbers(pa.array(["2.5", "true", "n/a", None])).tolist()
    [2.5, 1.0, nan, nan]
    """
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        text = pc.utf8_trim_whitespace(to_categories(column))
        booleans = pc.index_in(text, pa.array(["false", "true"])).cast(pa.string())
        column = pc.if_else(pc.match_substring_regex(text, _NUMBER_PATTERN), text, booleans)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
