import json

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, logit

from probbot.checkpoint.log import decode_log, describe_parts, restore_parts, take_entry
from probbot.model.evidence import Evidence
from probbot.model.vocabulary import MAX_VALUES_PER_FEATURE
from probbot.schema.rows import CONTEXT, DAY, NO, TRADE, TRIAL, YES
from probbot.settings.model import ModelSettings
from tests.model.markets import (
    START,
    make_resolutions,
    make_trades,
    run_model,
    run_single_trade_markets,
    simulate_preset,
)

ONE_CONTEXT = np.array([(1, np.zeros(10), 1)], CONTEXT)


def make_trials(day, won, price=0.3, sign=1, first_event=1):
    rows = np.zeros(len(won), TRIAL)
    rows["event"], rows["sign"] = first_event + np.arange(len(won)), sign
    rows["effective_at"] = START + np.rint(np.asarray(day) * DAY).astype(np.int64)
    rows["ts"], rows["result"] = rows["effective_at"] - DAY, np.where(won, YES, NO)
    rows["levels"], rows["context"], rows["price"], rows["prob"] = 3, 1, price, price
    return rows


def learn_trials(evidence: Evidence, day, rows) -> Evidence:
    evidence.update(START + round(day * DAY), rows, ONE_CONTEXT, {})
    return evidence


def make_evidence(**settings) -> Evidence:
    return Evidence(ModelSettings(features=("price",), **settings))


def price_one_trade(evidence: Evidence, price=0.3):
    """Return (prob, low, high, n, bucket) for a trade at `price`."""
    trade = np.zeros(1, TRADE)
    trade["price"], trade["tick"], trade["context"] = price, 0.01, 1
    evidence.price_trades(trade, np.zeros((1, 1), np.int64))
    return trade[["prob", "low", "high", "n", "bucket"]].item()


def test_the_textbook_model_gives_the_documented_posterior():
    evidence = make_evidence(anchor="none", prior=(2, 8), half_life="none")
    learn_trials(evidence, 1, make_trials(0.5, np.arange(28) < 8))
    assert price_one_trade(evidence)[:4] == pytest.approx((0.2632, 0.1379, 0.4120, 28), abs=5e-5)


@pytest.mark.parametrize("anchor", ["price", "none"])
def test_no_bucket_is_assigned_before_min_trials(anchor):
    evidence = make_evidence(anchor=anchor)
    assert price_one_trade(evidence) == (0.3, 0, 1, 0, 0)
    assert price_one_trade(learn_trials(evidence, 0.6, make_trials(0.5, [True] * 7)))[-1] == 0
    assert (
        price_one_trade(learn_trials(evidence, 0.7, make_trials(0.5, [True], first_event=9)))[-1]
        != 0
    )


def test_an_empty_round_applies_decay_only_at_midnight():
    evidence = learn_trials(make_evidence(half_life="10d"), 0, make_trials(0, np.arange(400) % 2))
    take_entry(evidence.parts, full=True)
    assert not take_entry(learn_trials(evidence, 0.5, make_trials(0, [])).parts, full=False)
    assert price_one_trade(learn_trials(evidence, 10, make_trials(0, [])))[3] == pytest.approx(200)
    assert price_one_trade(learn_trials(evidence, 100, make_trials(0, [])))[-1] == 0


def test_counts_do_not_depend_on_the_order_of_results():
    rng = np.random.default_rng(0)
    rows = make_trials(rng.uniform(0, 300, 500), rng.random(500) < 0.5)
    root_rows = []
    for order in (np.argsort(rows["effective_at"]), rng.permutation(500)):
        evidence = make_evidence(half_life="2d", min_trials=1)
        for part in np.array_split(rows[order], 50):
            learn_trials(evidence, (part["effective_at"].max() - START) / DAY, part)
        root_rows.append(evidence.get_posteriors().select(["n", "wins", "price"]).to_pylist()[0])
    assert root_rows[0] == pytest.approx(root_rows[1], rel=1e-9)


def test_decades_of_short_half_lives_do_not_overflow():
    evidence = make_evidence(half_life="1h")
    for year in range(50):
        learn_trials(evidence, 365 * year, make_trials(365 * year, np.arange(100) < 30))
    assert price_one_trade(evidence)[3] == pytest.approx(100)
    assert price_one_trade(evidence)[0] == pytest.approx(0.3, abs=0.01)


def test_a_correction_gives_the_posterior_of_the_correct_results():
    day, correct = np.linspace(0, 20, 600), np.arange(600) % 2 == 0
    corrected = learn_trials(make_evidence(), 21, make_trials(day, [False] * 600))
    learn_trials(
        corrected, 22, np.r_[make_trials(day, [False] * 600, sign=-1), make_trials(day, correct)]
    )
    assert price_one_trade(corrected) == pytest.approx(
        price_one_trade(learn_trials(make_evidence(), 22, make_trials(day, correct))), abs=2e-3
    )


def test_retracting_every_trial_restores_the_uninformed_interval():
    evidence = learn_trials(make_evidence(), 1, make_trials(0.5, [True] * 50))
    learn_trials(evidence, 2, make_trials(0.5, [True] * 50, sign=-1))
    assert price_one_trade(evidence) == pytest.approx((0.3, 0, 1, 0, 0))
    json.dumps(evidence.get_posteriors().drop_columns("as_of").to_pylist(), allow_nan=False)


@pytest.mark.parametrize("anchor", ["price", "none"])
def test_restored_state_gives_bit_identical_predictions(anchor):
    rng = np.random.default_rng(1)
    uninterrupted, log = make_evidence(anchor=anchor, half_life="5d"), []
    for step in range(60):
        restored = make_evidence(anchor=anchor, half_life="5d")
        if log:
            restore_parts(restored.parts, decode_log(describe_parts(restored.parts), log))
        restored.reset_derived_state()
        assert price_one_trade(restored) == price_one_trade(uninterrupted)
        rows = make_trials(step / 3, rng.random(40) < 0.5, rng.uniform(0.1, 0.5, 40))
        assert price_one_trade(learn_trials(restored, step / 3, rows)) == price_one_trade(
            learn_trials(uninterrupted, step / 3, rows)
        )
        log.append(take_entry(uninterrupted.parts, full=not log))


def test_changed_only_returns_only_changed_buckets():
    rows = make_trials(0.1, np.arange(400) % 2)
    rows["band"] = np.arange(400) % 4
    evidence = learn_trials(make_evidence(), 0.2, rows)
    assert len(evidence.get_posteriors(changed_only=True)) == 5
    assert len(evidence.get_posteriors(changed_only=True)) == 0
    changed = learn_trials(evidence, 0.3, make_trials(0.25, [True])).get_posteriors(
        changed_only=True
    )
    assert changed["bucket"].to_pylist() == ["all", "price=0-0.015"]


def test_a_simulated_slope_bias_is_estimated_and_covered():
    biased = simulate_preset("biased", events=8000, days=150)
    run = run_model(biased.trades, biased.resolutions)
    late, truth = run.priced[-20_000:], biased.trades["truth"].to_numpy()[-20_000:]
    assert np.abs(late["prob"] - truth).mean() < 0.3 * np.abs(late["price"] - truth).mean()
    assert ((late["low"] <= truth) & (truth <= late["high"])).mean() > 0.85
    assert run.outside[-20_000:].mean() > 0.5


def test_a_large_bias_is_detected_within_days():
    price = np.random.default_rng(2).uniform(0.05, 0.95, 3000)
    run = run_single_trade_markets(np.linspace(0, 3, 3000), price, expit(2 * logit(price)))
    assert run.outside[-900:].mean() > 0.5


def test_the_fit_is_stable_under_complete_separation():
    run = run_single_trade_markets(np.linspace(0, 30, 1000), 0.02, 1)
    assert run.priced["prob"][-1] > 0.9


def test_a_bias_in_one_band_does_not_affect_other_bands():
    price = np.resize(np.arange(10, 91, 4) / 100, 40_000)
    in_biased_band = (price > 0.23) & (price < 0.29)
    run = run_single_trade_markets(
        np.linspace(0, 200, 40_000), price, price + 0.15 * in_biased_band
    )
    late = np.arange(40_000) > 30_000
    assert run.priced["prob"][late & in_biased_band].mean() == pytest.approx(0.41, abs=0.04)
    assert run.outside[late & ~in_biased_band].mean() < 0.1


def test_a_custom_feature_is_learned():
    rain = np.arange(4000) % 2 == 0
    arguments = np.linspace(0, 60, 4000), 0.5, np.where(rain, 0.7, 0.5), 0
    custom_features = pa.StructArray.from_arrays([rain], ["rain"])
    run = run_single_trade_markets(
        *arguments, {"features": ("rain", "price")}, features=custom_features
    )
    assert run.priced["prob"][-2:] == pytest.approx([0.7, 0.5], abs=0.03)
    assert run.evidence.get_bucket_names(run.priced["bucket"][-2:-1]) == [
        "rain=true,price=0.455-0.545"
    ]


def test_values_beyond_the_limit_are_priced_by_the_parent_bucket():
    custom_features = pa.StructArray.from_arrays([np.arange(5000)], ["order"])
    settings = {"features": ("price", "order"), "half_life": "none"}
    run = run_single_trade_markets(
        np.linspace(0, 50, 5000), 0.3, 0.5, 0, settings, features=custom_features
    )
    assert len(run.buckets) == 2 + MAX_VALUES_PER_FEATURE
    assert run.buckets["price=0.295-0.375"]["n"] == 5000
    assert run.priced["prob"][-1] == pytest.approx(0.5, abs=0.03)


def test_bucket_names_are_unique():
    custom_features = pa.array([{"a": "x", "b": "y"}, {"a": "x,b=y"}, {"a": "(none)"}, {}])
    run = run_model(
        make_trades([0] * 4, 0.5, features=custom_features),
        make_resolutions(1, [True] * 4),
        features=("a", "b"),
    )
    assert len(run.buckets) == len(run.evidence.get_posteriors()) == 9


def test_a_reported_posterior_matches_the_predictions_for_its_trades():
    run = run_single_trade_markets(np.linspace(0, 60, 3000), 0.3, 0.45, tick=np.full(3000, 1e-6))
    last = run.priced[-1]
    bucket_row = run.buckets[run.evidence.get_bucket_names(run.priced["bucket"][-1:])[0]]
    assert bucket_row["alpha"] / (bucket_row["alpha"] + bucket_row["beta"]) == pytest.approx(
        bucket_row["prob"]
    )
    for name in ("prob", "low", "high"):
        assert bucket_row[name] == pytest.approx(last[name], abs=0.003)


def test_an_explanation_goes_from_the_root_to_the_finest_bucket():
    evidence = learn_trials(
        make_evidence(), 30, make_trials(np.linspace(0, 30, 900), np.arange(900) % 2)
    )
    trade = np.zeros(1, TRADE)
    trade["price"] = 0.3
    explanation = json.loads(
        json.dumps(evidence.explain_trade(trade[0], np.zeros(1, np.int64)), allow_nan=False)
    )
    assert [level["bucket"] for level in explanation["levels"]] == ["all", "price=0-0.015"]
    assert expit(logit(0.3) + sum(explanation["trend"].values())) == pytest.approx(
        price_one_trade(evidence)[0]
    )
