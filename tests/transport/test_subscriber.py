import asyncio
import base64
import json
import subprocess

import pytest
from pydantic import ValidationError

from streams.kafka.reader import RecentKeys, TopicReader
from streams.subscriber import signals, signals_async
from tests.transport.topics import make_signal, make_withdrawal, produce_records

INVALID_VALUES = [b"\xff\xfe", b"[1]", None, b"[" * 100_000, {"id": "x"}, make_signal("y", prob=7)]
INVALID_VALUES += [
    make_signal("y", ts="0001-01-01T00:00:00+05:00"),
    make_signal("y", contracts=10**30),
]


@pytest.fixture
def published(config):
    first = make_signal("a", title="Rain\x1b[2J\nin \u202eParis?", side="no", later_field=1)
    values = [first, make_withdrawal("a", side="no", prob=None)]
    produce_records(
        config, "signals", first, *INVALID_VALUES, json.dumps(values[1], indent=1).encode(), first
    )
    return values


def test_signals_are_deduplicated_typed_and_frozen_and_invalid_records_are_skipped(
    config, published
):
    first, second = signals(config, until_idle=True)
    assert (first.id, second.withdraws, second.prob) == ("a", "a", None)
    assert first.ts.isoformat() == published[0]["ts"]
    with pytest.raises(ValidationError):
        first.side = "yes"


def test_the_async_subscriber_follows_the_topic_and_can_be_cancelled(config, published):
    async def run():
        stream = signals_async(config, from_start=True)
        received = [await anext(stream), await anext(stream)]
        await asyncio.to_thread(produce_records, config, "signals", published[0], make_signal("b"))
        received.append(await anext(stream))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.1)
        return [item.id for item in received]

    assert asyncio.run(run()) == ["a", "end-a", "b"]


def test_json_lines_are_the_records_as_published(cli, published):
    result = cli.run("signals", "--from-start", "--until-idle", "--json")
    assert list(map(json.loads, result.stdout.splitlines())) == published
    assert result.stderr.count("not a signal") == len(INVALID_VALUES)


def test_text_lines_use_the_signal_side_and_have_no_control_characters(cli, published):
    first, second = cli.invoke("signals", "--until-idle").stdout.splitlines()
    assert "NO priced at 78¢, chance of NO 69.0% (65.0% to 73.0%), limit 24¢" in first
    assert first.isprintable()
    assert second.endswith("NO withdrawn")


def test_following_begins_with_the_next_signal(cli, config, published):
    process = cli.start("signals", "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "Following" in process.stderr.readline()
    produce_records(config, "signals", make_signal("new"))
    assert json.loads(process.stdout.readline())["id"] == "new"


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, b"abc"), ({"last": 2}, b"bc"), ({"last": 9}, b"abc"), ({"since": 4e9}, b"")],
)
def test_last_and_since_set_the_start_offset_of_a_reader(config, options, expected):
    produce_records(config, "signals", b"a", b"b", b"c")
    with TopicReader(config, "signals", **options) as reader:
        values = [
            record.value for batch in reader.read_batches(until_idle=True) for record in batch
        ]
    assert b"".join(values) == expected


def test_recent_keys_evicts_the_oldest_key_at_capacity():
    recent_keys = RecentKeys(capacity=2)
    assert [recent_keys.add_if_new(key) for key in "abacba"] == [
        True,
        True,
        False,
        True,
        False,
        True,
    ]


def test_dead_letters_are_deduplicated(cli, config):
    def make_dead_letter(offset, row):
        location = {"topic": "t", "partition": 2, "offset": offset, "row": row}
        value = base64.b64encode(b'{"price": 22\x1b[2J\xff').decode()
        return location | {
            "kind": "price",
            "reason": "in cents",
            "value": value,
            "truncated": False,
        }

    dead_letters = [make_dead_letter(7, None), make_dead_letter(8, 0), make_dead_letter(8, 1)]
    produce_records(config, "dead-letters", *dead_letters, b"junk", *dead_letters)
    assert (
        list(map(json.loads, cli.invoke("dead-letters", "--json").stdout.splitlines()))
        == dead_letters
    )
    result = cli.invoke("dead-letters")
    assert result.stdout.startswith('t[2] offset 7: in cents  {"price": 22 [2J')
    assert "t[2] offset 8 row 1: in cents" in result.stdout
    assert "Dead letters: 3 price." in result.stderr
