import json

import numpy as np
import pytest

from probbot.checkpoint.log import decode_log, describe_parts, restore_parts, take_entry
from probbot.schema.rows import DAY, FILL, MAKE, NO, YES
from tests.trading.rows import (
    START,
    learn_daily,
    make_record,
    make_settled_fills,
    make_signal,
    make_trade,
)

N = 8000
DAYS = np.arange(N) // 100
NO_FILLS = np.zeros(0, FILL)


def draw_outcomes(probability, seed=0, count=N):
    return np.random.default_rng(seed).random(count) < probability


def test_realized_claims_give_an_expected_profit_and_a_stake():
    record = learn_daily(make_record(), make_settled_fills(draw_outcomes(0.50), DAYS))
    assert record.can_stake
    assert make_signal(record)["expected"] == pytest.approx(0.10, abs=0.015)
    assert make_signal(record)["stake"] > 0


def test_losing_fills_give_a_negative_expected_profit():
    record = learn_daily(make_record(), make_settled_fills(draw_outcomes(0.37), DAYS))
    assert not record.can_stake
    assert make_signal(record)["expected"] == pytest.approx(-0.03, abs=0.015)
    assert make_signal(record)["stake"] == 0


def test_only_claims_that_beat_the_adverse_selection_are_staked():
    claimed = np.tile([0.02, 0.20], 20_000)
    won = draw_outcomes(0.40 - 0.04 + 0.5 * claimed, count=40_000)
    record = learn_daily(
        make_record(), make_settled_fills(won, np.arange(40_000) // 500, claimed=claimed)
    )
    small = make_signal(record, interval=(0.41, 0.42, 0.43))
    large = make_signal(record, interval=(0.55, 0.60, 0.65))
    assert (small["expected"], large["expected"]) == pytest.approx((-0.03, 0.06), abs=0.01)
    assert small["stake"] == 0 < large["stake"]


@pytest.mark.parametrize(
    "shared_columns",
    [
        {"event": 1 + np.arange(N) % 20},
        {"effective_at": START + DAYS // 16 * DAY},
        {"cluster": 7, "ts": START + (DAYS - 30) * DAY},
    ],
    ids=["few events", "few days", "one long-held cluster"],
)
def test_many_fills_on_few_independent_results_allow_no_stake(shared_columns):
    assert not learn_daily(
        make_record(), make_settled_fills(draw_outcomes(0.60), DAYS, **shared_columns)
    ).can_stake


def test_a_cluster_of_non_overlapping_events_allows_a_stake():
    assert learn_daily(
        make_record(), make_settled_fills(draw_outcomes(0.60), DAYS, cluster=7)
    ).can_stake


def test_a_run_of_wins_by_favourites_allows_no_stake():
    fills = make_settled_fills(np.ones(80, bool), np.arange(80), price=0.98, claimed=0.015)
    assert not learn_daily(make_record(), fills).can_stake


def test_heterogeneous_categories_are_not_pooled():
    category = 11 + np.arange(N) % 2
    won = draw_outcomes(np.where(category == 11, 0.56, 0.38))
    record = learn_daily(make_record(), make_settled_fills(won, DAYS, category=category))
    assert make_signal(record, category=11)["stake"] > 0
    assert (
        make_signal(record, category=12)["stake"] == make_signal(record, category=13)["stake"] == 0
    )


def test_a_new_category_is_pooled_with_homogeneous_categories():
    record = learn_daily(
        make_record(), make_settled_fills(draw_outcomes(0.50), DAYS, category=11 + np.arange(N) % 8)
    )
    assert make_signal(record, category=99)["stake"] > 0


def test_taker_fills_do_not_affect_maker_orders():
    order = make_signal(
        learn_daily(make_record(), make_settled_fills(draw_outcomes(0.50), DAYS)),
        make_trade(taker=NO),
        role=MAKE,
    )
    assert (order["expected"], order["stake"]) == (0, 0)


def test_fill_weights_halve_after_a_half_life_until_no_stake_is_allowed():
    record = learn_daily(
        make_record(half_life="30d"), make_settled_fills(draw_outcomes(0.50), DAYS)
    )
    before = record.get_summary()["roles"]["take"]["fills"]
    record.update(START + 110 * DAY, NO_FILLS)
    assert record.get_summary()["roles"]["take"]["fills"] == pytest.approx(before / 2)
    assert record.can_stake
    record.update(START + 500 * DAY, NO_FILLS)
    assert not record.can_stake


def test_a_late_fill_decays_from_its_effective_time():
    fills = make_settled_fills(draw_outcomes(0.50), DAYS)
    late = make_record()
    late.update(START + 80 * DAY, fills)
    on_time = learn_daily(make_record(), fills).get_summary()["roles"]["take"]
    assert late.get_summary()["roles"]["take"] == pytest.approx(on_time)


def test_a_correction_retracts_the_earlier_result():
    correct = make_settled_fills(draw_outcomes(0.40), DAYS)
    wrong = correct.copy()
    wrong["result"][-100:] = YES
    retractions = wrong[-100:].copy()
    retractions["sign"] = -1
    corrected, clean = learn_daily(make_record(), wrong), learn_daily(make_record(), correct)
    corrected.update(START + 81 * DAY, np.concatenate([retractions, correct[-100:]]))
    clean.update(START + 81 * DAY, NO_FILLS)
    assert corrected.get_summary()["roles"]["take"] == pytest.approx(
        clean.get_summary()["roles"]["take"]
    )


def test_retracting_every_fill_empties_the_record():
    record = learn_daily(make_record(), make_settled_fills(draw_outcomes(0.5, count=9), 0))
    record.update(START + 3 * DAY, make_settled_fills(draw_outcomes(0.5, count=9), 0, sign=-1))
    assert record.get_summary() == {"can_stake": False, "roles": {}}
    assert make_signal(record)["expected"] == pytest.approx(0, abs=1e-9)


def test_a_restored_record_continues_identically():
    fills = make_settled_fills(
        draw_outcomes(0.50), DAYS, category=DAYS % 5, cluster=np.arange(N) % 4
    )
    original, log = make_record(), []
    for part in np.split(fills[: N // 2], 4):
        log.append(take_entry(learn_daily(original, part).parts, full=not log))
    restored = make_record()
    restore_parts(restored.parts, decode_log(describe_parts(restored.parts), log))
    restored.reset_derived_state()
    assert make_signal(restored) == make_signal(original)
    summaries = [
        json.dumps(learn_daily(record, fills[N // 2 :]).get_summary())
        for record in (original, restored)
    ]
    assert summaries[0] == summaries[1]
    assert (
        restored.order_context.profit_posteriors.tobytes()
        == original.order_context.profit_posteriors.tobytes()
    )


def test_an_empty_round_within_a_day_changes_nothing():
    record = learn_daily(make_record(), make_settled_fills(draw_outcomes(0.50), DAYS))
    take_entry(record.parts, full=True)
    record.update(START + 80 * DAY + DAY // 24, NO_FILLS)
    assert take_entry(record.parts, full=False) == b""


def test_state_does_not_grow_with_settled_events():
    fills = make_settled_fills(draw_outcomes(0.50), DAYS)
    sizes = [
        len(take_entry(learn_daily(make_record(), fills[:n]).parts, full=True)) for n in (N // 4, N)
    ]
    assert sizes[1] == sizes[0]
