"""A small simulated feed, and the result of backtesting it."""

import functools
from dataclasses import dataclass

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from probbot.engine.loop import run_engine
from probbot.events.encode import encode_json_lines
from probbot.history.simulate import preset, simulate
from probbot.settings.engine import Settings

SETTINGS = {
    # Short enough that markets are evicted, and stakes placed, within the feed's two weeks.
    "time": {"refresh": 3 * 3600, "horizon": 2 * 86400, "expiry": 3 * 86400},
    "money": {
        "min_events": 20,
        "min_periods": 4,
        "caution": 0.5,
        "cluster_cap": 0.01,
        "bankroll": 10_000,
    },
}


@dataclass(frozen=True, eq=False)
class Feed:
    """Trades and resolutions, each in time order."""

    trades: pa.Table
    resolutions: pa.Table

    def get_time_at(self, fraction):
        """Return the time, in microseconds, by which `fraction` of the trades have occurred."""
        return self.trades["ts"][int(fraction * (len(self.trades) - 1))].value

    @property
    def span(self):
        """The times of the first and the last event."""
        tables = self.trades, self.resolutions
        times = pa.concat_arrays([get_timestamps(table).combine_chunks() for table in tables])
        return pc.min(times).as_py(), pc.max(times).as_py()

    def slice_by_time(self, after, until):
        def filter_table(table):
            times = get_timestamps(table)
            return table.filter(pc.and_(pc.greater(times, after), pc.less_equal(times, until)))

        return Feed(filter_table(self.trades), filter_table(self.resolutions))


def get_timestamps(table):
    return table["ts"].cast(pa.int64())


def simulate_feed(seed, **overrides):
    """The feed has quotes, fees, clusters, ties, void markets, and some that never resolve."""
    scenario = preset(
        "demo",
        seed=seed,
        events=1200,
        days=14,
        trades_per_event=16,
        slope=3,
        biased_categories=None,
        underlyings=150,
        ties=0.3,
        void=0.03,
        unresolved=0.03,
    )
    simulated = simulate(scenario.but(**overrides))
    return Feed(simulated.trades.drop_columns("truth"), simulated.resolutions)


@dataclass(frozen=True)
class BacktestResult:
    """Signals by id and posteriors by bucket, as parsed JSON, and the engine's counts."""

    signals: dict
    posteriors: dict
    counts: dict


def run_backtest(settings, feed):
    """Most tests compare with the same backtest, so its result is cached."""
    return _run_cached_backtest(orjson.dumps(settings.dump_engine_settings()), feed)


@functools.lru_cache(maxsize=4)
def _run_cached_backtest(settings_json, feed):
    settings = Settings.model_validate_json(settings_json)
    outputs = list(run_engine(settings, [feed.trades], [feed.resolutions]))
    engine = outputs[-1].engine
    signals = _index_rows(pa.concat_tables(output.signals for output in outputs), "id")
    posteriors = _index_rows(engine.model.evidence.get_posteriors(), "bucket")
    return BacktestResult(signals, posteriors, engine.get_counts())


def _index_rows(table, column):
    return {row[column]: row for row in map(orjson.loads, encode_json_lines(table))}
