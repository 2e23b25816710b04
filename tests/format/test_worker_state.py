"""Workers resume from checkpoints that a release wrote in the middle of a round."""

import json

import pytest

from tests.format import format1
from tests.format.fixture_files import read_fixture
from tests.format.worker_state import (
    CHECKPOINT_NAMES,
    assert_equals_uninterrupted_run,
    restore_worker_state,
)

SHARD_LOGS = [f"shard:{partition}" for partition in range(4)]


@pytest.fixture(scope="module")
def fixture():
    return read_fixture(1, "workers")


@pytest.fixture(params=CHECKPOINT_NAMES)
def checkpoint(request, fixture):
    return fixture["checkpoints"][request.param] | {"name": request.param}


@pytest.mark.parametrize(
    ("checkpoint_name", "worker_count"), [("leader-submitted", 1), ("follower-submitted", 2)]
)
def test_resumed_workers_equal_an_uninterrupted_run(
    fixture, namespace, cli, checkpoint_name, worker_count
):
    variables = restore_worker_state(namespace, fixture, checkpoint_name)
    workers = [cli.start("worker", "--until-idle", env=variables) for _ in range(worker_count)]
    assert [worker.wait(300) for worker in workers] == [0] * worker_count
    assert_equals_uninterrupted_run(namespace, cli, fixture)


def test_checkpoint_is_in_the_middle_of_a_round(checkpoint):
    keys = checkpoint["keys"]
    assert json.loads(keys["meta"]["value"])["format"] == 1
    assert len({token.partition(b":")[0] for token in keys["owners"]["value"].values()}) == 2
    round_number, result_count = format1.read_plan(keys["plan"]["value"])
    assert result_count > 0
    has_submitted = [
        str(round_number) in keys[f"{name}:delta:{round_number % 2}"]["value"]
        for name in SHARD_LOGS
    ]
    assert sum(has_submitted) == 2
    assert has_submitted[0] == (checkpoint["name"] == "leader-submitted")
    assert keys["results"]["value"]
    assert format1.count_pending_results(format1.read_log(keys, "model")) > 0


def test_checkpoint_logs_have_incremental_entries(checkpoint):
    for name in ["model", *SHARD_LOGS]:
        assert len(format1.read_log(checkpoint["keys"], name)) > 1, name


def test_checkpoint_has_stakes_fills_and_cluster_exposure(checkpoint):
    staked_signals = []
    for name in SHARD_LOGS:
        log = format1.read_log(checkpoint["keys"], name)
        open_signals = format1.read_table(log, "signals", format1.SIGNAL_ROW)
        assert any(row["stake"] > 0 for row in open_signals)
        staked_signals += [row for row in open_signals if row["stake"] > 0]
        fills = format1.read_table(log, "fills", format1.FILL_ROW)
        assert fills
        assert all(row["contracts"] > 0 for row in fills)
    assert {bool(row["filled"]) for row in staked_signals} == {False, True}
    model_log = format1.read_log(checkpoint["keys"], "model")
    clusters = format1.read_table(model_log, "clusters", format1.EXPOSURE_ROW)
    assert any(row["staked"] > 0 for row in clusters)


def test_checkpoint_has_producers_dead_letters_and_unread_input(fixture, checkpoint):
    progress = format1.read_progress(checkpoint["keys"])
    assert progress.keys() == fixture["input_records"].keys()
    assert all(entry["producers"] for entry in progress.values())
    assert any(entry["dead_letters"] for entry in progress.values())
    is_inside_frame = (entry["place"] % (1 << format1.ROW_BITS) for entry in progress.values())
    assert any(is_inside_frame)
    for name, offset in format1.read_offsets(checkpoint["keys"]).items():
        assert 0 < offset < len(fixture["input_records"][name])


def test_checkpoint_has_an_unsent_outbox(fixture, checkpoint):
    output_records = checkpoint["output_records"]
    sent_ids = {json.loads(value)["id"] for _, value in output_records["signals:0"]}
    unsent_ids = {signal["id"] for signal in format1.read_outbox(checkpoint["keys"], "signals")}
    assert sent_ids
    assert unsent_ids
    assert sent_ids.isdisjoint(unsent_ids)
    assert sent_ids | unsent_ids < {signal["id"] for signal in fixture["expected"]["signals"]}

    sent_letters = [json.loads(value) for _, value in output_records["dead-letters:0"]]
    unsent_letters = format1.read_outbox(checkpoint["keys"], "letters")
    assert unsent_letters
    assert not any(letter in sent_letters for letter in unsent_letters)
