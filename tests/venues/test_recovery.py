"""Restarts, outages, the feed's lock, and the transition from replayed history to a feed."""

import pytest
import redis

from probbot.errors import ProbbotError
from streams.kafka.publisher import Publisher
from streams.venues.core.timestamps import DAY, MINUTE, SECOND, read_clock
from streams.venues.feed import lock, pipeline
from streams.venues.feed.checkpoint import CheckpointStore
from tests.venues.clock import wait_until
from tests.venues.fake_server import format_iso
from tests.venues.harness import build_feed_environment, get_column, run_download


@pytest.fixture
def redis_client(config):
    with redis.Redis.from_url(config.redis.url.get_secret_value(), decode_responses=True) as client:
        yield client


def replay_download(cli, config, directory, *options):
    paths = directory / "trades", directory / "resolutions"
    result = cli.invoke("replay", *paths, "--namespace", config.namespace, *options)
    assert result.returncode == 0, result.stderr


def test_a_feed_continues_replayed_history_without_gaps_or_duplicates(
    fake, cli, config, topics, start_feed, tmp_path
):
    until = (read_clock() - 2 * DAY) // SECOND * SECOND
    early, idle, active = (fake.add_market(f"RAIN-{day}-NYC") for day in ("MON", "TUE", "WED"))
    trade_ids = [fake.add_trade(market, ts=until - DAY) for market in (early, idle)]
    trade_ids += [fake.add_trade(active, ts=until + seconds * SECOND) for seconds in (-30, -1, -1)]
    fake.resolve_market(early, "yes", until - MINUTE)
    options = "--since", format_iso(until - 9 * DAY), "--until", format_iso(until)
    assert (
        cli.invoke("download", fake.name, *options, env=build_feed_environment(fake)).returncode
        == 0
    )
    replay_download(cli, config, tmp_path / "history")

    trade_ids += [
        fake.add_trade(active, ts=until + seconds * SECOND) for seconds in (-1, 0, 5, 90_000)
    ]
    fake.resolve_market(idle, "no", until + MINUTE)
    fake.resolve_market(active, "void", until + 100_000 * SECOND)
    start_feed(fake)
    topics.wait_for_watermark(read_clock() - MINUTE)

    assert sorted(get_column(topics.trades, "id")) == sorted(trade_ids)
    assert sorted((row["ts"], row["market"], row["result"]) for row in topics.resolutions) == [
        (until - MINUTE, early, "yes"),
        (until + MINUTE, idle, "no"),
        (until + 100_000 * SECOND, active, "void"),
    ]
    assert {row["tick"] for row in topics.trades} == {None}


def test_each_venue_resumes_from_its_own_newest_trade(
    kalshi, polymarket, cli, config, topics, start_feed, tmp_path
):
    since, market = read_clock() - 3 * DAY, kalshi.add_market()
    kalshi.add_trade(market, ts=since + MINUTE)
    polymarket.add_trade(polymarket.add_market(), ts=since + 2 * DAY)
    run_download(kalshi, tmp_path, since)
    run_download(polymarket, tmp_path, since)
    replay_download(cli, config, tmp_path, "--format", "json")
    missed_id = kalshi.add_trade(market, ts=since + DAY)
    start_feed(kalshi)
    topics.wait_for_watermark(read_clock() - MINUTE)
    assert get_column(topics.trades, "id") == [missed_id]


def test_a_killed_feed_resumes_and_still_polls_its_open_markets(
    fake, cli, config, topics, start_feed, redis_client
):
    def add_trade_and_count():
        trade_ids.append(fake.add_trade(market, ts=read_clock() + SECOND))
        topics.poll_watermark()
        return len(topics.trades)

    market, idle_market = fake.add_market(), fake.add_market("RAIN-TUE-NYC")
    feed = cli.start("feed", fake.name, env=build_feed_environment(fake))
    # The clock must not skip while the feed is a subprocess.
    wait_until(topics.poll_watermark, "the first heartbeat")
    trade_ids = [fake.add_trade(idle_market, ts=read_clock() + SECOND)]
    wait_until(lambda: add_trade_and_count() > 5)
    feed.kill()
    feed.wait()
    # Expire the lease now. A separate test covers waiting for it.
    lock_key = f"probbot:{config.namespace}:feed:{fake.name}:lock"
    assert 0 < redis_client.pttl(lock_key) <= 1000 * lock._LEASE_SECONDS
    redis_client.delete(lock_key)
    trade_ids += [fake.add_trade(market, ts=read_clock() + SECOND) for _ in range(5)]
    fake.resolve_market(idle_market, "yes")
    target_ts = read_clock() + SECOND
    start_feed(fake)
    topics.wait_for_resolution()
    topics.wait_for_watermark(target_ts)
    assert sorted(get_column(topics.trades, "id")) == sorted(trade_ids)
    assert get_column(topics.resolutions, "market") == [idle_market]


def test_sigterm_stops_a_feed_with_status_0(keyed_kalshi, cli):
    feed = cli.start("feed", "kalshi", env=build_feed_environment(keyed_kalshi))
    keyed_kalshi.server.wait_for_subscription()
    feed.terminate()
    assert feed.wait() == 0


def test_a_feed_waits_for_the_lease_of_a_killed_feed(kalshi, config, start_feed, redis_client):
    assert lock._ACQUIRE_TIMEOUT_SECONDS > lock._LEASE_SECONDS
    lock_key = f"probbot:{config.namespace}:feed:kalshi:lock"
    redis_client.set(lock_key, "killed feed", px=400)
    start_feed(kalshi)
    assert redis_client.get(lock_key) not in (None, "killed feed")


def test_a_crash_between_kafka_and_the_checkpoint_duplicates_nothing(
    kalshi, topics, start_feed, monkeypatch
):
    save_state = CheckpointStore.save_state

    async def fail_after_trades(self, state, changed_market_ids):
        if changed_market_ids:
            raise redis.ConnectionError
        await save_state(self, state, changed_market_ids)

    market = kalshi.add_market()
    with monkeypatch.context() as patch:
        patch.setattr(CheckpointStore, "save_state", fail_after_trades)
        feed = start_feed(kalshi)
        trade_ids = [kalshi.add_trade(market, ts=read_clock() + SECOND)]
        topics.wait_until(lambda: feed.error)
    assert "cannot reach Redis" in str(feed.error)
    topics.feeds.clear()
    trade_ids.append(kalshi.add_trade(market, ts=read_clock() + SECOND))
    start_feed(kalshi)
    topics.wait_for_watermark(read_clock() + SECOND)
    assert get_column(topics.trades, "id") == trade_ids


def test_a_gap_that_polymarket_cannot_backfill_is_an_error_without_from_now(
    polymarket, cli, config, topics, start_feed, tmp_path
):
    polymarket.add_trade(polymarket.add_market(), ts=read_clock() - 90 * DAY)
    run_download(polymarket, tmp_path, read_clock() - 91 * DAY)
    replay_download(cli, config, tmp_path)
    with pytest.raises(ProbbotError, match=r"do not reach back to .* --from-now"):
        start_feed(polymarket)
        topics.wait_for_watermark(read_clock())
    topics.feeds.clear()
    start_feed(polymarket, from_now=True)
    topics.wait_for_watermark(read_clock())


def test_heartbeats_stop_during_an_outage_and_the_gap_is_backfilled(
    kalshi, topics, start_feed, monkeypatch
):
    heartbeats = []
    send_heartbeat = Publisher.send_heartbeat
    monkeypatch.setattr(
        Publisher, "send_heartbeat", lambda *args: heartbeats.append(args) or send_heartbeat(*args)
    )
    monkeypatch.setattr(pipeline, "_OUTAGE_TIMEOUT_SECONDS", 0.3)
    server, market = kalshi.server, kalshi.add_market()
    start_feed(kalshi, backoff=0.001)
    server.stub_response("trades", 503, count=9999)
    trade_id = kalshi.add_trade(market, ts=read_clock() + SECOND)
    # With this backoff, 12 failures take over 0.38 s, and each further one over 0.06 s.
    wait_until(lambda: len(server.stubs) <= 9999 - 12)
    heartbeats.clear()
    stub_count = len(server.stubs)
    wait_until(lambda: len(server.stubs) <= stub_count - 5)
    assert not heartbeats
    server.stubs.clear()
    topics.wait_for_watermark(read_clock() + SECOND)
    assert get_column(topics.trades, "id") == [trade_id]


def test_a_second_feed_of_one_venue_is_rejected(kalshi, cli, start_feed, monkeypatch):
    monkeypatch.setattr(lock, "_ACQUIRE_TIMEOUT_SECONDS", 0.2)
    start_feed(kalshi)
    result = cli.invoke("feed", "kalshi", env=build_feed_environment(kalshi))
    assert result.returncode == 1
    assert result.stderr.startswith("error: another kalshi feed is running")


def test_a_running_feed_renews_its_lease(kalshi, config, start_feed, redis_client):
    start_feed(kalshi)
    lock_key = f"probbot:{config.namespace}:feed:kalshi:lock"
    assert redis_client.expire(lock_key, 3600)
    wait_until(lambda: 0 < redis_client.ttl(lock_key) <= lock._LEASE_SECONDS, "a renewal")


def test_redis_stores_only_the_position_and_the_open_markets(
    kalshi, config, topics, start_feed, redis_client
):
    resolved_market, open_market = kalshi.add_market("RAIN-MON-A"), kalshi.add_market("RAIN-MON-B")
    feed = start_feed(kalshi)
    for market in (resolved_market, open_market) * 20:
        kalshi.add_trade(market, ts=read_clock() + SECOND)
    kalshi.resolve_market(resolved_market, "yes", read_clock() + SECOND)
    topics.wait_for_resolution()
    topics.wait_for_watermark(topics.resolutions[0]["ts"])
    feed.stop()
    prefix = f"probbot:{config.namespace}:feed:kalshi:"
    keys = set(redis_client.scan_iter(f"probbot:{config.namespace}:*", count=10_000))
    assert keys == {prefix + "position", prefix + "open"}
    assert redis_client.zrange(prefix + "open", 0, -1) == [open_market]
    assert set(redis_client.hkeys(prefix + "position")) == {"watermark", "floor", "attempted"}
