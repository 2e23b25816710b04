"""Killing workers at random."""

import random
import time


def kill_at_random(harness, kill_count, seed):
    """Keep one to three workers running, and kill one while it is processing a part of the feed."""
    generator = random.Random(seed)
    harness.update_settings(
        worker={"save_every": 0.05}
    )  # so that kills also hit background checkpoints
    harness.send_feed(0)
    for kill in range(1, kill_count + 1):
        for _ in range(generator.randint(1, 3) - len(harness.running)):
            harness.start_worker()
        harness.wait_until_assigned()
        harness.send_feed(kill / (kill_count + 1), generator.choice(["frames", "json"]))
        time.sleep(generator.uniform(0, 0.3))
        generator.choice(harness.running).kill()
    harness.start_worker()
    harness.finish_feed()
    harness.assert_matches_backtest()
