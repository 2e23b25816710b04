"""Parses numbers with locale-specific separators, and currency or percent signs."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.arrays import Mask, is_numeric, is_text, to_mask
from probbot.history.cells.text import nullify_missing
from probbot.history.formats.chunk import Chunk

HUNDREDTHS_PATTERN = r"(?i)[\d\s\pZ](%|¢|c)$"
"""A percent or cent suffix."""

_UNIT_SYMBOL_PATTERN = r"(?i)^[$€£]\pZ*|\pZ*[%¢c$€£]$"


def infer_decimal_mark(chunk: Chunk, field_names: Iterable[str]) -> str | None:
    """Return the decimal mark of most distinct unambiguous numbers, or None for a tie."""
    counts = dict.fromkeys(".,", 0)
    for name in field_names:
        if is_text(chunk.columns[name]):
            values = _strip_unit_symbols(pc.unique(chunk.columns[name]))
            fits_point, fits_comma = (
                to_mask(pc.match_substring_regex(values, _build_number_pattern(mark)))
                for mark in ".,"
            )
            counts["."] += int((fits_point & ~fits_comma).sum())
            counts[","] += int((fits_comma & ~fits_point).sum())
    return None if counts["."] == counts[","] else max(counts, key=counts.__getitem__)


def parse_numbers(chunk: Chunk, field_name: str, decimal_mark: str | None) -> tuple[pa.Array, Mask]:
    """Return a column as floats, and the mask of its invalid cells. 5% and 5¢ are 0.05.

    If `decimal_mark` is None, a number such as 1,234 raises `InvalidInput`.
    """
    cells = chunk.columns[field_name]
    if not is_text(cells):
        return _cast_to_float(chunk, field_name), to_mask(pa.repeat(False, len(cells)))
    # Prices and sizes repeat, so each distinct string is parsed once.
    encoded = cells.dictionary_encode()
    strings = nullify_missing(encoded.dictionary)
    stripped = _strip_unit_symbols(strings)
    if decimal_mark is None:
        # A point is ambiguous only with semicolons, which suggest a decimal-comma locale.
        marks = ".," if chunk.delimiter == ";" else ","
        is_ambiguous = pc.match_substring_regex(stripped, rf"^[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
        if is_ambiguous.true_count:
            cell = chunk.format_first_cell(field_name, to_mask(is_ambiguous.take(encoded.indices)))
            raise InvalidInput(
                f"{cell}, whose separator could mark thousands or decimals;"
                " pass --decimal . or --decimal ,"
            )
        decimal_mark = "."
    is_valid = pc.match_substring_regex(stripped, _build_number_pattern(decimal_mark))
    ungrouped = pc.replace_substring_regex(
        pc.if_else(is_valid, stripped, None), rf"[^-+\deE{decimal_mark}]", ""
    )
    numbers = pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())
    is_hundredths = pc.match_substring_regex(strings, HUNDREDTHS_PATTERN)
    numbers = pc.if_else(is_hundredths, pc.divide(numbers, 100.0), numbers)
    return numbers.take(encoded.indices), to_mask(pc.invert(is_valid).take(encoded.indices))


def read_numbers(chunk: Chunk, field_name: str, decimal_mark: str | None) -> pa.Array:
    """Return a column as floats, and reject the rows whose cell is not a number."""
    numbers, is_invalid = parse_numbers(chunk, field_name, decimal_mark)
    reason = f"which is not a number such as 12{decimal_mark or '.'}5"
    chunk.reject_rows(field_name, is_invalid, reason)
    return numbers


def _cast_to_float(chunk: Chunk, field_name: str) -> pa.Array:
    cells = chunk.columns[field_name]
    if not is_numeric(cells):
        raise InvalidInput(chunk.format_type_error(field_name, "numbers"))
    if cells.type == pa.float32() or pa.types.is_decimal(cells.type):
        # A direct cast widens 0.07 to 0.0700000003, which can lie in the next price band.
        cells = cells.cast(pa.string())
    return cells.cast(pa.float64(), safe=False)


def _strip_unit_symbols(strings: pa.Array) -> pa.Array:
    """Remove currency and percent signs, and replace the Unicode minus sign with a hyphen."""
    stripped = pc.replace_substring_regex(strings, _UNIT_SYMBOL_PATTERN, "")
    return pc.replace_substring(stripped, "−", "-")


def _build_number_pattern(decimal_mark: str) -> str:
    group_separator = rf"[{'.,'.replace(decimal_mark, '')}'’\pZ]"
    integer = rf"(\d+|[1-9]\d{{0,2}}({group_separator}\d{{3}})+)"
    return rf"^[-+]?({integer}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][-+]?\d+)?$"
