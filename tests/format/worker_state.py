"""Restoring a captured worker checkpoint, and checking the output of workers that resume it."""

import json

from tests.format import format1
from tests.format.comparison import assert_json_close
from tests.format.fixture_files import restore_keys

CHECKPOINT_NAMES = ("leader-submitted", "follower-submitted")
"""Each names the worker whose shards had submitted their deltas for the interrupted round."""


def restore_worker_state(namespace, fixture, checkpoint_name):
    """Recreate the topics and Redis keys of a checkpoint of the "workers" fixture.

    Input records keep their offsets, and those below the checkpointed offsets are then deleted.
    Returns the environment variables with the settings that a worker needs to accept the state.
    """
    checkpoint = fixture["checkpoints"][checkpoint_name]
    topic_ids = namespace.create_topics()
    namespace.write_records(fixture["input_records"] | checkpoint["output_records"])
    namespace.delete_records(format1.read_offsets(checkpoint["keys"]))

    restore_keys(namespace.redis, namespace.name, checkpoint["keys"])
    meta = json.loads(checkpoint["keys"]["meta"]["value"])
    for kind, topic in meta["inputs"].items():
        topic.update(name=namespace.get_topic(kind), id=topic_ids[kind])
    namespace.redis.set(namespace.get_key("meta"), json.dumps(meta, separators=(",", ":")))
    return dict(fixture["variables"])


def read_worker_output(namespace, status):
    """Return all that workers have published. `status` is the output of `status --json`."""
    posteriors = namespace.redis.hgetall(namespace.get_key("posteriors"))
    dead_letters = namespace.read_json_records("dead-letters")
    return {
        "signals": namespace.read_json_records("signals"),
        # Without `topic`, which has the namespace's name.
        "dead_letters": {
            f"{letter['partition']}:{letter['offset']}": [letter["kind"], letter["value"]]
            for letter in dead_letters
        },
        "posteriors": {bucket.decode(): json.loads(row) for bucket, row in posteriors.items()},
        "scores": json.loads(namespace.redis.get(namespace.get_key("scores"))),
        "record": json.loads(namespace.redis.get(namespace.get_key("record"))),
        "counts": status["counts"],
        "dead_letter_counts": status["dead_letters"],
    }


def assert_equals_uninterrupted_run(namespace, cli, fixture):
    """Assert that the finished workers' output is that of the release's uninterrupted run.

    Delivery is at least once, so a signal may repeat, but each copy must be as expected.
    """
    status = json.loads(cli.invoke("status", "--json").stdout)
    actual, expected = read_worker_output(namespace, status), dict(fixture["expected"])
    signals = actual.pop("signals")
    expected_signals = {signal["id"]: signal for signal in expected.pop("signals")}
    assert {signal["id"] for signal in signals} == expected_signals.keys()
    earlier_ids = set()
    for signal in signals:
        assert_json_close(signal, expected_signals[signal["id"]], signal["id"])
        assert signal["status"] == "open" or signal["withdraws"] in earlier_ids
        earlier_ids.add(signal["id"])
    assert_json_close(actual, expected)
    assert not namespace.redis.exists(namespace.get_key("outbox"))
