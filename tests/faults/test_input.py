"""Input that is repeated, late, corrected, early or absent."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from probbot.events.schema import TIME
from tests.faults.feed import Feed, get_timestamps, run_backtest
from tests.faults.harness import assert_same_rows
from tests.processes import wait_until

HOUR = 3600 * 10**6


@pytest.mark.parametrize("first_is_processed", [False, True])
def test_the_whole_input_twice_changes_nothing(harness, first_is_processed):
    harness.send_feed(1)
    if first_is_processed:
        assert harness.start_worker().wait_for_exit() == 0
    harness.publish_events(harness.feed, *harness.feed.span, is_final=True, wire="json")
    assert harness.start_worker().wait_for_exit() == 0
    harness.assert_matches_backtest()
    counts = harness.get_status()["counts"]
    assert counts["stale"] + counts["repeated"] == len(harness.feed.trades)


def delay_results(results, hours_later, **columns):
    times = pc.add(get_timestamps(results), hours_later * HOUR).cast(TIME)
    return pa.table(
        {name: results[name] for name in results.column_names} | {"ts": times} | columns
    )


def test_results_that_are_corrected_voided_or_ahead_of_their_trades(make_harness, feed):
    def take_every_tenth(first):
        return feed.resolutions.take(np.arange(first, len(feed.resolutions), 10))

    opposite = pc.if_else(pc.equal(take_every_tenth(0)["result"], "yes"), "no", "yes")
    void = pa.repeat("void", len(take_every_tenth(1)))
    results = [
        feed.resolutions,
        delay_results(take_every_tenth(0), 20, result=opposite),
        delay_results(take_every_tenth(1), 7, result=void),
        delay_results(take_every_tenth(2), -24),
    ]
    harness = make_harness(replace(feed, resolutions=pa.concat_tables(results).sort_by("ts")))
    assert (
        run_backtest(harness.config, harness.feed).posteriors
        != run_backtest(harness.config, feed).posteriors
    )
    harness.send_feed(0)
    harness.start_worker()
    harness.start_worker()
    harness.wait_until_assigned()
    harness.finish_feed()
    harness.assert_matches_backtest()


def test_a_late_result_is_counted_and_learned_and_changes_no_sent_signal(make_harness, feed):
    since, until = feed.get_time_at(0.5), feed.get_time_at(0.5) + 6 * HOUR
    late = Feed(feed.trades[:0], feed.slice_by_time(since, until).resolutions)
    is_late = pc.is_in(feed.resolutions["market"], late.resolutions["market"].combine_chunks())
    harness = make_harness(replace(feed, resolutions=feed.resolutions.filter(pc.invert(is_late))))
    harness.send_feed(0.58)
    harness.start_worker()
    harness.wait_until_priced()
    wait_until(lambda: not harness.store.client.exists(harness.store.get_key("outbox")))
    sent = {record["id"]: record for record in harness.read_records()}
    harness.publish_events(late, feed.get_time_at(0.58), feed.get_time_at(0.58), is_final=False)
    harness.finish_feed()

    assert harness.get_status()["counts"]["late_results"] == len(late.resolutions) > 0
    assert_same_rows(
        sent, [record for record in harness.read_records() if record["id"] in sent], "id"
    )

    def get_trial_counts(posteriors):
        return {bucket: row["n"] for bucket, row in posteriors.items()}

    assert get_trial_counts(harness.read_posteriors()) == pytest.approx(
        get_trial_counts(run_backtest(harness.config, feed).posteriors)
    )


def test_a_producer_that_dies_is_named_and_then_no_longer_waited_for(make_harness, feed):
    harness = make_harness()
    first = feed.span[0]
    harness.publish_events(feed.slice_by_time(0, 0), first, first, is_final=False, name="gone")
    harness.send_feed(1)
    waiting = harness.start_worker()
    wait_until(lambda: "producer gone has watermark" in " ".join(harness.get_status()["held_by"]))
    assert harness.count_priced() < len(feed.trades) / 10
    assert waiting.stop() == 0
    harness.update_settings(worker={"producer_timeout": 3})
    assert harness.start_worker().wait_for_exit() == 0
    harness.assert_matches_backtest()
