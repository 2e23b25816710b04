"""One namespace under test: its feed, its workers, and the comparison with a backtest."""

import asyncio
import time
import uuid

import orjson
import pytest

from streams.config import Config
from streams.kafka.publisher import Publisher
from streams.kafka.reader import TopicReader
from streams.redis import connect
from streams.worker.live import LiveState
from streams.worker.registry import list_workers
from streams.worker.store import Store
from tests.command_line import CommandLine
from tests.faults.feed import SETTINGS, run_backtest
from tests.faults.worker_process import WorkerProcess
from tests.processes import wait_until

# The feed is sent in parts, and its producer must not time out between them.
_WORKER_SETTINGS = {"session_timeout": 2, "idle_after": 2, "producer_timeout": 3600}


class Harness:
    def __init__(self, directory, kafka, redis_url, feed):
        self.directory, self.feed = directory, feed
        self._settings = SETTINGS | {
            "kafka": {"servers": kafka},
            "redis": {"url": redis_url},
            "worker": _WORKER_SETTINGS,
        }
        self._namespace = f"test-{uuid.uuid4().hex[:12]}"
        self._sent_until = feed.span[0] - 1
        self._workers = []
        self.update_settings()
        self.store = Store(connect(self.config.redis), self._namespace)

    def update_settings(self, **sections):
        """Change settings for whatever starts from now on."""
        for name, values in sections.items():
            self._settings[name] = self._settings.get(name, {}) | values
        self.config = Config(namespace=self._namespace, **self._settings)

    @property
    def cli(self):
        variables = {
            f"PROBBOT_{section}__{name}".upper(): str(value)
            for section, values in self._settings.items()
            for name, value in values.items()
        }
        return CommandLine(self.directory, variables | {"PROBBOT_NAMESPACE": self._namespace})

    def send_feed(self, fraction, wire="frames"):
        """Send the feed up to `fraction` of its trades. At 1, its producer ends."""
        until = self.feed.span[1] if fraction == 1 else self.feed.get_time_at(fraction)
        events = self.feed.slice_by_time(self._sent_until, until)
        self.publish_events(events, self._sent_until, until, is_final=fraction == 1, wire=wire)
        self._sent_until = until

    def publish_events(self, events, since, until, is_final, wire="frames", name="feed"):
        async def run_publisher():
            async with Publisher(self.config, name, wire) as publisher:
                await publisher.send_heartbeat(since)
                await publisher.send_trades(events.trades)
                await publisher.send_resolutions(events.resolutions)
                await publisher.send_heartbeat(until)
                if is_final:
                    await publisher.end_stream()

        asyncio.run(run_publisher())

    def start_worker(self, *options, crash=None, until_idle=True):
        """With `until_idle` and no live producer, the worker exits as soon as it has caught up."""
        log_path = self.directory / f"worker-{len(self._workers)}.log"
        options = [*options, *["--until-idle"] * until_idle]
        self._workers.append(WorkerProcess(options, self.cli.variables, log_path, crash))
        return self._workers[-1]

    @property
    def running(self):
        return [worker for worker in self._workers if worker.exit_code is None]

    def get_assignments(self):
        """Return the partitions that each running worker last reported."""
        partitions_by_pid = {
            int(entry["name"].rpartition(":")[2]): entry["partitions"]
            for entry in list_workers(self.store, time.time())
        }
        return {worker: partitions_by_pid.get(worker.pid, []) for worker in self.running}

    def wait_until_assigned(self):
        """Wait until each running worker has partitions, and each partition has one worker."""

        def is_assigned():
            assignments = self.get_assignments().values()
            names = [name for partitions in assignments for name in partitions]
            expected_count = 2 * self.config.kafka.partitions
            return all(assignments) and len(names) == len(set(names)) == expected_count

        wait_until(is_assigned)

    def read_progress(self):
        return self.store.read_progress()

    def count_priced(self):
        """Return the number of trades in the last checkpoints."""
        return sum(progress.counts.get("trades", 0) for progress in self.read_progress().values())

    def wait_until_priced(self):
        """Wait until every trade sent so far is checkpointed."""
        sent_count = len(self.feed.slice_by_time(0, self._sent_until).trades)
        wait_until(lambda: self.count_priced() == sent_count)

    def finish_feed(self):
        """Send the rest of the feed, and assert that every running worker exits with status 0."""
        running = self.running
        self.send_feed(1)
        assert [worker.wait_for_exit() for worker in running] == [0] * len(running)

    def get_status(self):
        return LiveState(self.config).get_status()

    def read_records(self, kind="signals"):
        with TopicReader(self.config, kind) as reader:
            batches = reader.read_batches(until_idle=True)
            return [orjson.loads(record.value) for records in batches for record in records]

    def read_posteriors(self):
        rows = self.store.client.hgetall(self.store.get_key("posteriors"))
        return {bucket.decode(): orjson.loads(row) for bucket, row in rows.items()}

    def assert_matches_backtest(self, since=0):
        """Compare Redis, and the signal topic from record `since` on, with a backtest."""
        expected, signals = run_backtest(self.config, self.feed), self.read_records()[since:]
        assert_same_rows(expected.signals, signals, "id")
        assert_same_rows(expected.posteriors, self.read_posteriors().values(), "bucket")
        seen_ids = set()
        for signal in signals:
            assert signal["status"] == "open" or signal["withdraws"] in seen_ids
            seen_ids.add(signal["id"])
        counts = self.get_status()["counts"]
        for name in ("trades", "signals", "fills", "late_trades", "split_events"):
            assert counts[name] == expected.counts[name], name
        assert not self.store.client.exists(self.store.get_key("outbox"))

    def close(self):
        for worker in self._workers:
            worker.kill()
            print(f"--- worker {worker.pid}, exit code {worker.exit_code}\n{worker.output}")


def assert_same_rows(expected, rows, key):
    """Every expected row is present, and every row, duplicates included, is as expected."""
    keys = {row[key] for row in rows}
    missing, extra = expected.keys() - keys, keys - expected.keys()
    assert (len(missing), len(extra)) == (0, 0), f"missing and extra of {len(expected)} by {key}"
    for row in rows:
        if row != expected[row[key]]:
            assert row == pytest.approx(expected[row[key]], rel=1e-9, abs=1e-9)
