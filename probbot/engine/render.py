"""Rendering signals as users see them: JSON lines, or a table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from probbot.engine.batch import DESCRIPTION_FIELDS, MarketDescription
from probbot.events.encode import encode_columns
from probbot.events.schema import SIGNAL_SCHEMA
from probbot.model.evidence import Evidence
from probbot.runtime.rows import Rows, concatenate_rows
from probbot.schema.rows import FILL, SIGNAL

_NUMBER_FIELDS = ("price", "prob", "low", "high", "edge", "n", "limit", "fee", "expected", "stake")
_FIELD_ORDER = SIGNAL_SCHEMA.names
_SIDE_NAMES, _ROLE_NAMES = np.array([None, "yes", "no"]), np.array(["take", "make"], object)


def format_signal_ids(keys: NDArray[np.int64]) -> pa.Array:
    """Return each key as 16 hexadecimal digits."""
    return pa.array(_format_hex(keys), pa.string())


def _format_hex(keys: NDArray[np.int64]) -> list[str]:
    return keys.astype(">i8").tobytes().hex(" ", 8).split()


class SignalBatch:
    """Signals in order, with their text. They refer to no engine, so any thread may render them."""

    def __init__(
        self,
        rows: Rows,
        descriptions: list[MarketDescription],
        bucket_names: list[str],
        bankroll: float | None,
    ) -> None:
        self.rows = rows
        self._descriptions, self._bucket_names = descriptions, bucket_names
        self._bankroll = bankroll

    def __len__(self) -> int:
        return len(self.rows)

    def to_json_lines(self) -> list[bytes]:
        """Return one JSON object for each signal, as on the signal topic."""
        if not len(self):
            return []
        times = np.datetime_as_string(self.rows["ts"].astype("M8[us]"), timezone="UTC")
        return encode_columns(self._columns | {"ts": times.tolist()})

    def to_table(self, fields: Sequence[str] = _FIELD_ORDER) -> pa.Table:
        """Return the given `fields` of the schema SIGNALS."""
        schema = pa.schema(map(SIGNAL_SCHEMA.field, fields))
        if not len(self):
            return schema.empty_table()
        columns = [
            pa.array(self._columns[field.name], field.type, from_pandas=True) for field in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    @cached_property
    def _columns(self) -> dict[str, Sequence[Any]]:
        rows = self.rows
        tradeable, withdrawn_keys = rows["stake"] > 0, rows["withdraws"].tolist()
        contracts = [None] * len(rows)
        if self._bankroll is not None:
            cost = np.where(tradeable, rows["limit"] + rows["fee"], 1)
            contracts = (rows["stake"] * self._bankroll / cost).astype(np.int64).tolist()
        withdrawn_ids = zip(withdrawn_keys, _format_hex(rows["withdraws"]), strict=True)
        columns: dict[str, Sequence[Any]] = {
            "id": _format_hex(rows["key"]),
            "status": ["withdrawn" if key else "open" for key in withdrawn_keys],
            "withdraws": [digits if key else None for key, digits in withdrawn_ids],
            "side": _SIDE_NAMES[rows["side"]].tolist(),
            "bucket": self._bucket_names,
            "role": _ROLE_NAMES[rows["role"]].tolist(),
            "contracts": contracts,
            "tradeable": tradeable.tolist(),
            **{name: rows[name].tolist() for name in ("ts", *_NUMBER_FIELDS)},
            **dict(zip(DESCRIPTION_FIELDS, zip(*self._descriptions, strict=True), strict=True)),
        }
        return {name: columns[name] for name in _FIELD_ORDER}


class OutputRenderer:
    """Accumulates the shards' signals and fills, so that many are rendered at once."""

    def __init__(self, evidence: Evidence, bankroll: float | None) -> None:
        self._evidence, self._bankroll = evidence, bankroll
        self._signals: list[Rows] = []
        self._descriptions: list[MarketDescription] = []
        self._fills: list[Rows] = []

    @property
    def has_signals(self) -> bool:
        return bool(self._descriptions)

    def add_signals(self, signals: Rows, descriptions: list[MarketDescription]) -> None:
        self._signals.append(signals)
        self._descriptions += descriptions

    def add_fills(self, fills: Rows) -> None:
        self._fills.append(fills)

    def take_signals(self) -> SignalBatch:
        rows, descriptions = concatenate_rows(self._signals, SIGNAL), self._descriptions
        self._signals, self._descriptions = [], []
        return SignalBatch(
            rows, descriptions, self._evidence.get_bucket_names(rows["bucket"]), self._bankroll
        )

    def take_fills(self) -> Rows:
        fills, self._fills = self._fills, []
        return concatenate_rows(fills, FILL)
