import time

import pytest

from streams.alerts.outbox import Outbox
from streams.config.alerts import AlertSettings
from streams.signal import Signal
from tests.transport.topics import make_signal, make_withdrawal


class OutboxHarness:
    """An outbox whose deliveries all succeed. Tests advance the clock `now`."""

    def __init__(self, is_rate_limited=False, **settings):
        self.now = time.time()
        self.records = {}
        self.outbox = Outbox(AlertSettings(**settings), self.records, is_rate_limited)

    def add(self, *signals):
        for fields in signals:
            self.outbox.add(Signal(**fields), self.now)

    def send(self, *signals):
        self.add(*signals)
        messages = []
        while delivery := self.outbox.get_next_delivery(self.now):
            self.records.update(delivery.records)
            self.outbox.mark_complete(delivery, self.now)
            messages += filter(None, [delivery.message])
        return messages

    def send_and_get_subjects(self, *signals):
        return [message.subject for message in self.send(*signals)]


@pytest.mark.parametrize(
    ("settings", "non_matching_fields"),
    [
        ({}, {"tradeable": False, "stake": 0}),
        ({}, {"age": 700}),
        ({}, {"age": -86400}),
        ({"venues": "KALSHI"}, {"venue": "polymarket"}),
        ({"categories": ["weather", "sports"]}, {"category": None}),
        ({"min_edge": 0.09}, {"edge": 0.089}),
    ],
)
def test_filter_drops_non_matching_signals(settings, non_matching_fields):
    assert OutboxHarness(**settings).send_and_get_subjects(
        make_signal("dropped", **non_matching_fields), make_signal("kept")
    ) == ["kept"]


def test_signal_without_a_stake_is_sent_and_labelled_if_only_tradeable_is_off():
    (message,) = OutboxHarness(only_tradeable=False).send(
        make_signal("a", tradeable=False, stake=0)
    )
    assert "Not tradeable" in message.body


def test_duplicate_signals_and_withdrawals_are_dropped():
    harness = OutboxHarness()
    assert harness.send_and_get_subjects(make_signal("a"), make_signal("a")) == ["a"]
    assert harness.send_and_get_subjects(
        make_signal("a"), make_withdrawal("a"), make_withdrawal("a")
    ) == ["end-a"]
    assert harness.send_and_get_subjects(make_signal("a"), make_withdrawal("a")) == []


def test_signal_withdrawn_before_delivery_is_not_sent():
    records = (
        make_signal("a"),
        make_withdrawal("a"),
        make_signal("a"),
        make_withdrawal("b"),
        make_signal("b"),
    )
    assert OutboxHarness().send(*records) == []


@pytest.mark.parametrize("is_rate_limited", [False, True])
def test_pending_signals_become_stale_but_withdrawals_do_not(is_rate_limited):
    harness = OutboxHarness(is_rate_limited, max_messages=2)
    harness.send(make_signal("a"))
    harness.add(
        make_signal("fresh"),
        make_signal("stale", age=500),
        make_signal("fresh2"),
        make_withdrawal("a", age=9000),
    )
    harness.now += 200
    assert " ".join(harness.send_and_get_subjects()) == "end-a fresh fresh2"


def test_total_stake_is_capped_and_a_withdrawal_releases_its_stake():
    harness = OutboxHarness(max_total_stake=0.3)
    assert harness.send_and_get_subjects(
        *(make_signal(signal_id, stake=0.1) for signal_id in "abcd")
    ) == ["a", "b", "c"]
    assert harness.send_and_get_subjects(make_withdrawal("d"), make_signal("e", stake=0.1)) == []
    assert harness.send_and_get_subjects(make_signal("f", stake=0.1), make_withdrawal("a")) == [
        "end-a",
        "f",
    ]


def test_digest_lists_the_largest_stakes_under_the_cap_and_counts_the_rest():
    harness = OutboxHarness(is_rate_limited=True, max_total_stake=0.1)
    (message,) = harness.send(
        *(make_signal(f"s{index}", stake=index / 1000) for index in range(1, 41))
    )
    assert message.subject == "s40 s39 s21"
    assert "37 more" in message.body
    assert harness.send_and_get_subjects(make_withdrawal("s1"), make_withdrawal("s40")) == [
        "end-s40"
    ]


def test_rate_limit_allows_max_messages_per_window():
    harness = OutboxHarness(is_rate_limited=True, max_messages=3)
    assert [len(harness.send(make_signal(signal_id))) for signal_id in "abcdefg"] == [
        1,
        1,
        1,
        0,
        0,
        0,
        0,
    ]
    harness.now += 61
    assert harness.send_and_get_subjects() == ["d e f g"]


def test_digests_list_every_withdrawal_and_stay_within_the_length_limit():
    harness = OutboxHarness(is_rate_limited=True, max_messages=99)
    long_fields = {"title": "t" * 2000, "venue": "v" * 2000, "limit": 0.12345, "stake": 0.000123456}
    harness.send(*(make_signal(f"s{index}", **long_fields) for index in range(60)))
    burst = [make_signal(f"new{index}", **long_fields) for index in range(200)]
    messages = harness.send(
        *burst, *(make_withdrawal(f"s{index}", **long_fields) for index in range(60))
    )
    listed_ids = " ".join(message.subject for message in messages).split()
    assert [signal_id for signal_id in listed_ids if signal_id.startswith("end")] == [
        f"end-s{index}" for index in range(60)
    ]
    assert max(len(message.title + message.body) for message in messages) < 1900


def test_record_expires_only_once_its_signal_cannot_be_resent():
    harness = OutboxHarness()
    harness.send(make_signal("a"), make_signal("b"))
    harness.send(make_withdrawal("a"))
    assert harness.outbox.expire_signals(harness.now + 600) == []
    assert harness.outbox.expire_signals(harness.now + 3600) == ["signal:a"]
    assert harness.outbox.expire_signals(harness.now + 31 * 86400) == ["signal:a", "signal:b"]
