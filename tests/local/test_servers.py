from contextlib import closing
from pathlib import Path

import pytest
import redis
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from probbot.errors import ProbbotError
from streams.local.kafka import LocalKafka
from streams.local.redis import LocalRedis
from tests.shared_servers import run_disposable


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kafka") / "zoë's 🎲 data"
    # After SIGKILL, the broker cannot register until its old session expires: 9 s by default.
    settings = {"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "500"}
    with run_disposable(LocalKafka(directory, settings=settings)) as server:
        yield server


def test_redis_keeps_a_write_after_sigkill_and_never_evicts(tmp_path):
    with LocalRedis(tmp_path / "zoë's data") as server:
        redis.Redis.from_url(server.url).set("key", "kept")
        server.kill()
        server.start()
        client = redis.Redis.from_url(server.url)
        assert client.get("key") == b"kept"
        assert client.config_get("maxmemory-policy", "bind") == {
            "maxmemory-policy": "noeviction",
            "bind": "127.0.0.1",
        }


def test_a_server_that_fails_to_start_reports_its_log_path(tmp_path):
    server = LocalRedis(tmp_path, settings={"maxmemory": "invalid"})
    with pytest.raises(ProbbotError, match=r"Redis did not start; see .*server\.log"):
        server.start()
    assert "maxmemory" in server.log.read_text()


def test_kafka_keeps_committed_transactions_after_sigkill(broker):
    with closing(KafkaProducer(bootstrap_servers=broker.servers, transactional_id="t")) as producer:
        producer.init_transactions()
        for value, end_transaction in [
            (b"aborted", producer.abort_transaction),
            (b"committed", producer.commit_transaction),
        ]:
            producer.begin_transaction()
            producer.send("kept", value).get(60)
            end_transaction()
    broker.kill()
    broker.start()
    consumer = KafkaConsumer(
        bootstrap_servers=broker.servers,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        consumer_timeout_ms=120_000,
    )
    with closing(consumer):
        consumer.assign([TopicPartition("kept", 0)])
        assert next(consumer).value == b"committed"


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's socket table")
def test_kafka_listens_on_loopback_only(broker):
    process = Path(f"/proc/{broker.process.pid}")
    inodes = {str(link.resolve()).rpartition("socket:")[2] for link in (process / "fd").iterdir()}
    tables = "".join(table.read_text() for table in process.glob("net/tcp*"))
    # Columns 1, 3 and 9 are the local address, the state (0A is LISTEN) and the inode.
    rows = [line.split() for line in tables.splitlines()]
    hosts = [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"[{row[9]}]" in inodes]
    assert hosts == ["0100007F", "0100007F"]
