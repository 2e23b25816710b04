import pytest

from probbot.errors import ProbbotError
from streams.config.dashboard import DashboardSettings
from streams.dashboard.hosts import is_allowed_host
from streams.dashboard.server import open_listener
from streams.dashboard.signal_index import SignalIndex
from tests.dashboard.harness import (
    find_bucket_with_markup,
    get_sample_run,
    make_signal,
    query_api,
    send_request,
    serve_dashboard,
)


@pytest.fixture(scope="module")
def url():
    signal_index = SignalIndex(100_000)
    signal_index.add(get_sample_run().signals)
    with serve_dashboard(signal_index, allowed_hosts=["Bets.example"]) as url:
        yield url


def test_signal_pages_list_every_signal_newest_first(url):
    signal_ids = [record.id for record in get_sample_run().signals if record.status == "open"]
    assert len(signal_ids) > 50
    pages = [
        query_api(url, f"signals?limit=50&offset={offset}")
        for offset in range(0, len(signal_ids), 50)
    ]
    assert [row["id"] for page in pages for row in page["rows"]] == signal_ids[::-1]
    assert {page["total"] for page in pages} == {len(signal_ids)}


def test_buckets_are_filtered_and_sorted(url):
    buckets = get_sample_run().engine.get_posteriors().to_pylist()
    expected = [row for row in buckets if row["level"] == 2 and "taker=no" in row["bucket"]]
    page = query_api(url, "buckets?q=TAKER%3Dno&level=2&sort=trials&limit=5")
    assert page["total"] == len(expected) > 5
    assert [row["n"] for row in page["rows"]] == sorted(row["n"] for row in expected)[::-1][:5]
    max_gap = max(max(row["low"] - row["price"], row["price"] - row["high"]) for row in buckets)
    assert query_api(url, "buckets?sort=gap")["rows"][0]["gap"] == max_gap
    assert query_api(url, "buckets")["rows"][0]["bucket"] == "all"
    assert query_api(url, "buckets?offset=1000000000")["rows"] == []


def test_signal_endpoint_returns_every_level_of_its_bucket():
    signal_index = SignalIndex(1)
    signal_index.add([make_signal("a", bucket=find_bucket_with_markup())])
    with serve_dashboard(signal_index) as url:
        levels = query_api(url, "signal?id=a")["buckets"]
    assert [level["level"] for level in levels] == list(range(1, len(levels) + 1))
    assert levels[-1]["bucket"] == find_bucket_with_markup()


def test_market_endpoint_returns_the_open_signal(url):
    row = query_api(url, "signals?show=standing")["rows"][0]
    (market,) = query_api(url, f"market?market={row['market']}")["markets"]
    assert market["signal"]["id"] == row["id"]


def test_scores_and_record_equal_those_of_the_engine(url):
    engine = get_sample_run().engine
    assert query_api(url, "scores") == engine.get_scores()
    assert query_api(url, "record") == engine.get_track_record()


@pytest.mark.parametrize(
    ("path", "status", "expected_text"),
    [
        ("signals?limit=1001", 400, "limit"),
        ("signals?offset=-1", 400, "offset"),
        ("signals?shw=standing", 400, "shw"),
        ("buckets?sort=best", 400, "sort"),
        ("buckets?q=" + "x" * 201, 400, "q"),
        ("signal", 400, "id"),
        ("signal?id=nothing", 404, "history"),
        ("market?market=nothing", 404, "market"),
    ],
)
def test_invalid_request_returns_an_error_that_names_the_cause(url, path, status, expected_text):
    assert send_request(url, f"/api/{path}").status == status
    assert expected_text in query_api(url, path)["error"]


@pytest.mark.parametrize("text", ["%ff%fe", "%00", "%ED%A0%80", "%5C", "(%5B"])
def test_special_characters_in_a_query_match_nothing(url, text):
    assert query_api(url, f"buckets?q=x{text}")["total"] == 0
    assert query_api(url, f"signals?q=xx{text}")["total"] == 0
    assert send_request(url, f"/api/market?market={text}").status == 404


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_write_methods_are_not_allowed(url, method):
    assert send_request(url, "/api/signals", method).status == 405


@pytest.mark.parametrize("path", ["/", "/api/status", "/panels/signals", "/nothing"])
def test_every_response_forbids_inline_and_external_scripts(url, path):
    policy = send_request(url, path).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:8050", 200),
        ("bets.example", 200),
        ("evil.example", 403),
        ("localhost.evil.example:8050", 403),
        ("127.0.0.1.evil.example", 403),
        ("192.0.2.1", 403),
    ],
)
def test_unknown_host_header_is_forbidden(url, host, status):
    assert send_request(url, "/api/signals", Host=host).status == status


def test_non_loopback_server_allows_ip_addresses_but_not_unknown_names():
    settings = DashboardSettings(host="0.0.0.0")
    assert is_allowed_host("192.0.2.1:8050", settings)
    assert not any(is_allowed_host(host, settings) for host in ("evil.example", "[", ""))


def test_default_host_is_loopback_and_a_port_in_use_is_reported():
    with open_listener(DashboardSettings(port=0)) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(ProbbotError, match="choose another --port"):
            open_listener(DashboardSettings(port=port))
        with open_listener(DashboardSettings(port=port), allow_other_port=True) as other_listener:
            assert other_listener.getsockname()[1] != port
