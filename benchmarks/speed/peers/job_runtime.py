"""The arguments and the timer of a job, which is run as: JOB SERVERS TOPIC TRADES THREADS."""

import json
import os
import sys
import time
import uuid

SERVERS, TOPIC = sys.argv[1:3]
TRADE_COUNT, THREAD_COUNT = map(int, sys.argv[3:5])
GROUP_ID = f"bench-{uuid.uuid4().hex}"
# By default librdkafka backs off for 1 s whenever its queue is full, which starves a fast consumer.
LIBRDKAFKA_OPTIONS = {"fetch.queue.backoff.ms": "10"}


class JobTimer:
    """Measures wall and CPU time from the first record to the last."""

    def __init__(self):
        self.is_started = False

    def start(self, untimed_count=0):
        """Start timing. `untimed_count` trades were processed before the job could observe any."""
        self.is_started = True
        self._untimed_count = untimed_count
        self._wall_start, self._cpu_start = time.perf_counter(), time.process_time()

    def report_and_exit(self, buckets=()):
        """Print the result as JSON. A bucket is (category, taker, band, count, price sum)."""
        result = {
            "timed_trades": TRADE_COUNT - self._untimed_count,
            "seconds": time.perf_counter() - self._wall_start,
            "cpu": time.process_time() - self._cpu_start,
            "buckets": list(buckets),
        }
        print(json.dumps(result), flush=True)
        os._exit(0)
