"""Which trades become trials, and when the model observes them."""

from tests.engine.feeds import (
    TEXTBOOK,
    format_time,
    make_28_markets_with_8_wins,
    make_resolution,
    make_trade,
    run_feed,
)


def test_an_event_with_many_trades_and_markets_is_one_trial():
    trades = [make_trade(f"m{i % 3}", i / 100, event="e") for i in range(90)]
    results = [make_resolution(f"m{i}", 2, "yes" if i == 0 else "no") for i in range(3)]
    assert run_feed(trades, results).root == (1, 1)


def test_a_trade_at_the_time_of_its_result_is_not_a_trial():
    assert run_feed([make_trade("a", 1.5)], [make_resolution("a", 1.5, "yes")]).root == (0, 0)


def test_a_result_before_the_first_trade_resolves_the_market():
    outcome = run_feed(
        [make_trade("z", 0), make_trade("a", 5)],
        [make_resolution("a", 1, "yes"), make_resolution("a", 9, "yes")],
    )
    assert outcome.root == (0, 0)


def test_an_early_result_is_deferred_until_the_scheduled_close():
    def get_root_counts(hours):
        trades = [make_trade("a", 0, closes_at=format_time(1000)), make_trade("clock", hours)]
        return run_feed(trades, [make_resolution("a", 1, "yes")]).root

    assert (get_root_counts(999), get_root_counts(1001)) == ((0, 0), (1, 1))


def test_a_void_result_adds_no_trial():
    assert run_feed([make_trade("a", 0)], [make_resolution("a", 1, "void")]).root == (0, 0)


def test_a_correction_replaces_a_result_from_its_own_time_on():
    trades, results = make_28_markets_with_8_wins()
    trades += [make_trade("x", 5), make_trade("x", 12)]
    outcome = run_feed(
        trades, [*results, make_resolution("m0", 10, "no"), make_resolution("m9", 10, "void")]
    )
    assert outcome.root == (27, 7)
    assert outcome.priced["n"][-2:].round(9).tolist() == [28, 27]


def test_a_correction_past_the_horizon_changes_nothing():
    assert run_feed(
        [make_trade("a", 0)], [make_resolution("a", 1, "yes"), make_resolution("a", 200, "no")]
    ).root == (1, 1)


def test_the_later_of_two_simultaneous_results_wins_even_if_the_first_is_resent():
    results = [make_resolution("a", 1, outcome) for outcome in ("yes", "no", "yes")]
    assert run_feed([make_trade("a", 0)], results).root == (1, 0)


def test_a_result_applies_to_its_venue_or_to_all_venues_if_it_has_none():
    trades = [make_trade("a", 0, venue="one"), make_trade("a", 0, venue="two")]
    assert run_feed(trades, [make_resolution("a", 1, "yes", venue="One")]).root == (1, 1)
    assert run_feed(trades, [make_resolution("a", 1, "yes")]).root == (2, 2)


def test_trial_weights_halve_after_a_half_life():
    trades, results = make_28_markets_with_8_wins()
    trades, results = (
        [*trades, make_trade("x", 1)],
        [*results, make_resolution("x", 1.5 + 240, "no")],
    )
    n, wins = run_feed(trades, results, model=TEXTBOOK | {"half_life": "10d"}).root
    assert (round(n, 9), round(wins, 9)) == (14 + 1, 4)


def test_repeated_and_stale_trades_are_counted_and_ignored():
    trades = [make_trade("a", 1, id="1"), make_trade("a", 2, id="2"), make_trade("a", 2, id="3")]
    counts = run_feed(trades + trades, [make_resolution("a", 3, "yes")]).engine.get_counts()
    assert (counts["trades"], counts["stale"], counts["repeated"]) == (3, 1, 2)


def test_state_is_bounded_by_recent_markets():
    def get_table_sizes(days):
        trades = [
            make_trade(f"m{i}", i, 0.01, id=str(k)) for i in range(24 * days) for k in range(3)
        ]
        results = [make_resolution(f"m{i}", i + 5, "yes") for i in range(24 * days)]
        engine = run_feed(trades, results).engine
        parts = engine.shards[0].parts | engine.model.parts
        return {name: part.size_bytes for name, part in parts.items() if "." not in name}

    assert get_table_sizes(20) == get_table_sizes(60)
