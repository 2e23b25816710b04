"""Workers that join, leave and freeze."""

import signal

from tests.processes import wait_until


def test_one_worker_then_three_then_one_give_identical_results(harness):
    harness.send_feed(0.1)
    first = harness.start_worker()
    harness.wait_until_priced()
    others = []
    for fraction in (0.3, 0.5):
        others.append(harness.start_worker())
        harness.wait_until_assigned()
        harness.send_feed(fraction)
    for fraction, leaver in ((0.7, first), (0.9, others[0])):
        harness.send_feed(fraction)
        assert leaver.stop() == 0
        harness.wait_until_assigned()
    harness.finish_feed()
    harness.assert_matches_backtest()


def test_workers_with_only_resolutions_or_no_partition_finish_too(harness):
    harness.update_settings(kafka={"partitions": 1})
    harness.send_feed(0)
    for _ in range(3):
        harness.start_worker()
    wait_until(
        lambda: sum(len(partitions) == 1 for partitions in harness.get_assignments().values()) >= 2
    )
    harness.finish_feed()
    harness.assert_matches_backtest()


def test_a_frozen_worker_that_resumes_cannot_write(harness):
    harness.send_feed(0.3)
    frozen = harness.start_worker()
    harness.wait_until_priced()
    harness.send_feed(0.5)
    frozen.send_signal(signal.SIGSTOP)
    harness.start_worker()
    harness.send_feed(0.7)
    harness.wait_until_priced()
    frozen.send_signal(signal.SIGCONT)
    # It tries to checkpoint as soon as it resumes, even before it sees the rebalance.
    wait_until(lambda: len(frozen.find_messages("working on")) > 1)
    assert frozen.find_messages("another worker has claimed these partitions")
    harness.wait_until_assigned()
    harness.wait_until_priced()
    harness.finish_feed()
    harness.assert_matches_backtest()
