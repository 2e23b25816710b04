from streams.dashboard.queries import SignalSearchQuery
from streams.dashboard.signal_index import SignalIndex
from tests.dashboard.harness import make_signal, make_withdrawal


def build_index(*records, capacity=100):
    index = SignalIndex(capacity)
    index.add(records)
    return index


def search_ids(index, **query):
    return [row["id"] for row in index.search_signals(SignalSearchQuery(**query))["rows"]]


def test_signal_is_open_until_it_is_withdrawn():
    index = build_index(
        make_signal("a", tradeable=True), make_signal("b", tradeable=True), make_signal("c")
    )
    assert search_ids(index, show="standing") == ["c", "b", "a"]
    index.add([make_withdrawal("b")])
    assert search_ids(index) == ["c", "b", "a"]
    assert search_ids(index, show="standing") == ["c", "a"]
    assert search_ids(index, show="tradeable") == ["a"]
    assert search_ids(index, show="withdrawn") == ["b"]
    assert index.get_signal("b")["withdrawn_at"] == make_withdrawal("b").ts


def test_duplicate_is_listed_once_and_does_not_reopen_the_signal():
    index = build_index(make_signal("a"), make_withdrawal("a"), make_signal("a"))
    assert search_ids(index) == ["a"]
    assert not index.get_signal("a")["standing"]


def test_withdrawal_that_precedes_its_signal_applies_until_eviction():
    index = build_index(make_withdrawal("a"), make_signal("a"), capacity=3)
    for signal_id in "bcd":
        assert "a" not in search_ids(index, show="standing")
        index.add([make_signal(signal_id)])


def test_oldest_records_are_evicted_beyond_capacity():
    index = build_index(*(make_signal(str(number)) for number in range(50)), capacity=3)
    assert search_ids(index) == ["49", "48", "47"]
    assert index.get_signal("46") is None


def test_search_requires_every_term_and_ignores_case():
    rain = make_signal("a", title="Rain in Oslo?", category="Weather")
    index = build_index(rain, make_signal("b", market="SNOW", title="Snow in Oslo?"))
    assert search_ids(index, q="OSLO") == ["b", "a"]
    assert search_ids(index, q="weather oslo") == ["a"]
    assert search_ids(index, q=".*") == []
