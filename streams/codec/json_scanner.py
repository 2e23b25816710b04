"""A compiled scanner that splits JSON records (RFC 8259) into string columns.

Arrow's JSON reader needs one stream and each field's type in advance, and fails as a whole on one
malformed record. This scanner validates each record separately and creates no Python object for it.
Numbers and times are left as text for Arrow to parse.

In the kernels, `data` holds the bytes of all records, `index` is a byte index into it, and `end` is
the exclusive end of the current record. A returned index of 0 means malformed input. A span is a
value's start index and length; the length is negative if the value has escape sequences, and 0 if
it is absent, null or empty.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.events.fields import FEATURES
from probbot.runtime.hashing import (
    StringBuffers,
    get_string_buffers,
    hash_bytes,
    hash_column,
    mix_keys,
)
from probbot.runtime.intrinsics import copy_bytes, load_int64
from probbot.runtime.jit import compile_inline, compile_kernel

MAX_DEPTH = 32
MAX_RECORD_BYTES = 100_000

OK, MALFORMED, TOO_DEEP, TOO_LONG, INVALID_FEATURES, WRONG_TYPE = range(6)
"""The status of a record. `WRONG_TYPE + k` means that column k does not accept its value."""

TEXT, NUMBER, ANY_SCALAR = range(3)
"""Value types, each a superset of the last: strings and integers; any number; booleans too."""

_QUOTE, _BACKSLASH, _COLON, _COMMA = b'"\\:,'
_OPEN_BRACE, _CLOSE_BRACE, _OPEN_BRACKET, _CLOSE_BRACKET = b"{}[]"
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b"-+.09eu"
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_IS_WHITESPACE = np.isin(np.arange(256), list(b" \t\r\n"))
_IS_DIGIT = np.isin(np.arange(256), list(b"0123456789"))
_HEX_VALUES = np.array(
    [int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -1 for byte in range(256)]
)
# The first four bytes of each literal, as a big-endian integer.
_TRUE, _FALS, _NULL = (int.from_bytes(word) for word in (b"true", b"fals", b"null"))
_LOW_BITS = 0x0101010101010101
_FEATURES_HASH = int(hash_column(pa.array([FEATURES]))[0])
_Bytes = NDArray[np.uint8]


class Scanner:
    """Extracts a column for each top-level field in `fields`, then for each name in `features`.

    `fields` maps a field's name to the value type that it accepts.
    """

    def __init__(self, fields: dict[str, int], features: Sequence[str]) -> None:
        field_hashes, feature_hashes = (
            hash_column(pa.array(list(names), pa.string())) for names in (fields, features)
        )
        self._key_hashes = np.array(
            [*field_hashes, *(mix_keys(_FEATURES_HASH, key_hash) for key_hash in feature_hashes)],
            np.int64,
        )
        self._accepted_types = np.array([*fields.values(), *[ANY_SCALAR] * len(features)], np.int64)

    def scan_records(self, records: pa.Array) -> tuple[list[pa.Array | None], NDArray[np.uint8]]:
        """Return the columns of the records whose status is OK, and the status of every record.

        `records` must be valid UTF-8. A column is None if no record has a value for it.
        """
        source = get_string_buffers(records.fill_null("") if records.null_count else records)
        statuses = np.zeros(len(records), np.uint8)
        spans = np.empty((len(self._key_hashes), len(records), 2), np.int32)
        column_sizes = np.zeros(len(self._key_hashes), np.int64)
        valid_count = _scan_records(
            source, self._key_hashes, self._accepted_types, spans, column_sizes, statuses
        )
        columns: list[pa.Array | None] = [None] * len(column_sizes)
        for column in np.flatnonzero(column_sizes):
            offsets = np.empty(valid_count + 1, np.int32)
            data = np.empty(column_sizes[column], np.uint8)
            validity = np.zeros(valid_count // 8 + 1, np.uint8)
            _gather_column(source.data, spans[column], offsets, data, validity)
            buffers = [pa.py_buffer(part) for part in (validity, offsets, data)]
            columns[column] = pa.Array.from_buffers(pa.string(), valid_count, buffers)
        return columns, statuses


@compile_kernel
def _scan_records(
    records: StringBuffers,
    key_hashes: NDArray[np.int64],
    accepted_types: NDArray[np.int64],
    spans: NDArray[np.int32],
    column_sizes: NDArray[np.int64],
    statuses: _Bytes,
) -> int:
    """Fill `statuses`, and the `spans` and `column_sizes` of valid records; return their count."""
    valid_count = 0
    for row in range(len(statuses)):
        for column in range(len(key_hashes)):
            spans[column, valid_count, 1] = 0
        start, end = records.offsets[row], records.offsets[row + 1]
        statuses[row] = _scan_record(
            records.data, start, end, key_hashes, accepted_types, spans[:, valid_count]
        )
        if statuses[row] == OK:
            for column in range(len(key_hashes)):
                column_sizes[column] += abs(spans[column, valid_count, 1])
            valid_count += 1
    return valid_count


@compile_inline
def _scan_record(
    data: _Bytes,
    index: int,
    end: int,
    key_hashes: NDArray[np.int64],
    accepted_types: NDArray[np.int64],
    spans: NDArray[np.int32],
) -> int:
    """Write to `spans` the span of each value whose key is in `key_hashes`; return the status."""
    if end - index > MAX_RECORD_BYTES:
        return TOO_LONG
    index = _skip_whitespace(data, index, end)
    if _get_byte(data, index, end) != _OPEN_BRACE:
        return MALFORMED
    depth = array_bits = key_hash = 0  # Bit d of `array_bits` is set if depth d is an array.
    in_features, status = False, OK
    while True:
        column = -1
        if depth and not array_bits >> depth & 1:  # In an object, a key precedes the value.
            next_index = (
                _scan_string(data, index, end)[0] if _get_byte(data, index, end) == _QUOTE else 0
            )
            if next_index == 0:
                return MALFORMED
            key_hash = hash_bytes(data, index + 1, next_index - 1)
            if depth == 1 or in_features:
                path_hash = key_hash if depth == 1 else mix_keys(_FEATURES_HASH, key_hash)
                for candidate in range(len(key_hashes)):
                    if key_hashes[candidate] == path_hash:
                        column = candidate
                        break
            index = _skip_whitespace(data, next_index, end)
            if _get_byte(data, index, end) != _COLON:
                return MALFORMED
            index = _skip_whitespace(data, index + 1, end)

        first_byte = _get_byte(data, index, end)
        is_features = depth == 1 and key_hash == _FEATURES_HASH
        if first_byte | 32 == _OPEN_BRACE:  # "[" differs from "{" only in bit 5.
            if in_features or (is_features and first_byte == _OPEN_BRACKET):
                status = INVALID_FEATURES
            elif column >= 0:
                status = WRONG_TYPE + column
            in_features = in_features or is_features
            depth += 1
            if depth > MAX_DEPTH:
                return TOO_DEEP
            array_bits = array_bits & ~(1 << depth) | (first_byte == _OPEN_BRACKET) << depth
            index = _skip_whitespace(data, index + 1, end)
            # In ASCII, "]" is "[" + 2 and "}" is "{" + 2.
            if _get_byte(data, index, end) != first_byte + 2:
                continue
        else:
            next_index, start, length, value_type = _scan_scalar(data, index, end)
            if next_index == 0:
                return MALFORMED
            if is_features and (length or first_byte == _QUOTE):
                status = INVALID_FEATURES
            if column >= 0:
                spans[column, 0], spans[column, 1] = start, length
                if value_type > accepted_types[column]:
                    status = WRONG_TYPE + column
            index = _skip_whitespace(data, next_index, end)

        # Close each object or array that ends here.
        while _get_byte(data, index, end) == (
            _CLOSE_BRACKET if array_bits >> depth & 1 else _CLOSE_BRACE
        ):
            depth -= 1
            in_features = in_features and depth > 1
            index = _skip_whitespace(data, index + 1, end)
            if depth == 0:
                return status if index == end else MALFORMED
        if _get_byte(data, index, end) != _COMMA:
            return MALFORMED
        index = _skip_whitespace(data, index + 1, end)


@compile_inline
def _scan_scalar(data: _Bytes, index: int, end: int) -> tuple[int, int, int, int]:
    """Return the end index, start index, span length and value type of the scalar at `index`."""
    first_byte = _get_byte(data, index, end)
    if first_byte == _QUOTE:
        next_index, has_escapes = _scan_string(data, index, end)
        return next_index, index + 1, (next_index - index - 2) * (-1 if has_escapes else 1), TEXT
    if first_byte > _NINE:
        word = 0
        for byte_index in range(index, index + 4):
            word = word << 8 | _get_byte(data, byte_index, end)
        if word == _FALS and _get_byte(data, index + 4, end) == _E:
            return index + 5, index, 5, ANY_SCALAR
        if word == _TRUE:
            return index + 4, index, 4, ANY_SCALAR
        return index + 4 if word == _NULL else 0, index, 0, TEXT
    next_index = index + (first_byte == _MINUS)
    integer_end = next_index = (
        next_index + 1
        if _get_byte(data, next_index, end) == _ZERO
        else _skip_digits(data, next_index, end)
    )
    if next_index and _get_byte(data, next_index, end) == _POINT:
        next_index = _skip_digits(data, next_index + 1, end)
    if next_index and _get_byte(data, next_index, end) | 32 == _E:
        sign = _get_byte(data, next_index + 1, end)
        next_index = _skip_digits(data, next_index + 1 + ((sign == _PLUS) | (sign == _MINUS)), end)
    return next_index, index, next_index - index, TEXT if next_index == integer_end else NUMBER


@compile_inline
def _scan_string(data: _Bytes, index: int, end: int) -> tuple[int, bool]:
    """Return the end index of the string that opens at `index`, and whether it has escapes."""
    has_escapes = False
    index += 1
    while True:
        while index + 8 <= end and _is_literal_text(load_int64(data, index)):
            index += 8
        byte = _get_byte(data, index, end)
        while byte >= 32 and byte != _QUOTE and byte != _BACKSLASH:
            index += 1
            byte = _get_byte(data, index, end)
        if byte != _BACKSLASH:
            return index + 1 if byte == _QUOTE else 0, has_escapes
        has_escapes = True
        index = _decode_escape(data, index, end)[0]
        if index == 0:
            return 0, has_escapes


@compile_inline
def _is_literal_text(word: int) -> bool:
    """Return whether none of the 8 bytes of `word` is a quote, a backslash or a control character.

    The method is "hasless" in Anderson, Bit Twiddling Hacks.
    """
    quotes, backslashes = word ^ _LOW_BITS * _QUOTE, word ^ _LOW_BITS * _BACKSLASH
    special = (quotes - _LOW_BITS) & ~quotes | (backslashes - _LOW_BITS) & ~backslashes
    return (special | (word - _LOW_BITS * 32) & ~word) >> 7 & _LOW_BITS == 0


@compile_kernel
def _decode_escape(data: _Bytes, index: int, end: int) -> tuple[int, int]:
    """Return the end index and the code point of the escape sequence at `index`."""
    character = _ESCAPES[_get_byte(data, index + 1, end)]
    if character:
        return index + 2, np.int64(character)  # type: ignore[return-value]
    code = _decode_hex_escape(data, index, end)
    low_surrogate = _decode_hex_escape(data, index + 6, end)
    if code >> 10 == 0x36 and low_surrogate >> 10 == 0x37:  # A UTF-16 surrogate pair.
        return index + 12, 0x10000 + ((code & 0x3FF) << 10 | low_surrogate & 0x3FF)
    return 0 if code < 0 or code >> 11 == 0x1B else index + 6, code


@compile_inline
def _decode_hex_escape(data: _Bytes, index: int, end: int) -> int:
    """Return the UTF-16 code unit of the hexadecimal escape at `index`; negative if malformed."""
    if _get_byte(data, index, end) != _BACKSLASH or _get_byte(data, index + 1, end) != _U:
        return -1
    code = 0
    for digit_index in range(index + 2, index + 6):
        code = code << 4 | _HEX_VALUES[_get_byte(data, digit_index, end)]
    return code


@compile_inline
def _skip_digits(data: _Bytes, index: int, end: int) -> int:
    next_index = index
    while _IS_DIGIT[_get_byte(data, next_index, end)]:
        next_index += 1
    return next_index if next_index > index else 0


@compile_inline
def _skip_whitespace(data: _Bytes, index: int, end: int) -> int:
    while _IS_WHITESPACE[_get_byte(data, index, end)]:
        index += 1
    return index


@compile_inline
def _get_byte(data: _Bytes, index: int, end: int) -> int:
    """Return 0 past `end`. The unsigned index avoids Numba's check for negative indices."""
    return np.int64(data[np.uint64(index)]) if index < end else 0  # type: ignore[return-value]


@compile_kernel
def _gather_column(
    data: _Bytes,
    spans: NDArray[np.int32],
    offsets: NDArray[np.int32],
    output: _Bytes,
    validity: _Bytes,
) -> None:
    """Copy the values at `spans` into the three buffers of an Arrow string array."""
    size = offsets[0] = 0
    for row in range(len(offsets) - 1):
        index, length = spans[row, 0], spans[row, 1]
        if length > 0:
            copy_bytes(output, size, data, index, length)
            size += length
        elif length < 0:
            size = _unescape_string(data, index, index - length, output, size)
        validity[row >> 3] |= (length != 0) << (row & 7)
        offsets[row + 1] = size


@compile_kernel
def _unescape_string(data: _Bytes, index: int, end: int, output: _Bytes, size: int) -> int:
    """Write `data[index:end]` unescaped to `output[size:]`, as UTF-8; return the new size."""
    while index < end:
        if data[index] != _BACKSLASH:
            output[size] = data[index]
            index, size = index + 1, size + 1
            continue
        index, code = _decode_escape(data, index, end)
        continuation_count = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        output[size] = code >> 6 * continuation_count | (
            0xFF80 >> continuation_count & 0xFF if continuation_count else 0
        )
        for byte in range(1, continuation_count + 1):
            output[size + byte] = 0x80 | code >> 6 * (continuation_count - byte) & 0x3F
        size += continuation_count + 1
    return size
