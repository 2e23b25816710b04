"""What an operator sees of a worker."""

from urllib.parse import urlsplit

import orjson
from confluent_kafka import Consumer, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from streams.worker.app import get_group_id
from tests.processes import fetch_page, wait_until


def get_metrics_port(worker):
    (line,) = wait_until(lambda: worker.find_messages("metrics at"))
    return urlsplit(line.split()[-1]).port


def sum_metric(port, metric, **labels):
    families = text_string_to_metric_families(fetch_page(port, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == metric]
    values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
    return sum(values) if values else None


def test_metrics_logs_and_a_clean_stop(harness):
    harness.send_feed(0.5)
    producer = Producer({"bootstrap.servers": harness.config.kafka.servers})
    producer.produce(harness.config.get_topic_name("trades"), b"{broken")
    assert producer.flush(120) == 0
    worker = harness.start_worker(until_idle=False)
    port = get_metrics_port(worker)
    harness.wait_until_priced()
    wait_until(
        lambda: sum_metric(port, "probbot_processed_total", what="trades") == harness.count_priced()
    )
    wait_until(lambda: sum_metric(port, "probbot_lag_records") == 0)
    assert sum_metric(port, "probbot_dead_letters_total", kind="json") == 1
    assert sum_metric(port, "probbot_processed_total", what="signals") > 0
    assert sum_metric(port, "probbot_watermark_age_seconds") > 0
    assert 0 < sum_metric(port, "probbot_brier") < sum_metric(port, "probbot_log_loss") < 1
    assert fetch_page(port, "/other")[0] == 404

    assert worker.stop() == 0
    entries = [orjson.loads(line) for line in worker.output.splitlines()]
    loggers = {entry["logger"] for entry in entries if entry["level"] == "info"}
    assert loggers == {"streams.worker.monitor", "streams.worker.supervisor", "streams.worker.app"}
    assert not worker.find_messages("Starting")
    assert entries[-1]["message"] == "stopped"
    status = harness.get_status()
    assert status["workers"] == []
    assert (
        len(harness.read_records()) == status["counts"]["signals"] + status["counts"]["withdrawals"]
    )
    assert len(harness.read_records("dead-letters")) == 1

    options = {
        "bootstrap.servers": harness.config.kafka.servers,
        "group.id": get_group_id(harness.config),
    }
    partitions = [
        TopicPartition(partition["topic"], partition["partition"])
        for partition in status["partitions"]
    ]
    with Consumer(options) as lag_tool:
        committed = [partition.offset for partition in lag_tool.committed(partitions, 120)]
    assert committed == [partition["offset"] for partition in status["partitions"]]


def test_without_redis_a_worker_is_healthy_but_not_ready(make_harness, dedicated_redis):
    harness = make_harness(redis_url=dedicated_redis.url)
    worker = harness.start_worker(until_idle=False)
    port = get_metrics_port(worker)
    wait_until(lambda: fetch_page(port, "/readyz") == (200, "ok\n"))
    dedicated_redis.stop()
    wait_until(lambda: "Redis failed" in fetch_page(port, "/readyz")[1])
    assert (fetch_page(port, "/readyz")[0], fetch_page(port, "/healthz")[0]) == (503, 200)
    dedicated_redis.start()
    wait_until(lambda: fetch_page(port, "/readyz") == (200, "ok\n"))
    dedicated_redis.stop()
    assert worker.stop() == 0
