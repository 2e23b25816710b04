"""Checkpoints in real Redis, with the test in the place of Kafka's consumer."""

import threading
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
from faust.types import TP

from probbot.checkpoint.migrations import MIGRATIONS
from probbot.engine import shared_state
from probbot.engine.batch import Batch
from probbot.engine.results import RECENT_RESULT, pack_resolutions
from probbot.errors import ProbbotError
from probbot.events.kinds import EVENT_SPECS
from probbot.runtime.rows import define_row_type
from probbot.settings.engine import Settings
from streams.codec.decoder import DecodedRecords, make_position
from streams.config import Config
from streams.kafka.client import Topic
from streams.kafka.overrides.consumer import Fetch
from streams.redis import connect
from streams.worker.outbox import OutboxSender
from streams.worker.partitions import LEADER_PARTITION
from streams.worker.store import FencedError, Store
from streams.worker.supervisor import start_assignment
from tests.faults.feed import SETTINGS, run_backtest, simulate_feed
from tests.worker.manual_clock import ManualClock


class BlockingStore(Store):
    def __init__(self, config):
        super().__init__(connect(config.redis), config.namespace)
        self.may_write = threading.Event()
        self.may_write.set()

    def execute_fenced(self, writes, reads=()):
        assert not writes or self.may_write.wait(120)
        return super().execute_fenced(writes, reads)


@pytest.fixture(scope="module")
def feed():
    return simulate_feed(seed=1)


@pytest.fixture
def config(config):
    return Config(namespace=config.namespace, redis=config.redis, **SETTINGS)


def start_worker(config):
    """Return the parts of a worker that has taken over one partition of each topic."""
    topics = {kind: Topic(config.get_topic_name(kind), 1, kind) for kind in EVENT_SPECS}
    assigned = frozenset(TP(topic.name, 0) for topic in topics.values())
    store, clock = BlockingStore(config), ManualClock()
    sender = OutboxSender(config, clock)
    assignment, _, checkpointer = start_assignment(store, config, topics, assigned, sender, clock)
    return SimpleNamespace(
        store=store,
        queue=sender.queue,
        assignment=assignment,
        engine=assignment.engine,
        checkpointer=checkpointer,
    )


def process_events(worker, partition, events):
    buffer = worker.assignment.buffers[partition]
    start, end = buffer.end_offset, buffer.end_offset + len(events)
    decoded = DecodedRecords([(events, make_position(np.arange(start, end)))], [])
    buffer.append_fetch(Fetch(buffer.tp, start, end, decoded))
    assert not worker.assignment.process_input()


def process_trades(worker, trades):
    process_events(worker, LEADER_PARTITION, Batch.from_table(trades, worker.engine.features))


@pytest.fixture
def worker(config, feed):
    """A worker that has processed all results and half of the trades, with no checkpoint."""
    worker = start_worker(config)
    process_events(worker, "resolutions:0", pack_resolutions(feed.resolutions))
    process_trades(worker, feed.trades[: len(feed.trades) // 2])
    with worker.checkpointer:
        yield worker
        worker.store.may_write.set()


def start_blocked_write(worker, feed):
    """Start a background write, process more input, and return the counts that it captured."""
    counts = worker.engine.get_counts()
    worker.store.may_write.clear()
    worker.checkpointer.start_background_write()
    process_trades(worker, feed.trades[len(feed.trades) // 2 :])
    assert worker.engine.get_counts()["signals"] > counts["signals"] > 0
    return counts


def test_a_background_write_holds_the_state_at_its_start_and_precedes_the_send(
    config, feed, worker
):
    counts, checkpointer = start_blocked_write(worker, feed), worker.checkpointer
    assert not checkpointer.finish_background_write(wait=False)
    assert (worker.queue.qsize(), checkpointer.offsets) == (0, {})
    worker.store.may_write.set()
    assert checkpointer.finish_background_write(wait=True)

    entry, successor = worker.queue.get_nowait(), start_worker(config)
    assert (successor.queue.qsize(), successor.queue.get_nowait()) == (1, entry)
    assert successor.engine.get_counts() == counts
    buffer = successor.assignment.buffers[LEADER_PARTITION]
    assert checkpointer.offsets[buffer.tp] == buffer.end_offset == counts["trades"]
    opened = [line for line in entry.signals if orjson.loads(line)["status"] == "open"]
    assert len(opened) == counts["signals"]


def test_a_fenced_background_write_sends_nothing_and_blocks_later_checkpoints(config, feed, worker):
    start_blocked_write(worker, feed)
    rival = Store(worker.store.client, config.namespace)
    rival.claim_partitions([LEADER_PARTITION])
    worker.store.may_write.set()
    with pytest.raises(FencedError):
        worker.checkpointer.write_checkpoint()
    assert (worker.queue.qsize(), worker.checkpointer.offsets, rival.read_progress()) == (0, {}, {})


def assert_continues_to_the_backtest_result(config, feed, expected):
    successor = start_worker(config)
    process_trades(successor, feed.trades[len(feed.trades) // 2 :])
    successor.checkpointer.write_checkpoint()
    restarted = start_worker(config)
    entries = [restarted.queue.get_nowait() for _ in range(restarted.queue.qsize())]
    signals = [orjson.loads(line) for entry in entries for line in entry.signals]
    assert restarted.engine.get_counts()["signals"] == expected.counts["signals"]
    assert len(signals) > expected.counts["signals"]
    assert signals == [expected.signals[signal["id"]] for signal in signals]
    return restarted.engine


def test_a_release_that_adds_a_column_continues_from_the_older_checkpoint(
    config, feed, worker, monkeypatch
):
    expected = run_backtest(config, feed)
    worker.checkpointer.write_checkpoint()
    columns = [(name, RECENT_RESULT[name]) for name in RECENT_RESULT.names]
    dtype = define_row_type(columns[0], ("payout", "f8"), *columns[1:])
    monkeypatch.setattr(shared_state, "RECENT_RESULT", dtype)
    with pytest.raises(ProbbotError, match="part 'recent_results': it lacks the column 'payout'"):
        start_worker(config)

    monkeypatch.setitem(MIGRATIONS.added_columns, dtype, {"payout": 0.5})
    assert set(start_worker(config).engine.model.recent_results.copy_rows()["payout"]) == {0.5}
    engine = assert_continues_to_the_backtest_result(config, feed, expected)
    assert engine.model.recent_results.rows.dtype == dtype


def test_a_release_that_adds_a_setting_keeps_the_state_and_its_signal_ids(
    config, feed, worker, monkeypatch
):
    expected = run_backtest(config, feed)
    worker.checkpointer.write_checkpoint()
    client, key = worker.store.client, worker.store.get_key("meta")
    metadata = orjson.loads(client.get(key))
    del metadata["settings"]["signals"]["make"]
    client.set(key, orjson.dumps(metadata))
    monkeypatch.setattr(Settings, "compute_fingerprint", lambda _: "changed by the new setting")
    assert_continues_to_the_backtest_result(config, feed, expected)
