"""Quix Streams, with sums in a dict: its own state would need a second topic and RocksDB."""

import tempfile
from collections import defaultdict

from job_runtime import GROUP_ID, LIBRDKAFKA_OPTIONS, SERVERS, TOPIC, TRADE_COUNT, JobTimer
from quixstreams import Application

timer, sums, remaining_count = JobTimer(), defaultdict(lambda: [0, 0.0]), TRADE_COUNT


def add_trade(trade):
    global remaining_count
    if remaining_count == TRADE_COUNT:
        timer.start()
    bucket = sums[trade["category"], trade["taker"], int(trade["price"] * 20)]
    bucket[0] += 1
    bucket[1] += trade["price"]
    remaining_count -= 1
    if not remaining_count:
        timer.report_and_exit((*key, *bucket) for key, bucket in sums.items())


app = Application(
    broker_address=SERVERS,
    consumer_group=GROUP_ID,
    auto_offset_reset="earliest",
    consumer_extra_config=LIBRDKAFKA_OPTIONS,
    state_dir=tempfile.gettempdir(),
    loglevel="WARNING",
)
app.dataframe(app.topic(TOPIC, value_deserializer="json")).update(add_trade)
app.run()
