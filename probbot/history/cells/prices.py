"""Converts prices in cents, percent or decimal odds to probabilities."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.errors import InvalidInput
from probbot.history.arrays import Mask, is_text, map_distinct, to_mask
from probbot.history.cells.names import find_price_unit, normalize_name
from probbot.history.cells.numbers import HUNDREDTHS_PATTERN, read_numbers
from probbot.history.formats.chunk import Chunk
from probbot.history.settings import PriceUnit

_WHOLE_CENTS = "whole cents"
"""The unit that is inferred for Kalshi's `yes_price`, `yes_bid` and `yes_ask` columns."""


class PriceReader:
    """Reads the price columns of one file, and rejects it if the values contradict their unit."""

    def __init__(self, configured_unit: PriceUnit | None) -> None:
        self._configured_unit = configured_unit
        self._unit_by_field: dict[str, str] = {}
        self._above_one_counts: Counter[str] = Counter()
        self._fraction_counts: Counter[str] = Counter()

    def read(self, chunk: Chunk, field_name: str, decimal_mark: str | None) -> pa.Array:
        """Return a column as probabilities. Read "price" first: quotes default to its unit."""
        numbers = read_numbers(chunk, field_name, decimal_mark)
        values = numbers.to_numpy(zero_copy_only=False)
        has_symbol = np.zeros(len(values), bool)
        if is_text(chunk.columns[field_name]):
            # A cell such as 5¢ is already a probability, whatever the column's unit.
            has_symbol = to_mask(map_distinct(chunk.columns[field_name], _has_unit_symbol))
            values = np.where(has_symbol, np.nan, values)
        # 0 and 1 can denote an empty side of the book, so they are no evidence of the unit.
        is_above_one, is_fraction = (values > 1) & (values < np.inf), (values > 0) & (values < 1)
        if field_name not in self._unit_by_field and (values > 0).any():
            self._unit_by_field[field_name] = self._infer_unit(
                chunk, field_name, values, is_above_one, is_fraction
            )
        unit = self._unit_by_field.get(field_name, "probability")
        if unit == "probability":
            self._check_probabilities(chunk, field_name, is_above_one, is_fraction)
            return numbers
        if unit == "odds":
            if (is_american_odds := values <= -100).any():
                cell = chunk.format_first_cell(field_name, is_american_odds)
                raise InvalidInput(f"{cell}; only decimal odds are supported")
            chunk.reject_rows(field_name, values < 1, "but decimal odds must be at least 1")
            probabilities = pc.divide(1.0, pc.if_else(values < 1, 1.0, numbers))
            return pc.if_else(has_symbol, numbers, probabilities)
        if unit == _WHOLE_CENTS:
            chunk.reject_rows(field_name, is_fraction, "but the column is in whole cents")
        return pc.if_else(has_symbol, numbers, pc.divide(numbers, 100.0))

    def _infer_unit(
        self,
        chunk: Chunk,
        field_name: str,
        values: np.ndarray,
        is_above_one: Mask,
        is_fraction: Mask,
    ) -> str:
        """Take the unit from the column name, else from the settings, else from `values`."""
        source_name = chunk.source_names[field_name]
        has_only_fractions = is_fraction.any() and not is_above_one.any()
        if unit := find_price_unit(source_name) or self._configured_unit:
            if has_only_fractions and unit != "probability":
                raise InvalidInput(
                    f"{chunk.format_first_cell(field_name, is_fraction)} and no value above 1, so"
                    f" its unit is unlikely to be {unit}; rename it {field_name}_dollars, or"
                    " correct --price-unit"
                )
            return unit
        is_whole = values == np.rint(values)
        is_whole &= values >= 1 if field_name == "price" else is_above_one
        has_kalshi_name = normalize_name(source_name).startswith("yes")
        if has_kalshi_name and is_whole.sum() > ((is_above_one | is_fraction) & ~is_whole).sum():
            return _WHOLE_CENTS
        if has_only_fractions:
            return "probability"
        return self._unit_by_field.get("price", "probability")

    def _check_probabilities(
        self, chunk: Chunk, field_name: str, is_above_one: Mask, is_fraction: Mask
    ) -> None:
        """Raise if the values above 1 so far are the majority, or at least 20 and over 5%.

        Skipping them as bad rows would misread a file in percent: 0.5 would pass for 50%.
        """
        self._above_one_counts[field_name] += int(np.count_nonzero(is_above_one))
        self._fraction_counts[field_name] += int(np.count_nonzero(is_fraction))
        invalid_count = self._above_one_counts[field_name]
        valid_count = self._fraction_counts[field_name]
        if invalid_count > valid_count or (
            invalid_count >= 20 and invalid_count * 19 > valid_count
        ):
            raise InvalidInput(
                f"{chunk.format_first_cell(field_name, is_above_one)}, and {invalid_count:,} of its"
                " values are above 1, so they are not probabilities; pass --price-unit cents,"
                " percent or odds"
            )


def _has_unit_symbol(strings: pa.Array) -> pa.Array:
    return pc.match_substring_regex(strings, rf"{HUNDREDTHS_PATTERN}|\$")
