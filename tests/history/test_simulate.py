"""The simulator's statistical properties, and `probbot simulate`."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from scipy.special import logit, ndtr

from probbot.errors import InvalidInput
from probbot.events.encode import encode_json_lines
from probbot.events.validation import check_events
from probbot.history.simulate import PRESETS, Scenario, busy, preset, simulate
from probbot.history.units import DAY
from probbot.stats.clustered import clustered_mean


def to_numpy(table, name):
    """Return a column as a NumPy array, with strings as codes and times as microseconds."""
    values = table[name]
    if pa.types.is_string(values.type):
        return values.combine_chunks().dictionary_encode().indices.to_numpy()
    return (values.cast(pa.int64()) if pa.types.is_timestamp(values.type) else values).to_numpy()


def lookup_resolution_column(simulation, name):
    """Return the resolution's column `name` for each trade."""
    index = pc.index_in(simulation.trades["market"], simulation.resolutions["market"])
    return simulation.resolutions[name].take(index)


def compute_predictors(simulation):
    """Return predictors that are public information at the time of each trade."""
    trades = simulation.trades
    truth, market, ts = (to_numpy(trades, name) for name in ("truth", "market", "ts"))
    order = np.argsort(market, kind="stable")
    is_first_trade = np.diff(market[order], prepend=-1) != 0
    move, prior_trade_count = np.empty(len(ts)), np.empty(len(ts))
    move[order] = np.where(is_first_trade, 0, np.diff(truth[order], prepend=0))
    prior_trade_count[order] = np.arange(len(ts)) - np.maximum.accumulate(
        np.arange(len(ts)) * is_first_trade
    )
    time_to_close = to_numpy(trades, "closes_at") - ts
    resolutions = simulation.resolutions
    wins = np.append(0, np.cumsum(pc.equal(resolutions["result"], "yes").to_numpy()))
    resolved_count = np.searchsorted(to_numpy(resolutions, "ts"), ts, side="right")
    recent_wins = wins[resolved_count] - wins[np.maximum(resolved_count - 20, 0)]
    return {
        "intercept": np.ones(len(ts)),
        "favourite": truth - 0.5,
        "longshot": truth < 0.05,
        "move": np.sign(move),
        "first trade": prior_trade_count == 0,
        "active favourite": (prior_trade_count > 5) * (truth - 0.5),
        "late favourite": (time_to_close < np.quantile(time_to_close, 0.2)) * (truth - 0.5),
        "taker": pc.equal(trades["taker"], "yes").to_numpy() - 0.5,
        "recent results": recent_wins - recent_wins.mean(),
    }


def compute_z_scores(simulation, forecast, clusters):
    """Return the absolute clustered z-score of mean(predictor × forecast error), by predictor."""
    errors = simulation.won - forecast
    predictors = compute_predictors(simulation)
    estimates = {name: clustered_mean(x * errors, clusters) for name, x in predictors.items()}
    return {name: abs(estimate.mean / estimate.se) for name, estimate in estimates.items()}


@pytest.mark.parametrize(
    ("name", "changes", "block_days"),
    [
        ("fair", {"ties": 0.3}, None),
        ("fair", {"clip": True, "warm": True, "cut_off": True, "days": 10}, None),
        ("deadlines", {}, None),
        ("spread", {"early": 0.5}, None),
        ("biased", {}, None),
        ("correlated", {"days": 10_000}, 20),
        ("overlapping", {"days": 15_000, "life": (1, 3)}, 30),
    ],
)
def test_public_information_does_not_predict_residual_from_truth(name, changes, block_days):
    simulation = simulate(preset(name, events=100_000, trades_per_event=8, takers=True, **changes))
    clusters = to_numpy(simulation.trades, "event")
    if block_days:
        clusters = to_numpy(simulation.trades, "closes_at") // (block_days * DAY)
    z_scores = compute_z_scores(simulation, to_numpy(simulation.trades, "truth"), clusters)
    assert max(z_scores.values()) < 4, z_scores


def test_z_score_check_detects_small_price_bias():
    simulation = simulate(Scenario(events=100_000, trades_per_event=8, takers=True, slope=1.1))
    z_scores = compute_z_scores(
        simulation, to_numpy(simulation.trades, "price"), to_numpy(simulation.trades, "event")
    )
    assert z_scores["favourite"] > 8


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_gives_valid_events_in_time_order(name):
    simulation = simulate(busy(20_000, 50) if name == "busy" else preset(name, events=500))
    for kind, table in (("trades", simulation.trades), ("resolutions", simulation.resolutions)):
        assert table.num_rows > 50
        assert not check_events(kind, table).rejected
        assert (np.diff(to_numpy(table, "ts")) >= 0).all()
    assert pc.all(
        pc.less(simulation.trades["ts"], lookup_resolution_column(simulation, "ts"))
    ).as_py()
    assert pc.all(pc.less(simulation.trades["ts"], simulation.trades["closes_at"])).as_py()
    assert pc.all(
        pc.equal(pc.equal(lookup_resolution_column(simulation, "result"), "yes"), simulation.won)
    ).as_py()


def test_seed_determines_data_and_market_names():
    original, repeated, other = (
        simulate(preset("demo", events=200, seed=seed)) for seed in (1, 1, 2)
    )
    assert original.trades.equals(repeated.trades)
    assert original.resolutions.equals(repeated.resolutions)
    assert original.trades["price"][:50] != other.trades["price"][:50]
    assert not pc.any(pc.is_in(original.trades["market"], other.trades["market"])).as_py()


def test_exactly_one_sibling_market_resolves_yes():
    resolutions = simulate(Scenario(events=3000, siblings=(2, 9))).resolutions
    winners = resolutions.filter(pc.equal(resolutions["result"], "yes"))["market"].to_pylist()
    assert len(winners) == len({market.rpartition("-")[0] for market in winners}) == 3000


def test_trade_counts_are_heavy_tailed():
    counts = np.bincount(to_numpy(simulate(Scenario()).trades, "event"))
    assert counts.max() > 50 * np.median(counts)


@pytest.mark.parametrize("tick", [0.01, 0.001, 0])
def test_fair_price_is_within_half_a_tick_of_truth(tick):
    trades = simulate(Scenario(events=2000, tick=tick)).trades
    price = to_numpy(trades, "price")
    assert np.abs(price - to_numpy(trades, "truth")).max() <= tick / 2 + 1e-12
    assert (price == price.round(3)).all() == bool(tick)


def test_clip_keeps_decided_markets_trading_at_price_limits():
    trades = simulate(preset("clipped", events=2000)).trades
    price, truth = to_numpy(trades, "price"), to_numpy(trades, "truth")
    assert trades.num_rows == 50_000
    assert set(price[truth < 1e-4]) == {0.01}
    assert set(price[truth > 1 - 1e-4]) == {0.99}


@pytest.mark.parametrize("clip", [False, True])
def test_fair_quotes_bracket_truth_and_trades_execute_at_quotes(clip):
    trades = simulate(preset("spread", events=2000, clip=clip)).trades
    bid, ask, truth, price = (to_numpy(trades, name) for name in ("bid", "ask", "truth", "price"))
    assert ((bid <= truth) & (truth <= ask)).all()
    assert (ask - bid)[(bid > 0) & (ask < 1)] == pytest.approx(0.04)
    assert (price == np.where(pc.equal(trades["taker"], "yes"), ask, bid)).all()
    assert ((to_numpy(trades, "bid_size") == 0) == (bid == 0)).all()


def test_bias_applies_only_to_selected_categories_and_period():
    trades = simulate(preset("partly-biased", events=2000, bias_ends=100, tick=0)).trades
    is_biased = pc.is_in(trades["category"], pa.array(["Weather", "Sports"])).to_numpy()
    is_biased = is_biased & (trades["ts"].to_numpy() < np.datetime64("2020-01-01") + 100)
    assert 0.05 < is_biased.mean() < 0.15
    expected = logit(to_numpy(trades, "price")) * np.where(is_biased, 1.25, 1)
    np.testing.assert_allclose(logit(to_numpy(trades, "truth")), expected, atol=1e-9)


def test_edge_is_expected_profit_after_spread_and_fee():
    trades = simulate(preset("edge", events=2000, tick=0)).trades
    ask = to_numpy(trades, "ask")
    profit = to_numpy(trades, "truth") - ask - to_numpy(trades, "fee_rate") * ask * (1 - ask)
    np.testing.assert_allclose(profit, 0.03)


def test_early_settlement_biases_settled_markets_towards_yes():
    simulation = simulate(preset("deadlines"))
    settled = lookup_resolution_column(simulation, "ts").is_valid().to_numpy()
    early = (
        pc.less(lookup_resolution_column(simulation, "ts"), simulation.trades["closes_at"])
        .drop_null()
        .to_numpy()
    )
    assert (early == simulation.won[settled]).all()
    assert 0.3 < settled.mean() < 0.8
    assert (simulation.won - to_numpy(simulation.trades, "truth"))[settled].mean() > 0.05


def test_growth_sets_event_rate_ratio():
    closes = to_numpy(simulate(Scenario(growth=10, life=1, siblings=1)).resolutions, "ts")
    counts = np.histogram(closes, 10)[0]
    assert counts[-1] / counts[0] == pytest.approx(10**0.9, rel=0.03)


@pytest.mark.parametrize("correlation", [0.01, 0.4])
def test_same_day_events_have_configured_correlation(correlation):
    scenario = preset("correlated", days=4000, events=80_000, siblings=1, trades_per_event=0.01)
    resolutions = simulate(scenario.but(correlation=correlation)).resolutions
    won = pc.equal(resolutions["result"], "yes").to_numpy()
    same_day = np.diff(to_numpy(resolutions, "ts"))[::2] == 0
    joint_win_rate = (won[::2] & won[1::2])[same_day].mean()

    rng = np.random.default_rng(0)
    pairs = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 400_000)
    expected = (ndtr(pairs) > rng.uniform(0.03, 0.97, pairs.shape)).all(axis=1).mean()
    assert joint_win_rate == pytest.approx(expected, abs=0.012)


def test_events_on_one_underlying_share_cluster_and_are_correlated():
    simulation = simulate(preset("overlapping", underlyings=40, days=30))
    cluster, event = to_numpy(simulation.trades, "cluster"), to_numpy(simulation.trades, "event")
    errors = simulation.won - to_numpy(simulation.trades, "truth")
    assert len(set(cluster)) == 40
    assert clustered_mean(errors, cluster).se > 4 * clustered_mean(errors, event).se


def test_void_and_unresolved_fractions_match_scenario():
    resolutions = simulate(Scenario(siblings=1, void=0.1, unresolved=0.2)).resolutions
    assert resolutions.num_rows == pytest.approx(16_000, rel=0.02)
    assert pc.sum(pc.equal(resolutions["result"], "void")).as_py() == pytest.approx(2000, rel=0.08)


def test_busy_preset_has_steady_rate_and_realistic_record_size():
    simulation = simulate(busy(600_000, open_markets=1000, categories=9))
    trades = simulation.trades
    ts = to_numpy(trades, "ts")
    hour = (ts - ts[0]) // (DAY // 24)
    assert trades.num_rows == pc.count_distinct(trades["id"]).as_py() == 600_000
    assert np.bincount(hour) == pytest.approx([50_000] * 12, rel=0.2)
    for hour_index in (0, 5, 11):
        traded_market_count = len(set(to_numpy(trades, "market")[hour == hour_index]))
        assert traded_market_count == pytest.approx(1100, rel=0.05)
    assert 0.2 < (np.diff(ts) == 0).mean() < 0.4
    assert pc.count_distinct(trades["category"]).as_py() == 9
    lines = encode_json_lines(trades.drop_columns("truth")[:1000])
    assert np.mean([len(line) for line in lines]) == pytest.approx(340, abs=15)


def test_start_sets_first_trade_time():
    trades = simulate(Scenario(events=500, days=5, start="2023-05-06T07:00")).trades
    assert str(trades["ts"][0]).startswith("2023-05-06 0")


def test_scenario_with_no_trades_gives_empty_table():
    assert simulate(preset("demo", events=1, trades_per_event=0.1)).trades.num_rows == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sprad": 1}, "did you mean 'spread'"),
        ({"correlation": 2}, "correlation"),
        ({"life": "4,1"}, "MIN,MAX"),
        ({"edge": 0.03, "slope": 2}, "not both"),
        ({"tick": 0.03}, "tick"),
        ({"events": 10**7}, "at most"),
        ({"events": 10**400}, "events"),
    ],
)
def test_invalid_scenario_raises_with_field_name(changes, message):
    with pytest.raises(InvalidInput, match=message):
        Scenario().but(**changes)


def test_command_writes_library_output_and_overwrites_only_with_force(bare_cli, tmp_path):
    options = ["--preset", "biased", "--events", "50", "--seed", "3", "--set", "life=2,3"]
    process = bare_cli.invoke("simulate", "--out", "sim", *options, "--json")
    simulation = simulate(preset("biased", events=50, seed=3, life=(2, 3)))
    assert json.loads(process.stdout)["trades"] == simulation.trades.num_rows

    rejected = bare_cli.invoke("simulate", "--out", "sim")
    assert rejected.returncode == 1
    assert "--force" in rejected.stderr
    assert pq.read_table(tmp_path / "sim/trades.parquet").equals(simulation.trades)
    assert pq.read_table(tmp_path / "sim/resolutions.parquet").equals(simulation.resolutions)

    bare_cli.invoke("simulate", "--out", "sim", "--preset", "busy", "--trades", "777", "--force")
    assert pq.read_table(tmp_path / "sim/trades.parquet").num_rows == 777


def test_command_warns_about_future_data(bare_cli):
    process = bare_cli.invoke(
        "simulate", "--out", "sim", "--events", "9", "--set", "start=2199-01-01"
    )
    assert "into the future" in process.stderr


def test_help_lists_every_preset(bare_cli):
    text = "".join(bare_cli.invoke("simulate", "--help").stdout.split())
    assert all(name in text for name in PRESETS)
