"""Migrating format 1 state: when it happens, and that it is atomic."""

import json
import signal

import pytest

from probbot.errors import ProbbotError
from streams.worker import migration
from streams.worker.metadata import FORMAT
from streams.worker.store import Store
from tests.faults.worker_process import WorkerProcess
from tests.format.fixture_files import dump_keys, read_fixture
from tests.format.worker_state import assert_equals_uninterrupted_run, restore_worker_state


@pytest.fixture(scope="module")
def fixture():
    return read_fixture(1, "workers")


@pytest.fixture
def variables(fixture, namespace):
    return restore_worker_state(namespace, fixture, "follower-submitted")


def read_state_keys(namespace):
    keys = dump_keys(namespace.redis, namespace.name)
    return {name: value for name, value in keys.items() if not name.startswith("migration:")}


def read_format(namespace):
    return json.loads(namespace.redis.get(namespace.get_key("meta")))["format"]


def test_a_kill_at_any_step_of_the_migration_loses_nothing(fixture, namespace, cli, variables):
    def run_until_killed(point, visit):
        log_path = cli.directory / "worker.log"
        worker = WorkerProcess([], cli.variables | variables, log_path, (point, visit))
        assert worker.wait_for_exit() == -signal.SIGKILL, worker.output

    original = read_state_keys(namespace)
    for point, visit in [("while staging a migration", 3), ("before a migration commits", 1)]:
        run_until_killed(point, visit)
        assert read_state_keys(namespace) == original
    # Both attempts have used the same keys: five logs and their sizes.
    assert len(namespace.redis.keys(namespace.get_key("migration:*"))) == 6
    run_until_killed("after a migration commits", 1)
    assert read_format(namespace) == FORMAT

    assert cli.run("worker", "--until-idle", env=variables).returncode == 0
    assert_equals_uninterrupted_run(namespace, cli, fixture)
    assert not namespace.redis.keys(namespace.get_key("migration:*"))


def test_commands_that_only_read_need_no_migration(fixture, namespace, cli, variables):
    _, value = fixture["checkpoints"]["follower-submitted"]["output_records"]["signals:0"][-1]
    arguments = "explain", json.loads(value)["market"], "--json"
    original = read_state_keys(namespace)
    explanation = cli.invoke(*arguments, env=variables).stdout
    assert json.loads(explanation)["levels"]
    assert json.loads(cli.invoke("status", "--json", env=variables).stdout)["counts"]["trades"] > 0
    assert read_state_keys(namespace) == original

    migration.migrate_state(Store(namespace.redis, namespace.name))
    assert read_format(namespace) == FORMAT
    assert cli.invoke(*arguments, env=variables).stdout == explanation


def test_a_migration_fences_the_workers_of_format_1(namespace, variables):
    assert namespace.redis.hlen(namespace.get_key("owners")) == 8
    migration.migrate_state(Store(namespace.redis, namespace.name))
    assert not namespace.redis.exists(namespace.get_key("owners"))


def test_a_migration_never_overwrites_a_concurrent_checkpoint(namespace, variables, monkeypatch):
    rival, encode_full_log = Store(namespace.redis, namespace.name), migration.encode_full_log

    def encode_during_a_write(parts):
        rival.claim_partitions(["trades:0"])
        return encode_full_log(parts)

    monkeypatch.setattr(migration, "encode_full_log", encode_during_a_write)
    with pytest.raises(ProbbotError, match="stop every worker of the earlier probbot"):
        migration.migrate_state(Store(namespace.redis, namespace.name))
    assert read_format(namespace) == 1


def test_a_migration_that_another_worker_overtakes_changes_nothing(
    namespace, variables, monkeypatch
):
    encode_full_log, migrated = migration.encode_full_log, []

    def encode_after_another_migration(parts):
        monkeypatch.undo()
        migration.migrate_state(Store(namespace.redis, namespace.name))
        migrated.append(dump_keys(namespace.redis, namespace.name))
        return encode_full_log(parts)

    monkeypatch.setattr(migration, "encode_full_log", encode_after_another_migration)
    migration.migrate_state(Store(namespace.redis, namespace.name))
    assert migrated == [dump_keys(namespace.redis, namespace.name)]


def test_damaged_state_is_refused_and_left_as_it_is(namespace, cli, variables):
    key = namespace.get_key("shard:2")
    entry = bytearray(namespace.redis.lindex(key, 0))
    entry[len(entry) // 2] ^= 1
    namespace.redis.lset(key, 0, bytes(entry))
    original = read_state_keys(namespace)
    process = cli.run("worker", "--until-idle", env=variables)
    assert process.returncode == 1
    assert "shard:2: an entry fails its checksum" in process.stderr
    assert read_state_keys(namespace) == original
