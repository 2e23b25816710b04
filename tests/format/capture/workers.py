"""Capture of two workers that are killed in the middle of a round."""

import json
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.format import format1
from tests.format.fixture_files import dump_keys
from tests.format.worker_state import CHECKPOINT_NAMES, read_worker_output
from tests.processes import wait_until

# The model has its default settings. The others are lowered so that a short input has stakes, a
# binding cluster cap and expired markets.
VARIABLES = {
    "PROBBOT_TIME__REFRESH": "3h",
    "PROBBOT_TIME__HORIZON": "2d",
    "PROBBOT_TIME__EXPIRY": "3d",
    "PROBBOT_MONEY__MIN_EVENTS": "20",
    "PROBBOT_MONEY__MIN_PERIODS": "4",
    "PROBBOT_MONEY__CAUTION": "0.5",
    "PROBBOT_MONEY__CLUSTER_CAP": "0.01",
    "PROBBOT_MONEY__BANKROLL": "10000",
}
# Neither the producer nor a killed worker may time out during the capture.
_TIMEOUTS = {"PROBBOT_WORKER__PRODUCER_TIMEOUT": "1h", "PROBBOT_WORKER__SESSION_TIMEOUT": "30"}
_SCENARIO = {
    "events": 760,
    "days": 11,
    "trades_per_event": 9,
    "siblings": "1,2",
    "slope": 8,
    "categories": 2,
    "biased_categories": 2,
    "underlyings": 60,
    "ties": 0.3,
    "void": 0.03,
    "unresolved": 0.03,
}
_PARTITION_COUNT = 4
_SLICE_MICROS = 7 * 3600 * 10**6
"""Not a multiple of `time.refresh`, so that epoch boundaries fall inside frames."""
_INTERRUPTED_SLICE = 32
_INVALID_RECORD_SLICES = (5, _INTERRUPTED_SLICE - 1, _INTERRUPTED_SLICE + 5)


def capture_workers(release):
    input_slices = _build_input_slices(release)
    input_records = _concatenate_slices(input_slices)
    namespace = release.create_namespace()
    namespace.create_topics()
    namespace.write_records(input_records)
    release.run("worker", "--until-idle", env=namespace.variables | VARIABLES)
    status = json.loads(release.run("status", "--json", env=namespace.variables))
    return {
        "variables": VARIABLES,
        "input_records": input_records,
        "expected": read_worker_output(namespace, status),
        "checkpoints": {
            name: _capture_checkpoint(release, input_slices, name == "leader-submitted")
            for name in CHECKPOINT_NAMES
        },
    }


def _build_input_slices(release):
    """Return the input in time slices, each `{partition: records}` and ending with heartbeats.

    Trades are Arrow frames, and resolutions are JSON.
    """
    options = [f"--set={name}={value}" for name, value in _SCENARIO.items()]
    release.run("simulate", "--preset", "demo", "--seed", 1, "--out", "input", *options)
    trades = pq.read_table(release.directory / "input/trades.parquet").drop_columns("truth")
    resolutions = pq.read_table(release.directory / "input/resolutions.parquet")
    start, end = trades["ts"][0].value, max(trades["ts"][-1].value, resolutions["ts"][-1].value)
    slice_starts = range(start - start % _SLICE_MICROS, end + 1, _SLICE_MICROS)

    input_slices = []
    for index, since in enumerate(slice_starts):
        heartbeat = {"heartbeat": "feed", "ts": min(since + _SLICE_MICROS, end)}
        heartbeat["ended"] = since == slice_starts[-1]
        records = {}
        for partition in range(_PARTITION_COUNT):
            frames = _encode_frames(_select_rows(trades, "event", partition, since))
            if index in _INVALID_RECORD_SLICES:
                frames.append([b"invalid", b"not an event"])
            records[f"trades:{partition}"] = frames
            records[f"resolutions:{partition}"] = [
                [row["market"].encode(), json.dumps(row, default=str).encode()]
                for row in _select_rows(resolutions, "market", partition, since).to_pylist()
            ]
        for partition_records in records.values():
            partition_records.append([None, json.dumps(heartbeat).encode()])
        input_slices.append(records)
    return input_slices


def _select_rows(table, key_column, partition, since):
    times = table["ts"].cast(pa.int64()).to_numpy()
    hashes = np.array([zlib.crc32(key.encode()) for key in table[key_column].to_pylist()])
    is_in_slice = (times >= since) & (times < since + _SLICE_MICROS)
    return table.filter(is_in_slice & (hashes % _PARTITION_COUNT == partition))


def _encode_frames(table):
    if not len(table):
        return []
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return [[None, sink.getvalue().to_pybytes()]]


def _concatenate_slices(input_slices, partitions=None):
    return {
        name: [record for records in input_slices for record in records[name]]
        for name in partitions or input_slices[0]
    }


def _capture_checkpoint(release, input_slices, leader_submits):
    namespace = release.create_namespace()
    namespace.create_topics()
    client, get_key = namespace.redis, namespace.get_key
    variables = namespace.variables | VARIABLES | _TIMEOUTS
    last = _INTERRUPTED_SLICE

    def send_slices(start, stop, partitions=None):
        namespace.write_records(_concatenate_slices(input_slices[start:stop], partitions))

    def wait_until_processed(slice_count):
        records = _concatenate_slices(input_slices[:slice_count])
        end_offsets = {name: len(partition_records) for name, partition_records in records.items()}

        def is_processed():
            progress = client.hgetall(get_key("progress"))
            fields = {name.decode(): text for name, text in progress.items()}
            return format1.read_offsets({"progress": {"value": fields}}) == end_offsets

        wait_until(is_processed)

    def read_assignments():
        reports = client.hgetall(get_key("workers")).items()
        assignments = {
            int(name.rpartition(b":")[2]): json.loads(report)["partitions"]
            for name, report in reports
        }
        return assignments if [*map(len, assignments.values())] == [4, 4] else None

    # 1. One worker processes most of the input. It checkpoints rarely, so the logs stay small.
    send_slices(0, last - 3)
    workers = [release.start("worker", env=variables)]
    wait_until_processed(last - 3)

    # 2. A second worker joins, and the two exchange deltas for several rounds.
    workers.append(release.start("worker", env=variables))
    assignments = wait_until(read_assignments)
    follower, leader = sorted(workers, key=lambda worker: "trades:0" in assignments[worker.pid])
    send_slices(last - 3, last - 1)
    wait_until_processed(last - 1)
    wait_until(lambda: not client.exists(get_key("outbox")))

    # 3. The output topics reject all records, so signals and dead letters stay in the outbox.
    _reject_output_records(namespace)
    send_slices(last - 1, last)
    wait_until_processed(last)

    # 4. Only one worker's shards get the trades that complete the next epoch.
    resolution_partitions = [f"resolutions:{index}" for index in range(_PARTITION_COUNT)]
    submitter = leader if leader_submits else follower
    trade_partitions = [name for name in assignments[submitter.pid] if name.startswith("trades")]
    send_slices(last, last + 1, resolution_partitions + trade_partitions)

    def has_submitted():
        round_number, _ = format1.read_plan(client.get(get_key("plan")))
        shard = trade_partitions[0].replace("trades", "shard")
        return client.hexists(get_key(f"{shard}:delta:{round_number % 2}"), round_number)

    wait_until(has_submitted)

    # 5. With the leader killed, the results that the follower forwards stay in `results`.
    leader.kill()
    leader.wait()
    send_slices(last + 1, last + 2, resolution_partitions)
    wait_until(lambda: client.exists(get_key("results")))
    follower.kill()
    follower.wait()

    keys = dump_keys(client, namespace.name)
    reports = keys["workers"]["value"]
    keys["workers"]["value"] = {
        f"host:{name.rpartition(':')[2]}": report for name, report in reports.items()
    }
    return {"keys": keys, "output_records": namespace.read_records("signals", "dead-letters")}


def _reject_output_records(namespace):
    size_limit = ConfigEntry("max.message.bytes", "64", incremental_operation=AlterConfigOpType.SET)
    resources = [
        ConfigResource("topic", namespace.get_topic(kind), incremental_configs=[size_limit])
        for kind in ("signals", "dead-letters")
    ]
    for future in namespace.admin.incremental_alter_configs(resources).values():
        future.result(60)
