"""Signals do not depend on partitioning, batch sizes or restarts."""

from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from probbot.checkpoint.log import decode_log, describe_parts, restore_parts, take_entry
from probbot.checkpoint.messages import (
    decode_delta,
    decode_plan,
    decode_results,
    encode_delta,
    encode_plan,
    encode_results,
)
from probbot.engine.batch import Batch
from probbot.engine.coordinator import EpochCoordinator, Watermarks
from probbot.engine.engine import Engine
from probbot.engine.loop import BatchInput, run_engine
from probbot.engine.results import pack_resolutions
from probbot.events.encode import encode_json_lines
from probbot.history.files import read_events
from probbot.history.settings import FileSettings
from probbot.history.simulate import preset, simulate
from probbot.runtime.hashing import hash_column
from probbot.runtime.state import prefix_part_names
from probbot.schema.rows import NEVER
from probbot.settings.engine import Settings
from tests.engine.feeds import index_by_id, make_table, make_trade, run_feed


@pytest.fixture(scope="module")
def feed():
    simulated = simulate(preset("demo", events=1500, days=40, ties=0.3, void=0.02, unresolved=0.02))
    clusters = pa.array(hash_column(simulated.trades["event"].combine_chunks()) % 200).cast(
        pa.string()
    )
    trades = simulated.trades.append_column("cluster", clusters)
    return SimpleNamespace(trades=trades, resolutions=simulated.resolutions)


@pytest.fixture(scope="module")
def baseline(feed):
    return run_feed(feed.trades, feed.resolutions, model={})


def get_all_parts(engine):
    shards = {f"shard{index}": shard.parts for index, shard in engine.shards.items()}
    return prefix_part_names(shared=engine.parts, **shards)


def run_sharded(feed, partition_count, seed):
    """Process the feed in random steps, restoring from the checkpoint log after some of them."""
    generator, trades = np.random.default_rng(seed), feed.trades
    partitions = hash_column(trades["event"].combine_chunks()) % partition_count
    times, results = trades["ts"].cast("int64").to_numpy(), pack_resolutions(feed.resolutions)
    engine = Engine(Settings(), range(partition_count))
    coordinator = EpochCoordinator(engine, partition_count)
    coordinator.add_results(results)
    log, signals, start = [take_entry(get_all_parts(engine), full=True)], [], 0
    end = int(max(times[-1], results["ts"].max()))
    for stop in [*np.sort(generator.choice(np.arange(1, len(times)), 30, False)), len(times)]:
        event_time = end if stop == len(times) else int(times[stop - 1])
        inputs = {}
        for index in engine.shards:
            rows = trades[start:stop].filter(partitions[start:stop] == index)
            inputs[index] = BatchInput(Batch.from_table(rows, engine.features) if rows else None)
        watermarks = Watermarks(int(times[0]), event_time, event_time, has_trades=True)
        while coordinator.advance_round(watermarks, inputs):
            pass
        signals += map(orjson.loads, engine.renderer.take_signals().to_json_lines())
        log.append(take_entry(get_all_parts(engine), full=False))
        start = stop
        if generator.random() < 0.4:
            engine = Engine(Settings(), range(partition_count))
            parts = get_all_parts(engine)
            restore_parts(parts, decode_log(describe_parts(parts), log))
            for owner in (engine, *engine.shards.values()):
                owner.reset_derived_state()
            coordinator = EpochCoordinator(engine, partition_count)
    coordinator.run_final_round(end)
    return signals, engine.model.evidence.get_posteriors()


def run_distributed(feed, assignments):
    """Run one coordinator for each list of partitions, and pass encoded messages between them."""
    shard_count = sum(map(len, assignments))
    coordinators = [
        EpochCoordinator(Engine(Settings(), owned), shard_count, is_leader=0 in owned)
        for owned in assignments
    ]
    leader, *followers = coordinators
    partitions = hash_column(feed.trades["event"].combine_chunks()) % shard_count
    inputs = {
        index: BatchInput(
            Batch.from_table(feed.trades.filter(partitions == index), leader.engine.features)
        )
        for index in range(shard_count)
    }
    followers[0].add_results(pack_resolutions(feed.resolutions))
    leader.add_results(decode_results(encode_results(followers[0].outgoing_results.pop())))
    end = max(feed.trades["ts"][-1].value, feed.resolutions["ts"][-1].value)
    watermarks, deltas = Watermarks(feed.trades["ts"][0].value, end, end, has_trades=True), {}
    while not all(coordinator.has_reached(end) for coordinator in coordinators):
        for coordinator in coordinators:
            if coordinator is not leader:
                coordinator.receive_plan(decode_plan(encode_plan(leader.plan)))
            for index in coordinator.missing_partitions:
                if data := deltas.get((coordinator.round_number, index)):
                    coordinator.receive_delta(decode_delta(data))
            coordinator.advance_round(watermarks, inputs)
            for round_number, delta in coordinator.outgoing_deltas:
                deltas[round_number, delta.partition] = encode_delta(delta)
            coordinator.outgoing_deltas.clear()
    renderers = (coordinator.engine.renderer for coordinator in coordinators)
    return [
        orjson.loads(line)
        for renderer in renderers
        for line in renderer.take_signals().to_json_lines()
    ]


def test_coordinators_that_exchange_messages_give_the_signals_of_one(feed, baseline):
    assert index_by_id(run_distributed(feed, [[0, 3], [1], [2, 4]])) == index_by_id(
        baseline.signals
    )


@pytest.mark.parametrize(("partitions", "seed"), [(1, 0), (3, 1), (8, 2)])
def test_partitions_batches_and_restarts_give_bitwise_identical_results(
    feed, baseline, partitions, seed
):
    signals, posteriors = run_sharded(feed, partitions, seed)
    assert any(signal["tradeable"] for signal in baseline.signals)
    assert index_by_id(signals) == index_by_id(baseline.signals)
    expected = baseline.engine.model.evidence.get_posteriors()
    assert sorted(encode_json_lines(posteriors)) == sorted(encode_json_lines(expected))


def test_many_trades_between_two_boundaries_give_the_same_at_once_as_in_small_batches():
    feed = simulate(preset("demo", events=1500, days=4, trades_per_event=100, slope=3))
    unique_categories = pa.array(np.arange(len(feed.trades)) // 3000).cast(pa.string())
    trades = feed.trades.drop_columns("category").append_column("category", unique_categories)

    def run_in_batches(size):
        tables = [trades.slice(start, size) for start in range(0, len(trades), size)]
        outputs = list(run_engine(Settings(time={"refresh": "1d"}), tables, [feed.resolutions]))
        signals = [line for output in outputs for line in output.signal_batch.to_json_lines()]
        return signals, encode_json_lines(outputs[-1].engine.model.evidence.get_posteriors())

    signals, posteriors = run_in_batches(500)
    assert len(signals) > 100
    assert run_in_batches(len(trades)) == (signals, posteriors)


def run_first_half(trades, resolutions):
    cut = trades["ts"][len(trades) // 2]
    halves = [events.filter(pc.less_equal(events["ts"], cut)) for events in (trades, resolutions)]
    return run_feed(*halves, model={}).signals, cut.as_py().strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def test_the_future_does_not_change_the_past(feed, baseline):
    signals, cut = run_first_half(feed.trades, feed.resolutions)
    assert len(signals) > 100
    assert signals == [signal for signal in baseline.signals if signal["ts"] <= cut]


def test_the_future_does_not_change_the_past_on_real_trades(real_data_directory):
    directory = real_data_directory / "data/kalshi-weather"
    tables = [
        pa.concat_tables(read_events(kind, directory / f"{kind}.parquet", FileSettings()))
        for kind in ("trades", "resolutions")
    ]
    signals, cut = run_first_half(*tables)
    assert len(signals) > 100
    assert signals == [s for s in run_feed(*tables, model={}).signals if s["ts"] <= cut]


def test_stakes_that_are_open_together_keep_to_the_event_cap(feed):
    open_signals, max_stake = {}, 0
    for signal in run_feed(
        feed.trades, feed.resolutions, model={}, money={"event_cap": 0.001}
    ).signals:
        if signal["status"] == "open":
            open_signals[signal["id"]] = signal
            same = (s["stake"] for s in open_signals.values() if s["event"] == signal["event"])
            max_stake = max(max_stake, sum(same))
        else:
            del open_signals[signal["withdraws"]]
    assert max_stake == pytest.approx(0.001)


def test_a_full_cluster_takes_no_more_stake_after_the_next_snapshot(feed, baseline):
    capped = run_feed(feed.trades, feed.resolutions, model={}, money={"cluster_cap": 1e-4}).signals
    open_signals, refused = {}, 0
    for signal, uncapped in zip(capped, baseline.signals, strict=True):
        if signal["status"] == "withdrawn":
            del open_signals[signal["withdraws"]]
            continue
        now = datetime.fromisoformat(signal["ts"])
        if any(
            earlier["cluster"] == signal["cluster"]
            and earlier["stake"] > 0.99e-4
            and now - datetime.fromisoformat(earlier["ts"]) > timedelta(hours=1)
            for earlier in open_signals.values()
        ):
            assert signal["stake"] < 0.01e-4
            refused += uncapped["tradeable"]
        open_signals[signal["id"]] = signal
    assert refused > 10


def test_a_market_that_reaches_two_shards_under_two_events_is_noticed():
    engine = Engine(Settings(), range(2))
    for partition, event in enumerate(("e", None)):
        batch = Batch.from_table(
            make_table("trades", [make_trade("m", 0, event=event)]), engine.features
        )
        engine.shards[partition].process_batch(batch, NEVER)
    EpochCoordinator(engine, 2).run_final_round(int(batch.max_ts[0]))
    assert engine.get_counts()["split_events"] == 1
