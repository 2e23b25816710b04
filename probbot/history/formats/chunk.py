"""The unit of reading: consecutive rows of one file, with their locations and errors."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from probbot.history.arrays import Mask

BATCH_ROWS = 131_072


class HeaderMatcher(Protocol):
    """Selects the columns to read from a file's header."""

    def count_required(self, header: list[str]) -> int:
        """Return how many required fields have a column in `header`."""

    def match_columns(self, header: list[str], path: Path) -> dict[str, int]:
        """Return each field's index in `header`. Raise `InvalidInput` if one is missing."""


@dataclass
class Chunk:
    """Consecutive rows as stored in a file. A row that could not be parsed has only null cells."""

    path: Path
    columns: dict[str, pa.Array]
    """The cells of each field."""
    source_names: dict[str, str]
    """The file's column name for each field."""
    record_numbers: npt.NDArray[np.int64]
    """Each row's 1-based number in the file, for messages."""
    record_label: str = "line"
    """What `record_numbers` count, such as "line" or "row"."""
    delimiter: str | None = None
    """None for Parquet and JSON, whose decimal mark is a point in every locale."""
    is_typed: bool = False
    """Whether the format stores column types, as Parquet does. Otherwise every cell is text."""
    errors: dict[int, str] = field(default_factory=dict)
    """The first error of each bad row, by the row's index in the chunk."""

    def __len__(self) -> int:
        return len(self.record_numbers)

    def format_location(self, row_index: int) -> str:
        """Return text such as "trades.csv, line 4"."""
        return f"{self.path}, {self.record_label} {self.record_numbers[row_index]}"

    def format_cell(self, field_name: str, row_index: int) -> str:
        """Return text such as "'ts' has 'soon'", with the value truncated and escaped."""
        value = self.columns[field_name][row_index].as_py()
        value_text = "no value" if value is None else repr(str(value)[:60])
        return f"{self.source_names[field_name]!r} has {value_text}"

    def format_first_cell(self, field_name: str, mask: Mask) -> str:
        """Return the location, column name and value of the first cell that `mask` selects."""
        row_index = int(mask.argmax())
        return f"{self.format_location(row_index)}: {self.format_cell(field_name, row_index)}"

    def format_type_error(self, field_name: str, expected: str) -> str:
        return (
            f"{self.path}: column {self.source_names[field_name]!r} has type"
            f" {self.columns[field_name].type}; expected {expected}"
        )

    def reject_rows(self, field_name: str, mask: Mask, reason: str) -> None:
        """Record `reason` for each row that `mask` selects, unless the row already has an error."""
        for row_index in np.flatnonzero(mask).tolist():
            if row_index not in self.errors:
                self.errors[row_index] = f"{self.format_cell(field_name, row_index)}, {reason}"
