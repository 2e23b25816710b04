"""Reads ids, labels and results as strings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.arrays import is_text, map_distinct, to_mask
from probbot.history.formats.chunk import Chunk

ID_FIELDS = ("market", "event", "id")

_MISSING_MARKERS = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"])
_RESULT_ALIASES = {
    "yes": "yes y true t 1 1.0 1,0 won win w hit success",
    "no": "no n false f 0 0.0 0,0 lost lose loss l miss failure",
    "void": "void voided scalar cancelled canceled refunded push 0.5 0,5",
}
_RESULT_BY_ALIAS = {
    alias: result for result, aliases in _RESULT_ALIASES.items() for alias in aliases.split()
}
_SCIENTIFIC_NOTATION_PATTERN = r"^\d[.,]\d+[eE]\+?\d\d$"
_ROUNDED_ID_REASON = "which has lost digits as a number; save ids as text"


def nullify_missing(strings: pa.Array) -> pa.Array:
    """Replace missing-value markers, such as "N/A" and "null", with null."""
    return pc.if_else(pc.is_in(pc.ascii_lower(strings), _MISSING_MARKERS), None, strings)


def read_text(chunk: Chunk, field_name: str, *, sanitize: bool) -> pa.Array:
    """Return a column as strings.

    `sanitize` is for text that an editor or a spreadsheet may have saved: it normalizes Unicode
    and rejects ids in scientific notation.
    """
    cells = chunk.columns[field_name]
    if pa.types.is_dictionary(cells.type):
        return cells
    if pa.types.is_nested(cells.type):
        raise InvalidInput(chunk.format_type_error(field_name, "text"))
    if pa.types.is_floating(cells.type):
        return _format_floats(chunk, field_name)
    if not (sanitize and is_text(cells)):
        return cells.cast(pa.string())
    if field_name in ID_FIELDS:
        is_rounded = to_mask(pc.match_substring_regex(cells, _SCIENTIFIC_NOTATION_PATTERN))
        chunk.reject_rows(field_name, is_rounded, _ROUNDED_ID_REASON)
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return map_distinct(cells, _normalize_unicode)


def read_result(chunk: Chunk, field_name: str) -> pa.Array:
    """Map known aliases to "yes", "no" or "void". Other values are left for validation."""
    return map_distinct(chunk.columns[field_name].cast(pa.string()), _normalize_results)


def _normalize_unicode(labels: pa.Array) -> pa.Array:
    """Make labels equal that differ only in no-break spaces or combining accents."""
    return pc.utf8_normalize(pc.replace_substring(labels, "\u00a0", " "), "NFC")


def _normalize_results(strings: pa.Array) -> pa.Array:
    aliases = pc.ascii_lower(pc.utf8_trim_whitespace(strings))
    alias_indices = pc.index_in(aliases, pa.array(_RESULT_BY_ALIAS.keys()))
    results = pa.array(_RESULT_BY_ALIAS.values()).take(alias_indices)
    return pc.coalesce(results, nullify_missing(strings))


def _format_floats(chunk: Chunk, field_name: str) -> pa.Array:
    """Format 12.0 as "12", since pandas stores an integer column that has nulls as floats."""
    cells = chunk.columns[field_name]
    values = cells.to_numpy(zero_copy_only=False)
    is_exact = np.abs(values) < 2 ** (np.finfo(values.dtype).nmant + 1)
    if field_name in ID_FIELDS:
        chunk.reject_rows(field_name, ~is_exact & ~np.isnan(values), _ROUNDED_ID_REASON)
    is_integer = is_exact & (values == np.rint(values))
    integer_text = pa.array(np.where(is_integer, values, 0).astype(np.int64)).cast(pa.string())
    float_text = pc.if_else(np.isnan(values), None, cells.cast(pa.string()))
    return pc.if_else(is_integer, integer_text, float_text)
