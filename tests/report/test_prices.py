import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from probbot.engine.batch import Batch
from probbot.events.validation import check_events
from probbot.features.hierarchy import Features
from probbot.history.files import read_events
from probbot.history.simulate import preset, simulate
from probbot.report.prices import PriceCounts
from probbot.report.resolution_index import ResolutionIndex
from probbot.report.slopes import fit_calibration_slopes
from probbot.settings.model import ModelSettings

WIN_COUNT_QUERY = """
with settled as (
    select round(price * 100)::int as cents, taker, result
    from trades join resolutions using (venue, market) where result <> 'void'
), parties as (
    select if(taker = 'yes', cents, 100 - cents) as cents, true as is_taker, taker = result as won
    from settled
    union all
    select if(taker = 'yes', 100 - cents, cents), false, taker <> result from settled
)
select cents, count_if(is_taker), count_if(is_taker and won),
    count_if(not is_taker), count_if(not is_taker and won)
from parties group by cents order by cents
"""
COLUMNS = ("cents", "taker_trades", "taker_wins", "maker_trades", "maker_wins")


def count_prices(trades, resolutions):
    counts, features = PriceCounts(ResolutionIndex([resolutions])), Features(ModelSettings())
    for start in range(0, len(trades), 50_000):
        batch = Batch.from_table(trades.slice(start, 50_000), features)
        counts.add(batch.table, batch.trades)
    return counts


def build_events(event_kind, **columns):
    return check_events(event_kind, pa.table(columns)).events


def assert_equal_to_sql(trades, resolutions):
    actual = [
        tuple(map(row.get, COLUMNS))
        for row in count_prices(trades, resolutions).compute_win_rates()
    ]
    with duckdb.connect() as database:
        database.register("trades", trades).register("resolutions", resolutions)
        assert actual == database.sql(WIN_COUNT_QUERY).fetchall()


def test_win_rates_match_sql():
    data = simulate(preset("spread", events=2000, void=0.1, unresolved=0.1))
    assert_equal_to_sql(data.trades, data.resolutions)


def test_win_rates_on_kalshi_weather_match_sql(real_data_directory):
    directory = real_data_directory / "data" / "kalshi-weather"
    trades, resolutions = (
        pa.concat_tables(read_events(name, directory / f"{name}.parquet"))
        for name in ("trades", "resolutions")
    )
    assert_equal_to_sql(trades, resolutions)


def test_beckers_counts_reproduce_his_published_rates_at_one_cent(real_data_directory):
    published = pyarrow.csv.read_csv(
        real_data_directory / "data" / "becker-win-rate-by-price.csv"
    ).to_pylist()
    # The counterparty of a maker at 1¢ is a taker at 99¢, who here buys NO.
    trade_counts = [
        int(count)
        for row in (published[0], published[-1])
        for count in (row["taker_wins"], row["taker_trades"] - row["taker_wins"])
    ]
    trade_types = build_events(
        "trades",
        market=["yes", "no", "no", "yes"],
        taker=["yes", "yes", "no", "no"],
        price=[0.01] * 4,
        ts=["2024-01-01"] * 4,
    )
    resolutions = build_events(
        "resolutions", market=["yes", "no"], result=["yes", "no"], ts=["2024-02-01"] * 2
    )
    one_cent = count_prices(
        trade_types.take(np.repeat(np.arange(4), trade_counts)), resolutions
    ).compute_win_rates()[0]
    rates = [round(100 * one_cent[f"{buyer}_rate"], 2) for buyer in ("taker", "maker", "both")]
    assert rates == [0.43, 1.57, 0.91]


def test_trade_without_taker_counts_under_both_with_the_corrected_result():
    trades = build_events("trades", market=["m"], venue=["a"], price=[0.3], ts=["2024-01-01"])
    resolutions = build_events(
        "resolutions",
        market=["m"] * 3,
        venue=["a", None, "b"],
        result=["no", "yes", "no"],
        ts=["2024-01-02", "2024-01-03", "2024-01-04"],
    )
    rows = count_prices(trades, resolutions).compute_win_rates()
    actual = [(row["cents"], row["taker_rate"], row["both_rate"]) for row in rows]
    assert actual == [(30, None, 1), (70, None, 0)]


def test_slopes_detect_the_biased_categories():
    data = simulate(preset("partly-biased", slope=1.5, categories=3))
    slopes = fit_calibration_slopes(count_prices(data.trades, data.resolutions))
    overall = [row for row in slopes if row["category"] and row["time_to_close"] is None]
    assert sorted(row["slope"] for row in overall) == pytest.approx([1, 1.5, 1.5], abs=0.12)
    assert {row["time_to_close"] for row in slopes} == {None, "under 1h", "1-6h", "6-24h", "1-7d"}


def test_slope_interval_has_nominal_coverage_with_clustered_trades():
    datasets = (
        simulate(preset("fair", seed=seed, events=1000, categories=1)) for seed in range(40)
    )
    overall = [
        fit_calibration_slopes(count_prices(data.trades, data.resolutions))[0] for data in datasets
    ]
    assert sum(row["low"] < 1 < row["high"] for row in overall) >= 35
    assert np.mean([row["high"] - row["low"] for row in overall]) < 0.6


def test_categories_beyond_the_limit_count_in_the_overall_slope():
    data = simulate(preset("fair", events=3000, categories=500))
    counts = count_prices(data.trades, data.resolutions)
    assert len(set(counts.category_names)) == 100
    assert fit_calibration_slopes(counts)[0]["trades"] == len(data.trades)
