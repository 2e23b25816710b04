import numpy as np
import pytest

from probbot.history.simulate import preset, simulate
from tests.engine.feeds import (
    format_time,
    make_28_markets_with_8_wins,
    make_resolution,
    make_trade,
    run_feed,
)


def get_signals(*later, results=(), **settings):
    trades, earlier_results = make_28_markets_with_8_wins()
    return run_feed([*trades, *later], [*earlier_results, *results], **settings).signals


def get_statuses_and_sides(signals):
    return [(signal["status"], signal["side"]) for signal in signals]


def test_a_price_inside_the_interval_is_no_signal():
    assert get_signals(make_trade("x", 3, 0.22)) == []


def test_a_price_below_the_interval_is_a_yes_signal():
    (signal,) = get_signals(make_trade("x", 3, 0.10, title="Rain?"))
    numbers = [signal[name] for name in ("prob", "low", "high", "edge", "n")]
    assert numbers == pytest.approx([0.2632, 0.1379, 0.4120, 0.1632, 28], abs=1e-4)
    assert (signal["side"], signal["title"], signal["tradeable"]) == ("yes", "Rain?", False)


def test_the_edge_of_a_no_signal_is_for_no():
    (signal,) = get_signals(make_trade("x", 3, 0.60))
    assert (signal["side"], signal["edge"]) == ("no", pytest.approx(0.60 - 10 / 38))


def test_a_price_must_be_outside_by_half_a_tick():
    assert get_signals(make_trade("x", 3, 0.135)) == []
    assert len(get_signals(make_trade("x", 3, 0.135, tick=0.001))) == 1


def test_a_snapshot_is_used_only_after_the_learning_delay():
    assert get_signals(make_trade("x", 2 + 59 / 3600, 0.10)) == []
    assert len(get_signals(make_trade("x", 2 + 60 / 3600, 0.10))) == 1


@pytest.mark.parametrize(
    ("price", "fields", "sides"),
    [
        (0.10, {"taker": "yes"}, ["yes"]),
        (0.10, {"taker": "no"}, []),
        (0.60, {"taker": "yes"}, []),
        (0.10, {"bid": 0.10, "ask": 0.20}, []),
        (0.10, {"bid": 0.10, "ask": 1}, []),
        (0.60, {"bid": 0, "ask": 0.60}, []),
        (0.30, {"bid": 0.50, "ask": 0.55}, ["no"]),
    ],
)
def test_only_a_price_that_is_on_offer_can_signal(price, fields, sides):
    assert [signal["side"] for signal in get_signals(make_trade("x", 3, price, **fields))] == sides


def test_resting_orders_are_a_setting():
    (signal,) = get_signals(make_trade("x", 3, 0.10, taker="no"), signals={"make": True})
    assert (signal["side"], signal["role"]) == ("yes", "make")


def test_a_signal_stays_open_until_the_price_is_back_inside():
    first, second = get_signals(
        make_trade("x", 3, 0.10), make_trade("x", 5, 0.09), make_trade("x", 6, 0.25)
    )
    assert (second["status"], second["withdraws"]) == ("withdrawn", first["id"])
    assert second["ts"][:19] == format_time(6)[:19]


def test_a_change_of_side_withdraws_and_signals():
    signals = get_signals(make_trade("x", 3, 0.10), make_trade("x", 3.1, 0.60))
    assert get_statuses_and_sides(signals) == [
        ("open", "yes"),
        ("withdrawn", "yes"),
        ("open", "no"),
    ]


def test_a_side_signals_once_a_cooldown():
    path = [(3, 0.10), (3.1, 0.25), (3.2, 0.10), (4, 0.10)]
    signals = get_signals(*(make_trade("x", hours, price) for hours, price in path))
    assert [s["ts"][:19] for s in signals if s["status"] == "open"] == [
        format_time(3)[:19],
        format_time(4)[:19],
    ]


def test_a_result_withdraws_the_signal_and_ends_the_market():
    signals = get_signals(
        make_trade("x", 3, 0.10), make_trade("x", 9, 0.05), results=[make_resolution("x", 4, "no")]
    )
    assert get_statuses_and_sides(signals) == [("open", "yes"), ("withdrawn", "yes")]


def test_a_market_that_never_resolves_expires_with_its_signal():
    signals = get_signals(
        make_trade("x", 3, 0.10), make_trade("y", 24 * 12, 0.25), time={"expiry": "10d"}
    )
    assert get_statuses_and_sides(signals) == [("open", "yes"), ("withdrawn", "yes")]


def test_ids_follow_the_settings_but_not_the_bankroll():
    def get_first_id(**settings):
        return get_signals(make_trade("x", 3, 0.10), **settings)[0]["id"]

    assert (
        get_first_id()
        == get_first_id(money={"bankroll": 500})
        != get_first_id(signals={"cooldown": "2h"})
    )


def test_a_print_that_sweeps_through_a_fair_quote_is_no_edge():
    simulated = simulate(preset("spread", events=1500))
    price = simulated.trades["price"].to_numpy()
    swept = np.clip(
        price + np.random.default_rng(0).choice([-0.08, 0, 0.08], len(price)), 0.01, 0.99
    )
    trades = simulated.trades.set_column(
        simulated.trades.column_names.index("price"), "price", [swept]
    )
    assert len(run_feed(trades, simulated.resolutions, model={}).signals) < len(price) / 200
