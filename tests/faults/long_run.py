"""The long fault run: `make faults`. Its name keeps it out of `make test`."""

import time

import pytest

from streams.config.worker import WorkerSettings
from tests.faults.fault_injection import kill_at_random
from tests.faults.feed import simulate_feed
from tests.processes import wait_until

pytestmark = pytest.mark.timeout(3600)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_fifty_kills_in_one_replay(make_harness, seed):
    kill_at_random(
        make_harness(simulate_feed(seed, events=5000, days=50)), kill_count=50, seed=seed
    )


def test_takeover_time_after_a_kill(harness, capsys):
    harness.update_settings(
        worker=WorkerSettings().model_dump(include={"session_timeout", "idle_after"})
    )
    harness.send_feed(0)
    harness.start_worker()
    takeover_seconds = []
    for fraction in (0.15, 0.3, 0.45, 0.6, 0.75):
        harness.start_worker()
        harness.wait_until_assigned()
        harness.wait_until_priced()
        killed_at = time.monotonic()
        harness.running[0].kill()
        before = harness.read_progress()
        harness.send_feed(fraction)
        wait_until(lambda before=before: have_all_advanced(before, harness.read_progress()))
        takeover_seconds.append(time.monotonic() - killed_at)
    harness.finish_feed()
    harness.assert_matches_backtest()
    with capsys.disabled():
        print("\nTakeover seconds:", *(f"{seconds:.1f}" for seconds in takeover_seconds))


def have_all_advanced(before, after):
    return all(
        after[name].processed_ts > progress.processed_ts for name, progress in before.items()
    )
