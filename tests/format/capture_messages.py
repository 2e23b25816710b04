"""The messages of one round, as workers exchange them through Redis.

Run `python -m tests.format.capture_messages` once for each new format.
"""

from probbot.checkpoint.messages import encode_delta, encode_plan, encode_results
from probbot.engine.batch import Batch
from probbot.engine.coordinator import EpochCoordinator, Watermarks
from probbot.engine.engine import Engine
from probbot.engine.loop import BatchInput
from probbot.engine.results import pack_resolutions
from probbot.engine.rounds import DELTA_DTYPES
from probbot.settings.engine import Settings
from streams.worker.metadata import FORMAT
from tests.faults.feed import SETTINGS, simulate_feed
from tests.format.fixture_files import write_fixture


def describe_rows(rows):
    return {name: rows[name].tolist() for name in rows.dtype.names}


def main():
    """Run the leader of two shards, the other one empty, until a delta has rows of every type."""
    feed, settings = simulate_feed(seed=1), Settings(**SETTINGS)
    leader = EpochCoordinator(Engine(settings, [0]), 2)
    empty_shard = leader.engine.create_shard(1)
    inputs = {0: BatchInput(Batch.from_table(feed.trades, leader.engine.features))}
    leader.add_results(pack_resolutions(feed.resolutions))
    start, end = feed.span
    while True:
        leader.advance_round(Watermarks(start, end, end, has_trades=True), inputs)
        plan, (_, delta) = leader.plan, leader.outgoing_deltas.pop()
        if all(len(getattr(delta, name)) for name in DELTA_DTYPES):
            break
        boundary = leader.engine.schedule.get_boundary(plan.last_epoch + 1)
        leader.receive_delta(empty_shard.emit_delta(boundary, plan.results))
        leader.advance_round(Watermarks(start, end, end, has_trades=True), inputs)
    content = {
        "plan": encode_plan(plan),
        "results": encode_results(plan.results),
        "delta": encode_delta(delta),
        "expected_plan": [plan.round_number, plan.last_epoch],
        "expected_header": [delta.partition, delta.next_due, list(delta.labels.items())],
        "expected_results": describe_rows(plan.results),
        "expected_rows": {name: describe_rows(getattr(delta, name)) for name in DELTA_DTYPES},
    }
    write_fixture(FORMAT, "messages", content)


if __name__ == "__main__":
    main()
