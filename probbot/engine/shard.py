"""A shard: the markets of one partition of the trades."""

import numpy as np
from numpy.typing import NDArray

from probbot.engine.admission import AdmissionWindow
from probbot.engine.batch import Batch, MarketDescription
from probbot.engine.passes import run_compiled_passes, run_passes
from probbot.engine.render import OutputRenderer
from probbot.engine.rounds import Delta
from probbot.engine.schedule import EpochSchedule
from probbot.engine.settlement import evict_markets, join_results, settle_markets
from probbot.engine.shared_state import SharedState
from probbot.features.hierarchy import Codes, Features
from probbot.runtime.hashing import Key
from probbot.runtime.rows import Rows, define_row_type, take_rows
from probbot.runtime.state import ArrayState, JsonStateMap, StatePart
from probbot.schema.output_buffers import allocate_output_buffers
from probbot.schema.rows import CONTEXT, DAY, FILL, NEVER, SIGNAL, TRIAL
from probbot.schema.shard_tables import COUNTER_NAMES, KEY, STAKE_UNIT, ShardTables, create_tables
from probbot.settings.durations import to_microseconds
from probbot.settings.engine import Settings
from probbot.trading.signals import SignalRules

_COUNTERS = define_row_type(*((name, "i8") for name in COUNTER_NAMES))
_MAX_TRADES_PER_CALL = 32_768
_CHUNK_SIZE = 2048
"""Few enough trades that they and their markets stay in the CPU cache between compiled passes."""
_SPARE_CAPACITY = 2048
"""Operations reserved beyond those requested, so that most small calls skip the reservation."""
_LABEL_EVICTION_THRESHOLD = 256


class Shard:
    """Prices its trades from the model's snapshot, and emits their observations in each round."""

    def __init__(
        self,
        partition: int,
        settings: Settings,
        model: SharedState,
        renderer: OutputRenderer,
        id_seed: Key,
    ) -> None:
        self.partition = partition
        self.tables = create_tables()
        self.descriptions: JsonStateMap[MarketDescription] = JsonStateMap()
        self._labels: JsonStateMap[str] = JsonStateMap()
        """The text of each categorical feature code."""
        self._counters = ArrayState(np.zeros(1, _COUNTERS))
        self._round_count = ArrayState(np.zeros(1, np.int64))
        self._model, self._renderer = model, renderer
        self._features = Features(settings.model)
        self._schedule = EpochSchedule(settings.time)
        self._rules = SignalRules(
            id_seed,
            to_microseconds(settings.signals.cooldown),
            settings.signals.make,
            round(settings.money.event_cap / STAKE_UNIT),
            round(settings.money.cluster_cap / STAKE_UNIT),
        )
        self._output = allocate_output_buffers(0)
        self._rows_per_operation = {
            "visited_buckets": len(settings.model.features) + 1,
            "claims": 2,
            "settlement_queue": 0,
        }
        """The most rows that one trade, result or settlement adds to a table, if that is not 1."""
        self.reset_derived_state()

    @property
    def parts(self) -> dict[str, StatePart]:
        return {
            **self.tables,
            "names": self.descriptions,
            "labels": self._labels,
            "counters": self._counters,
            "rounds": self._round_count,
        }

    def reset_derived_state(self) -> None:
        """Recompute derived state after `parts` were loaded."""
        self._labelled_codes: set[Key] = set()
        self._reserved_operations = 0
        self._reserve_capacity(1)

    @property
    def round_count(self) -> int:
        """The number of deltas that it has emitted."""
        return int(self._round_count.array[0])

    def get_counts(self) -> dict[str, int]:
        counts = dict(zip(COUNTER_NAMES, self._counters.array.item(0), strict=True))
        return counts | {"markets": len(self.tables["markets"])}

    def process_batch(self, batch: Batch, end: int) -> None:
        """Price the unprocessed trades of `batch`, stopping at the first one at or after `end`."""
        stop = int(batch.max_ts.searchsorted(end))
        while batch.processed_count < stop:
            rows = slice(
                batch.processed_count, min(stop, batch.processed_count + _MAX_TRADES_PER_CALL)
            )
            self._run_passes(batch.trades[rows], batch.codes[rows])
            self._collect_output(batch, rows.start)
            batch.processed_count = rows.stop

    def emit_delta(self, boundary: int, results: Rows) -> Delta:
        """Join a round's `results` to the markets, and emit what is due by `boundary`."""
        withdrawal_ts = boundary + self._schedule.learning_delay
        queue = self.tables["settlement_queue"]
        trials, fills, releases = np.zeros(0, TRIAL), np.zeros(0, FILL), np.zeros(0, KEY)
        if len(results):
            join_results(self._reserve_capacity(len(results)), results, self._schedule.horizon)
        next_due = NEVER
        if len(queue):
            rows = queue.rows
            slots = rows["market"][(rows["due"] <= boundary) & (rows["market"] != 0)]
            if len(slots):
                trials, fills = self._settle_markets(slots, boundary, withdrawal_ts)
            if len(queue):
                rows = queue.rows
                next_due = int(rows["due"][rows["market"] != 0].min())
        contexts, labels = self._get_contexts(trials)
        if boundary // DAY > self._model.boundary // DAY:
            releases = self._evict_expired(boundary, withdrawal_ts)
        self._round_count.array[0] += 1
        exposure, claims = (self.tables[name].pop_all() for name in ("exposure", "claims"))
        return Delta(
            self.partition, next_due, labels, trials, fills, contexts, exposure, claims, releases
        )

    def _run_passes(self, trades: Rows, codes: Codes) -> None:
        if len(trades) > len(self._output.new_contexts):
            self._output = allocate_output_buffers(min(2 * len(trades), _MAX_TRADES_PER_CALL))
        self._output.counts[0] = 0, 0, 0
        model, schedule = self._model, self._schedule
        boundary, horizon = model.boundary, schedule.horizon
        # The textbook model, and the default one below `min_trials`, are priced in Python.
        pricing = model.evidence.get_pricing()
        (run_compiled_passes if pricing else run_passes)(
            self._reserve_capacity(len(trades)),
            trades,
            codes,
            self._output,
            model.recent_results.slots,
            AdmissionWindow(boundary + schedule.learning_delay, boundary - horizon, horizon),
            self._features.layout,
            self._rules,
            model.record.order_context,
            model.clusters.slots,
            pricing or model.evidence.price_trades,
            _CHUNK_SIZE if pricing else len(trades),
        )

    def _collect_output(self, batch: Batch, first_index: int) -> None:
        """Move the output buffers to the outbox, and keep the text that they need from `batch`."""
        output = self._output
        signal_count, fill_count, context_count = output.counts.item(0)
        if context_count:
            self._store_labels(batch, output.new_contexts[:context_count] + first_index)
        if fill_count:
            self._renderer.add_fills(take_rows(output.fills, np.arange(fill_count)))
        if signal_count:
            signals = take_rows(output.signals, np.arange(signal_count))
            self._store_descriptions(batch, signals, output.causes[:signal_count] + first_index)
            self._emit_signals(signals)

    def _store_labels(self, batch: Batch, indices: NDArray[np.int64]) -> None:
        codes = batch.codes[indices].ravel().tolist()
        if not self._labelled_codes.issuperset(codes):
            labels = self._features.collect_labels(batch.table, indices + batch.table_offset)
            self._labels.put(labels.items())
            self._labelled_codes.update(codes)

    def _store_descriptions(self, batch: Batch, signals: Rows, indices: NDArray[np.int64]) -> None:
        first_indices: dict[Key, int] = {}
        for market, index in zip(signals["market"].tolist(), indices.tolist(), strict=True):
            if market not in self.descriptions.values:
                first_indices.setdefault(market, index)
        if first_indices:
            descriptions = batch.describe_markets(np.array([*first_indices.values()]))
            self.descriptions.put(zip(first_indices, descriptions, strict=True))

    def _emit_signals(self, signals: Rows) -> None:
        if len(signals):
            markets = signals["market"].tolist()
            self._renderer.add_signals(signals, [self.descriptions.values[key] for key in markets])

    def _settle_markets(
        self, slots: NDArray[np.int32], boundary: int, withdrawal_ts: int
    ) -> tuple[Rows, Rows]:
        """Return the trials and fills to emit, in an order that does not depend on the slots."""
        tables = self._reserve_capacity(len(slots))
        markets = tables.markets.rows
        event_keys = tables.events.rows["key"][markets["event"][slots]]
        slots = slots[np.lexsort((markets["key"][slots], event_keys))]
        capacity = 2 * int(markets["observation_count"][slots].sum())  # with retractions
        trials, fills = np.empty(capacity, TRIAL), np.empty(capacity, FILL)
        withdrawals = np.empty(len(slots), SIGNAL)
        trial_count, fill_count, withdrawal_count = settle_markets(
            tables, slots, boundary, withdrawal_ts, trials, fills, withdrawals
        )
        self._emit_signals(take_rows(withdrawals, np.arange(withdrawal_count)))
        return take_rows(trials, np.arange(trial_count)), take_rows(fills, np.arange(fill_count))

    def _get_contexts(self, trials: Rows) -> tuple[Rows, dict[Key, str]]:
        """Return the contexts of `trials`, sorted by key, and the labels of their codes."""
        if not len(trials):
            return np.zeros(0, CONTEXT), {}
        table, labels = self.tables["contexts"], self._labels.values
        keys = np.unique_counts(trials["context"]).values  # sorts, which is faster than np.unique
        contexts = take_rows(table.rows, table.find_all(keys))
        codes = labels.keys() & set(contexts["codes"].ravel().tolist())
        return contexts, {code: labels[code] for code in codes}

    def _evict_expired(self, boundary: int, withdrawal_ts: int) -> Rows:
        """Evict markets past their retention. Return the keys of the evicted markets and events."""
        rows, schedule = self.tables["markets"].rows, self._schedule
        is_resolved = rows["result"] != 0
        ended_at = np.where(is_resolved, rows["resolved_at"], rows["closes_at"])
        active_at = np.maximum(rows["ts"], ended_at)
        retention = np.where(is_resolved, schedule.horizon, max(schedule.expiry, schedule.horizon))
        is_expired = (active_at + retention < boundary) & (active_at != 0)
        slots = np.flatnonzero(is_expired).astype(np.int32)
        market_keys, event_keys = keys = np.zeros((2, len(slots)), np.int64)
        if len(slots):
            tables, withdrawals = self._reserve_capacity(len(slots)), np.empty(len(slots), SIGNAL)
            count = evict_markets(
                tables, slots, withdrawal_ts, withdrawals, market_keys, event_keys
            )
            self._emit_signals(take_rows(withdrawals, np.arange(count)))
            self.descriptions.remove(market_keys.tolist())
        if len(self._labels.values) > _LABEL_EVICTION_THRESHOLD:
            codes_in_use = self.tables["contexts"].rows["codes"].ravel().tolist()
            self._labels.remove(self._labels.values.keys() - codes_in_use)
            self._labelled_codes.clear()
        evicted: Rows = keys[keys != 0].view(KEY)
        return evicted

    def _reserve_capacity(self, operation_count: int) -> ShardTables:
        """Return the tables, with capacity for that many trades, results or settlements."""
        if operation_count > self._reserved_operations:
            reserved = self._reserved_operations = operation_count + _SPARE_CAPACITY
            # One result can resolve a market of that name at every venue.
            self.tables["settlement_queue"].reserve_capacity(len(self.tables["markets"]) + reserved)
            slots = [
                table.reserve_capacity(reserved * self._rows_per_operation.get(name, 1))
                for name, table in self.tables.items()
            ]
            self._slots = ShardTables._make([*slots, self._counters.array.view(np.int64)])
        self._reserved_operations -= operation_count
        return self._slots
