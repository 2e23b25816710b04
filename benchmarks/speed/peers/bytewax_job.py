"""Bytewax, with no recovery store. More threads would only contend for the GIL."""

import bytewax.operators as op
import orjson
from bytewax.connectors.kafka import KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.run import cli_main
from job_runtime import LIBRDKAFKA_OPTIONS, SERVERS, THREAD_COUNT, TOPIC, JobTimer

timer, buckets = JobTimer(), []


def parse_messages(messages):
    if not timer.is_started:
        timer.start()
    trades = [orjson.loads(message.value) for message in messages]
    return [
        (f"{t['category']}|{t['taker']}|{int(t['price'] * 20)}", (1, t["price"])) for t in trades
    ]


flow = Dataflow("bench")
source = KafkaSource([SERVERS], [TOPIC], tail=False, add_config=LIBRDKAFKA_OPTIONS, batch_size=500)
keyed = op.flat_map_batch("parse", op.input("read", flow, source), parse_messages)
sums = op.reduce_final("sum", keyed, lambda a, b: (a[0] + b[0], a[1] + b[1]))
op.inspect("collect", sums, lambda _, item: buckets.append((item[0], *item[1])))
cli_main(flow, workers_per_process=THREAD_COUNT)
timer.report_and_exit(buckets)
