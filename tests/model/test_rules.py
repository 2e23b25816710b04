"""The nine rules of docs/model.md. Where possible, a test includes a control without the rule."""

import numpy as np
import pyarrow as pa
import pytest

from tests.model.markets import (
    make_resolutions,
    make_trades,
    run_model,
    run_single_trade_markets,
    simulate_preset,
    to_timestamps,
)

COUNTS_ONLY = {"anchor": "none", "features": (), "half_life": "none"}


def test_an_event_with_many_trades_and_markets_is_one_trial_at_its_first_price():
    prices = np.r_[0.3, np.full(9999, 0.9)]
    trade_table = make_trades(
        np.linspace(0, 1, 10_000), prices, np.arange(10_000) % 4, event=["e"] * 10_000
    )
    root = run_model(
        trade_table, make_resolutions(2, [True, False, False, False]), **COUNTS_ONLY
    ).buckets["all"]
    assert (root["n"], root["wins"], root["price"]) == (1, 1, 0.3)


def test_repeated_trades_in_one_event_do_not_reduce_the_trend_variance():
    market = np.repeat(np.arange(100), 40)
    custom_features = pa.StructArray.from_arrays([np.arange(4000) % 40], ["segment"])
    trade_table, won = (
        make_trades(market, 0.5, market, features=custom_features),
        np.arange(100) % 7 % 2 == 0,
    )
    assert not run_model(
        trade_table, make_resolutions(np.arange(100) + 0.5, won), features=("segment",)
    ).outside.any()


def test_a_fair_price_at_the_edge_of_its_band_is_inside_the_interval():
    price = np.random.default_rng(1).uniform(0.05, 0.95, 6000)
    arguments = np.linspace(0, 60, 6000), price, price, 2
    two_bands = {"cuts": {"price": [0.5]}}
    assert run_single_trade_markets(*arguments, two_bands).outside.mean() < 0.01
    assert run_single_trade_markets(*arguments, two_bands | {"anchor": "none"}).outside.mean() > 0.5


def test_many_fair_buckets_give_no_signal():
    category = np.random.default_rng(3).integers(300, size=20_000).astype(str)
    arguments = np.linspace(0, 60, 20_000), 0.5, 0.5, 4
    assert run_single_trade_markets(*arguments, category=category).outside.mean() < 0.002
    assert (
        run_single_trade_markets(*arguments, {"anchor": "none"}, category=category).outside.mean()
        > 0.02
    )


def test_a_new_bucket_starts_from_its_parent():
    category = ["old"] * 1999 + ["new"]
    run = run_single_trade_markets(np.linspace(0, 60, 2000), 0.3, 0.5, category=category)
    assert run.priced["prob"][-1] == pytest.approx(0.5, abs=0.04)
    assert "category" not in run.evidence.get_bucket_names(run.priced["bucket"][-1:])[0]


def test_trial_weights_halve_after_a_half_life():
    day = np.r_[np.zeros(28), 10]
    settings = COUNTS_ONLY | {"half_life": "10d"}
    root = run_model(
        make_trades(day, 0.5), make_resolutions(day + 0.5, np.arange(29) < 8), **settings
    ).buckets["all"]
    assert (root["n"], root["wins"]) == pytest.approx((15, 4))


def test_later_results_change_no_earlier_price():
    day, won = np.linspace(0, 40, 2000), np.arange(2000) % 2 == 0
    trade_table = make_trades(day, 0.3)
    baseline = run_model(trade_table, make_resolutions(day + 2, won)).priced["prob"]
    changed = run_model(trade_table, make_resolutions(day + 2, won | (day + 2 > 20))).priced["prob"]
    assert np.array_equal(baseline[day < 21], changed[day < 21])
    assert (baseline[day > 25] != changed[day > 25]).all()


def test_a_trade_after_its_result_is_not_a_trial():
    run = run_model(
        make_trades([0, 1.5, 5], 0.5), make_resolutions([1, 1.2, 6], True), **COUNTS_ONLY
    )
    assert run.buckets["all"]["n"] == 2


def test_the_taker_feature_separates_yes_and_no_takers():
    yes = np.arange(6000) % 2 == 0
    taker = np.where(yes, "yes", "no")
    run = run_single_trade_markets(
        np.linspace(0, 60, 6000), 0.5, np.where(yes, 0.4, 0.6), taker=taker
    )
    assert run.priced["prob"][-2:] == pytest.approx([0.4, 0.6], abs=0.03)


def test_the_move_feature_separates_a_spike_from_a_steady_price():
    day, spiked = np.linspace(0, 60, 4000), np.arange(4000) % 2 == 0
    before = np.where(spiked, 0.3, 0.6)
    market = np.tile(np.arange(4000), 2)
    trade_table = make_trades(np.r_[day, day + 1e-4], np.r_[before, np.full(4000, 0.6)], market)
    won = np.random.default_rng(5).random(4000) < before
    spike, _, steady = run_model(trade_table, make_resolutions(day + 0.1, won)).priced["prob"][-3:]
    assert spike == pytest.approx(0.3, abs=0.06)
    assert steady == pytest.approx(0.6, abs=0.04)


def test_early_results_are_deferred_until_the_scheduled_close():
    fair = simulate_preset("deadlines", life=(20, 80), days=120)
    assert run_model(fair.trades, fair.resolutions).outside.mean() < 0.01
    assert run_model(fair.trades.drop_columns("closes_at"), fair.resolutions).outside.mean() > 0.05


def test_same_day_correlation_widens_the_interval():
    day = np.repeat(np.arange(60.0), 100)
    by_day = day % 5 < 3
    shared = run_model(make_trades(day, 0.5), make_resolutions(day + 0.5, by_day))
    independent = run_model(
        make_trades(day, 0.5), make_resolutions(day + 0.5, np.arange(6000) % 5 < 3)
    )
    assert not shared.outside[day > 5].any()
    assert independent.outside[day > 30].all()


def test_overlapping_events_of_one_cluster_widen_the_interval():
    day = np.linspace(0, 60, 3000)
    trade_table, resolutions = (
        make_trades(day, 0.5, closes_at=to_timestamps(day + 30)),
        make_resolutions(day + 30, day % 0.1 < 0.07),
    )
    clustered = trade_table.append_column("cluster", pa.array(["btc"] * 3000))
    assert not run_model(clustered, resolutions).outside.any()
    assert run_model(trade_table, resolutions).outside[day > 45].all()


def test_a_fair_market_with_a_spread_gives_almost_no_taker_signals():
    fair = simulate_preset("spread", spread=0.1)
    run = run_model(fair.trades, fair.resolutions)
    assert run.outside.mean() > 0.1
    assert len(run.signals) < 0.002 * len(run.priced)


def test_a_bias_is_detected_in_a_cluster_of_independent_events():
    day = np.linspace(0, 120, 4000)
    won = np.random.default_rng(6).random(4000) < 0.58
    trade_table = make_trades(day, 0.5, closes_at=to_timestamps(day + 1), cluster=["league"] * 4000)
    assert run_model(trade_table, make_resolutions(day + 1, won)).outside[day > 100].all()
