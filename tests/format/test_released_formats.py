"""A checkpoint that a release wrote loads completely into the current engine."""

import json

import pytest
import redis

from probbot.engine.batch import Batch
from probbot.engine.coordinator import EpochCoordinator
from probbot.schema.rows import NEVER
from streams.worker.metadata import FORMAT, read_metadata
from streams.worker.recovery import load_checkpoint
from streams.worker.store import Store
from tests.engine.feeds import make_table
from tests.format.snapshot import SNAPSHOT_DIRECTORY, restore_snapshot


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_released_checkpoint_loads_and_resumes(version, config, redis_url):
    stored = json.loads((SNAPSHOT_DIRECTORY / f"state-{version}.json").read_text())
    with redis.Redis.from_url(redis_url) as client:
        store = Store(client, config.namespace)
        restore_snapshot(client, store.get_key(""), stored["keys"])
        checkpoint = load_checkpoint(store, read_metadata(store).engine_settings, range(4))
        published = {
            row["bucket"]: row for row in map(json.loads, client.hvals(store.get_key("posteriors")))
        }

    engine = checkpoint.engine
    assert engine.get_counts()["trades"] == stored["trades"]
    assert stored["standing"]
    for signal in stored["standing"]:
        assert [
            explanation["signal"] for explanation in engine.explain_market(signal["market"])
        ] == [signal]

    duplicate_batch = Batch.from_table(
        make_table("trades", [stored["last_trade"]]), engine.features
    )
    for shard in engine.shards.values():
        if shard.tables["markets"].find_all(duplicate_batch.trades["name"]).all():
            shard.process_batch(duplicate_batch, NEVER)
    assert engine.get_counts()["repeated"] == 1

    event_time = max(progress.received_ts for progress in checkpoint.progress.values())
    EpochCoordinator(engine, 4).run_final_round(event_time)
    posteriors = engine.model.evidence.get_posteriors().to_pylist()
    assert {row["bucket"] for row in posteriors} == published.keys()
    for row in posteriors:
        for name in ("n", "wins", "prob", "low", "high"):
            assert row[name] == pytest.approx(published[row["bucket"]][name], rel=1e-6)
