"""`probbot dashboard` on real Kafka and Redis."""

import re
import subprocess
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest
from kafka import KafkaProducer
from playwright.sync_api import expect

from streams.kafka.client import build_client_options, ensure_topics
from streams.local.kafka import LocalKafka
from streams.local.redis import LocalRedis
from tests.dashboard.harness import make_signal, query_api, send_request
from tests.dashboard.sample_data import MARKUP_TEXT, simulate_history
from tests.processes import wait_until


def start_dashboard(cli, **env):
    """Return the process and its URL."""
    process = cli.start("dashboard", "--port", 0, env=env, stdout=subprocess.PIPE)
    return process, re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]


def publish_records(config, values):
    ensure_topics(config, ["signals"])
    producer = KafkaProducer(**build_client_options(config.kafka))
    for value in values:
        producer.send(config.get_topic_name("signals"), value)
    producer.close()


def encode_signal(signal_id):
    return make_signal(signal_id).model_dump_json().encode()


@pytest.mark.parametrize("tab", [360], indirect=True)
def test_page_shows_an_empty_namespace_and_then_a_replay(tab, cli, config, tmp_path):
    _, url = start_dashboard(cli)
    page = tab.page
    page.goto(url)
    expect(page.locator("#overview")).to_contain_text("has no trades yet")
    expect(page.locator("#overview")).to_contain_text("No worker is running")
    expect(page.locator("#buckets")).to_contain_text("No buckets")
    expect(page.locator("#scores")).to_contain_text("No forecast")
    expect(page.locator("#record")).to_contain_text("No paper fill")

    for table, name in zip(simulate_history(), ("t.parquet", "r.parquet"), strict=True):
        pq.write_table(table, tmp_path / name)
    # A subprocess, because Playwright's event loop is running in this thread.
    replay = cli.run("replay", "t.parquet", "r.parquet", "--namespace", config.namespace)
    assert replay.returncode == 0, replay.stderr
    cli.start("worker", env={"PROBBOT_WORKER__PORT": 0})
    wait_until(
        lambda: query_api(url, "status")["counts"]["trades"] == len(simulate_history()[0]), 400
    )
    expect(page.locator("#signals article").first).to_contain_text(MARKUP_TEXT)
    expect(page.locator("#buckets td").first).to_have_text("all")
    expect(page.locator("#scores .model circle").first).to_be_visible()
    expect(page.locator("#record")).to_contain_text("Earned a contract")
    expect(page.locator("#status")).to_contain_text(config.get_topic_name("trades"))
    expect(page.locator("#overview .notice")).to_have_count(0)
    wait_until(
        lambda: query_api(url, "signals")["total"] == query_api(url, "status")["counts"]["signals"]
    )
    page.locator(f"#why-{query_api(url, 'signals')['rows'][0]['id']}").click()
    expect(page.locator("dialog")).to_contain_text("The market now")
    tab.assert_page_is_clean(url)


def test_only_the_newest_records_are_read_and_invalid_ones_are_skipped(cli, config):
    publish_records(config, [*(encode_signal(str(number)) for number in range(500)), b"invalid"])
    _, url = start_dashboard(cli, PROBBOT_DASHBOARD__HISTORY=4)
    response = wait_until(lambda: not (page := query_api(url, "signals"))["problem"] and page)
    assert [row["id"] for row in response["rows"]] == ["499", "498", "497"]


@pytest.mark.parametrize("tab", [1366], indirect=True)
def test_page_reports_outages_and_recovers(tab, cli, config, tmp_path):
    kafka, redis = LocalKafka(tmp_path / "kafka"), LocalRedis(tmp_path / "redis")
    with ExitStack() as servers:
        kafka_settings = config.kafka.model_copy(update={"servers": kafka.servers})
        config = config.model_copy(update={"kafka": kafka_settings})
        process, url = start_dashboard(
            cli, PROBBOT_KAFKA__SERVERS=kafka.servers, PROBBOT_REDIS__URL=redis.url
        )
        overview, signals = tab.page.locator("#overview"), tab.page.locator("#signals")
        tab.page.goto(url)
        expect(overview).to_contain_text("cannot reach Redis")
        expect(signals).to_contain_text("cannot reach Kafka")
        assert send_request(url, "/api/scores").status == 503

        servers.enter_context(redis)
        expect(overview).to_contain_text("Cannot reach Kafka")
        servers.enter_context(kafka)
        publish_records(config, [encode_signal("first")])
        expect(signals.locator("article")).to_have_count(1)
        expect(tab.page.locator("body")).not_to_contain_text("reach Kafka")

        kafka.kill()
        expect(overview).to_contain_text("Cannot reach Kafka")
        redis.kill()
        expect(overview).to_contain_text("cannot reach Redis")
        signals.get_by_role("button", name="Why?").click()
        expect(tab.page.locator("dialog")).to_contain_text("Limit for YES")
        tab.assert_page_is_clean(url)
        process.terminate()
        assert process.wait(60) == 0
