"""Runs a scenario, and presents the result as tables of trades and resolutions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from probbot.events.kinds import RESOLUTION_SPEC, TRADE_SPEC
from probbot.events.schema import TIME
from probbot.history.arrays import Mask
from probbot.history.simulate import labels, prices, schedule
from probbot.history.simulate.outcomes import Outcomes, sample_outcomes
from probbot.history.simulate.scenario import Scenario
from probbot.history.simulate.schedule import FloatArray, IntArray
from probbot.history.units import DAY

_BATCH_ROWS = 250_000
"""Each batch has its own random stream, so changing this changes the output for a seed."""


@dataclass(frozen=True)
class Simulated:
    """Simulated trades and resolutions, each in time order. Trade tables are built on demand."""

    scenario: Scenario
    resolutions: pa.Table
    won: Mask
    """For each trade, whether its market's outcome is YES, even if it has no resolution."""
    _market_columns: pa.Table
    """One row per market. The arrays below have one element per trade."""
    _market_index: IntArray
    _ts: IntArray
    _true_probability: FloatArray
    _midpoint: FloatArray
    _buys_yes: Mask

    @cached_property
    def trades(self) -> pa.Table:
        """All trades. Column `truth` is the probability of YES given all public information."""
        return pa.concat_tables(self.batches())

    def batches(self) -> Iterator[pa.Table]:
        """Yield `trades` in batches of 250,000 rows, without keeping them in memory."""
        for start in range(0, max(len(self._ts), 1), _BATCH_ROWS):
            yield self._build_batch(slice(start, start + _BATCH_ROWS))

    def _build_batch(self, rows: slice) -> pa.Table:
        scenario = self.scenario
        rng = np.random.default_rng([scenario.seed, 1, rows.start])
        quoted = prices.quote_trades(scenario, self._midpoint[rows], self._buys_yes[rows])
        count = len(quoted.price)
        markets = self._market_columns.take(self._market_index[rows])
        columns = dict(zip(markets.column_names, markets.columns, strict=True))
        columns |= {
            "venue": pa.repeat(labels.VENUE, count),
            "ts": self._ts[rows],
            "price": quoted.price,
        }
        if scenario.takers:
            columns["taker"] = pa.array(["no", "yes"]).take(quoted.buys_yes.astype(np.int8))
        if scenario.sizes:
            columns["size"] = np.ceil(rng.lognormal(3, 1.3, count))
        if scenario.quotes:
            columns |= {"bid": quoted.bid, "ask": quoted.ask}
        if scenario.quotes and scenario.sizes:
            bid_depth, ask_depth = np.ceil(rng.lognormal(5, 1, (2, count)))
            columns["bid_size"] = bid_depth * (quoted.bid > 0)
            columns["ask_size"] = ask_depth * (quoted.ask < 1)
        if scenario.tick not in (0, 0.01):
            columns["tick"] = np.full(count, scenario.tick)
        if scenario.fee_rate is not None:
            columns["fee_rate"] = np.full(count, scenario.fee_rate)
        if scenario.labels:
            columns["id"] = labels.generate_trade_ids(count, rng)
        fields = [field for field in TRADE_SPEC.schema if field.name in columns]
        columns["truth"] = self._true_probability[rows]
        return pa.table(columns, schema=pa.schema([*fields, ("truth", pa.float64())]))


def simulate(scenario: Scenario) -> Simulated:
    """Run `scenario`. Equal scenarios give identical data."""
    rng = np.random.default_rng(scenario.seed)
    events = schedule.sample_events(scenario, rng)
    markets = schedule.sample_markets(events, rng)
    candidates = schedule.sample_trades(scenario, events, rng)
    outcomes = sample_outcomes(events, markets, candidates, scenario.correlation, rng)
    midpoint = prices.compute_midpoints(
        scenario, outcomes.true_probability, events.category[candidates.event_index], candidates.ts
    )

    # Both conditions are public information, so dropping trades does not bias the rest.
    keep = candidates.ts < outcomes.settles_at[candidates.event_index]
    if not scenario.clip:
        keep &= prices.is_within_price_limits(scenario, midpoint)
    rows = _select_in_time_order(keep, candidates.ts)
    market_index, start_time = candidates.market_index[rows], schedule.get_start_time(scenario)
    market_labels = labels.build_market_labels(scenario, events, markets)
    closes_at = pa.array(start_time + events.closes_at[markets.event_index], TIME)
    return Simulated(
        scenario,
        _build_resolutions(scenario, market_labels["market"], markets.event_index, outcomes, rng),
        outcomes.won[market_index],
        market_labels.append_column("closes_at", closes_at),
        market_index,
        start_time + candidates.ts[rows],
        outcomes.true_probability[rows],
        midpoint[rows],
        candidates.buys_yes[rows],
    )


def _build_resolutions(
    scenario: Scenario,
    market_names: pa.ChunkedArray,
    event_index: IntArray,
    outcomes: Outcomes,
    rng: np.random.Generator,
) -> pa.Table:
    # One uniform variate per event: its low tail is void, and its high tail is unresolved.
    variate = rng.random(scenario.events)[event_index]
    ts = outcomes.settles_at[event_index]
    is_published = (variate < 1 - scenario.unresolved) & (ts >= 0)
    if scenario.cut_off:
        is_published &= ts <= scenario.days * DAY
    rows = _select_in_time_order(is_published, ts)
    result_codes = np.where(variate < scenario.void, 2, outcomes.won)
    columns = {
        "venue": pa.repeat(labels.VENUE, len(rows)),
        "market": market_names.take(rows),
        "ts": schedule.get_start_time(scenario) + ts[rows],
        "result": pa.array(["no", "yes", "void"]).take(result_codes[rows]),
    }
    return pa.table(columns, schema=RESOLUTION_SPEC.schema)


def _select_in_time_order(mask: Mask, ts: IntArray) -> IntArray:
    """Return the indices that `mask` selects, stably sorted by `ts`."""
    indices = np.flatnonzero(mask)
    return indices[np.argsort(ts[indices], kind="stable")]
