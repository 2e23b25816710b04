"""The `[files]` section of the settings."""

import codecs
import zoneinfo
from typing import Literal

from pydantic import Field, field_validator

from probbot.settings.section import Section

PriceUnit = Literal["probability", "cents", "percent", "odds"]


class FileSettings(Section):
    """How input files are parsed."""

    columns: dict[str, str] = Field(default_factory=dict)
    """The column for a field, such as price = "last". "resolutions.ts" maps one kind of file."""
    features: tuple[str, ...] = ()
    """Columns of the trades to read as features."""
    price_unit: PriceUnit | None = None
    """"probability", "cents", "percent" or "odds" (decimal), if the column name has no unit."""
    date_order: Literal["dmy", "mdy"] | None = None
    """The order of day and month in a date such as 01/02/24. Unset: inferred from the file."""
    time_zone: str | None = None
    """The zone of times that have none, such as "America/New_York". Unset: UTC, with a note."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a number such as 1,234. Unset: inferred from the file."""
    encoding: str = "utf-8"
    """The encoding of text files, such as "cp1252" or "utf-16"."""
    bad_rows: Literal["skip", "stop"] = "skip"
    """"skip" reports a bad row and continues; "stop" rejects the file."""

    @field_validator("time_zone")
    @classmethod
    def _validate_time_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in zoneinfo.available_timezones():
            raise ValueError(f'{name!r} is not a time zone such as "Europe/London" or "UTC"')
        return name

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f'{name!r} is not a text encoding such as "cp1252"') from None
        return codecs.lookup(name).name
