"""The signals and paper fills of a backtest."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probbot.engine.loop import EngineOutput
from probbot.engine.render import format_signal_ids
from probbot.events.schema import FILL_SCHEMA, TIME
from probbot.report.resolution_index import ResolutionIndex
from probbot.runtime.hashing import Key, hash_column
from probbot.runtime.rows import Rows, concatenate_rows, view_as_opaque
from probbot.schema.rows import FILL

_OPENED_SIGNALS = pa.schema([("id", pa.string()), ("ts", TIME), ("tradeable", pa.bool_())])


class Ledger:
    """Accumulates every fill, and a few dozen bytes for each opened signal."""

    def __init__(self, resolution_index: ResolutionIndex) -> None:
        self._resolution_index = resolution_index
        self._opened_signals = [_OPENED_SIGNALS.empty_table()]
        self._resolution_times = [np.zeros(0, np.int64)]
        """For each opened signal, the time of its market's first resolution."""
        self._fills = [FILL_SCHEMA.empty_table()]
        self._fill_observations: list[Rows] = []
        self.category_names: dict[Key, str] = {}

    def add(self, output: EngineOutput) -> None:
        if len(output.signal_batch):
            signals = output.signal_batch.to_table(
                [*_OPENED_SIGNALS.names, "market", "venue", "category"]
            )
            opened = signals.filter(output.signal_batch.rows["withdraws"] == 0)
            self._opened_signals.append(opened.select(_OPENED_SIGNALS.names))
            self._resolution_times.append(self._resolution_index.find_resolution_times(opened))
            categories = pc.unique(opened["category"]).drop_null()
            keys = hash_column(categories).tolist()
            self.category_names.update(zip(keys, categories.to_pylist(), strict=True))
        if len(fills := output.fills):
            columns = [
                format_signal_ids(fills["key"]),
                *(fills[name] for name in FILL_SCHEMA.names[1:]),
            ]
            self._fills.append(pa.table(columns, schema=FILL_SCHEMA))
        self._fill_observations.append(output.settled_fills.copy())

    def collect_opened_signals(self) -> pa.Table:
        """Return the `id`, `ts` and `tradeable` of every signal that is not a withdrawal."""
        return pa.concat_tables(self._opened_signals)

    def collect_fills(self) -> pa.Table:
        """Return the fills, settled or not, that precede their market's first resolution."""
        fills = pa.concat_tables(self._fills)
        signal_ids = self.collect_opened_signals()["id"]
        signal_index = np.asarray(pc.index_in(fills["signal"], signal_ids), np.intp)
        fill_times = np.asarray(fills["ts"].cast(pa.int64()))
        resolution_times = np.concatenate(self._resolution_times)[signal_index]
        return fills.filter(pa.array(fill_times < resolution_times))

    def collect_settled_fills(self) -> Rows:
        """Return each fill's last observation unless it is a retraction, as FILL rows by `at`."""
        observations = concatenate_rows(self._fill_observations, FILL)
        self._fill_observations = [observations]
        _, reversed_index = np.unique(observations["key"][::-1], return_index=True)
        index = len(observations) - 1 - reversed_index
        index = index[observations["sign"][index] > 0]
        index = index[np.argsort(observations["effective_at"][index], kind="stable")]
        return view_as_opaque(observations)[index].view(FILL)
