"""Rate limits, retries, API keys and error messages."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from probbot.errors import ProbbotError
from streams.venues.client import rest
from streams.venues.client.backoff import build_backoff
from streams.venues.core.timestamps import DAY, read_clock
from tests.venues.harness import (
    build_feed_environment,
    get_column,
    install_api_key,
    run_download,
    run_with_venue,
)


@pytest.fixture
def rest_clock(monkeypatch):
    """The REST client's monotonic clock, which only the client's own sleeps advance."""
    clock = SimpleNamespace(seconds=0.0)

    async def advance_clock(seconds):
        clock.seconds += seconds

    monkeypatch.setattr(rest, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(rest, "asyncio", SimpleNamespace(Lock=asyncio.Lock, sleep=advance_clock))
    return clock


def send_request(venue):
    return venue.fetch_resolutions(["0x" + "1" * 64])


@pytest.mark.parametrize(
    ("attempt_number", "min_delay"),
    [*enumerate([1, 2, 4, 8, 16, 32, 64, 64, 64], start=1), (100_000, 64)],
)
def test_the_backoff_doubles_up_to_a_limit_with_25_percent_jitter(attempt_number, min_delay):
    backoff = build_backoff(initial_seconds=1)
    delays = [backoff(SimpleNamespace(attempt_number=attempt_number)) for _ in range(200)]
    assert min_delay <= min(delays) < 1.1 * min_delay
    assert 1.15 * min_delay < max(delays) <= 1.25 * min_delay


def test_concurrent_requests_share_one_rate_limit(polymarket, rest_clock):
    polymarket.settings["rate"] = 4
    run_with_venue(polymarket, lambda venue: asyncio.gather(*map(send_request, [venue] * 41)))
    assert (len(polymarket.server.requests), rest_clock.seconds) == (41, 10)


@pytest.mark.parametrize(
    ("retry_after", "min_seconds"), [("30", 60), ("0", 3), ("soon", 3), ("86400", 1200)]
)
def test_a_429_waits_for_the_longer_of_backoff_and_capped_retry_after(
    polymarket, rest_clock, retry_after, min_seconds
):
    headers = {"Retry-After": retry_after}
    polymarket.server.stub_response("keyset", 429, "error code: 1015", count=2, headers=headers)
    assert run_with_venue(polymarket, send_request, backoff=1) == []
    assert min_seconds <= rest_clock.seconds <= 1.25 * min_seconds


def test_transient_failures_lose_no_trade(fake, tmp_path):
    trade_id = fake.add_trade(fake.add_market(), ts=read_clock() - DAY)
    for status, body in [(429, '{"error":"slow"}'), (503, ""), (0, ""), (200, "<html>")]:
        fake.server.stub_response("trades", status, body)
    trades, _ = run_download(fake, tmp_path, read_clock() - 2 * DAY)
    assert (get_column(trades, "id"), fake.server.stubs) == ([trade_id], [])


def test_a_persistent_failure_raises_after_max_attempts(polymarket, rest_clock):
    polymarket.server.stub_response("keyset", 500, count=99)
    with pytest.raises(ProbbotError, match="status 500 in the last of 5 failed attempts"):
        run_with_venue(polymarket, send_request, max_attempts=5)
    assert len(polymarket.server.requests) == 5


def test_a_client_error_is_not_retried_and_its_body_is_escaped_and_truncated(polymarket):
    polymarket.server.stub_response("keyset", 410, "retired\x1b[2J\n" + "x" * 9999, count=2)
    with pytest.raises(ProbbotError, match="returned status 410 'retired") as error:
        run_with_venue(polymarket, send_request)
    assert str(error.value).isprintable() and len(str(error.value)) < 500
    assert len(polymarket.server.requests) == 1


def test_a_repeated_cursor_raises_instead_of_looping(polymarket):
    """Polymarket/agents#227."""
    polymarket.server.stub_response("keyset", 200, '{"markets": [], "next_cursor": "a"}', count=99)
    with pytest.raises(ProbbotError, match="same page cursor"):
        run_with_venue(polymarket, send_request)


@pytest.mark.parametrize(
    "generate_key",
    [ed25519.Ed25519PrivateKey.generate, lambda: rsa.generate_private_key(65537, 2048)],
    ids=["Ed25519", "RSA"],
)
def test_requests_are_signed_and_a_wrong_key_is_rejected(kalshi, tmp_path, generate_key):
    install_api_key(kalshi, tmp_path, generate_key())
    assert run_with_venue(kalshi, send_request) == []
    kalshi.public_key = generate_key().public_key()
    with pytest.raises(ProbbotError, match="account/limits returned status 401"):
        run_with_venue(kalshi, send_request)


def test_an_invalid_key_file_gives_a_one_line_error_without_the_key(kalshi, tmp_path, bare_cli):
    install_api_key(kalshi, tmp_path, ec.generate_private_key(ec.SECP256R1()))
    pem = (tmp_path / "key.pem").read_text()
    errors = []
    for key_file in (kalshi.settings["key_file"], pem):
        kalshi.settings["key_file"] = key_file
        arguments = "download", "kalshi", "--since", "2026-01-01"
        errors.append(
            bare_cli.invoke(*arguments, env=build_feed_environment(kalshi)).stderr.strip()
        )
    assert "must contain an RSA or Ed25519" in errors[0] and "cannot be read" in errors[1]
    for error, forbidden_text in itertools.product(errors, ["\n", *pem.splitlines()]):
        assert forbidden_text not in error
