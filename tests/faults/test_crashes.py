"""Workers killed with SIGKILL."""

import signal

import pytest

from tests.faults.fault_injection import kill_at_random
from tests.faults.feed import run_backtest
from tests.processes import wait_until


def test_the_feed_has_stakes_that_the_cluster_cap_reduces(harness):
    capped = run_backtest(harness.config, harness.feed).signals
    harness.update_settings(money={"cluster_cap": 1})
    uncapped = run_backtest(harness.config, harness.feed).signals

    def sum_stakes(signals):
        return sum(record["stake"] for record in signals.values() if record["status"] == "open")

    assert sum(record["tradeable"] for record in capped.values()) > 100
    assert sum_stakes(capped) < 0.9 * sum_stakes(uncapped)


@pytest.mark.parametrize("wire", ["frames", "json"])
def test_with_no_fault_each_signal_is_sent_once(harness, wire):
    harness.send_feed(1, wire)
    assert harness.start_worker().wait_for_exit() == 0
    harness.assert_matches_backtest()
    ids = [record["id"] for record in harness.read_records()]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    "point", ["before a checkpoint", "checkpointed but not sent", "sent but still in the outbox"]
)
def test_a_worker_killed_around_a_checkpoint_loses_nothing(harness, point):
    harness.send_feed(0.5)
    first = harness.start_worker(crash=(point, 1))
    assert first.wait_for_exit() == -signal.SIGKILL
    sent_count, outbox_size = (
        len(harness.read_records()),
        harness.store.client.hlen(harness.store.get_key("outbox")),
    )
    assert (sent_count > 0, outbox_size > 0) == ("still" in point, point != "before a checkpoint")
    harness.send_feed(0.8)
    assert harness.start_worker(crash=(point, 1)).wait_for_exit() == -signal.SIGKILL
    harness.start_worker()
    harness.finish_feed()
    harness.assert_matches_backtest()


@pytest.mark.parametrize(
    ("point", "visit"),
    [
        ("the leader has sent a delta", 40),
        ("a follower has sent a delta", 40),
        ("learned but not checkpointed", 40),
        ("a follower has sent results", 1),
        ("the leader has consumed results", 1),
    ],
)
def test_a_worker_killed_within_a_round_loses_nothing(harness, point, visit):
    harness.send_feed(0)
    workers = [harness.start_worker(crash=(point, visit)) for _ in range(2)]
    harness.wait_until_assigned()
    harness.send_feed(0.8)
    wait_until(lambda: any(worker.exit_code == -signal.SIGKILL for worker in workers))
    harness.send_feed(1)
    assert harness.start_worker().wait_for_exit() == 0
    assert {worker.wait_for_exit() for worker in workers} <= {0, -signal.SIGKILL}
    harness.assert_matches_backtest()


def test_workers_killed_at_random_lose_nothing(harness):
    kill_at_random(harness, kill_count=4, seed=1)
