"""Downloads, and through them each connector's use of REST.

A reference such as pmxt#411 names another client's bug that the test guards against.
"""

import json

import pytest

from probbot.errors import InvalidInput, ProbbotError
from streams.venues.core.market_filter import MarketFilter
from streams.venues.core.tasks import run_concurrently
from streams.venues.core.timestamps import DAY, MINUTE, SECOND, read_clock
from streams.venues.download import Downloader
from tests.venues.fake_polymarket import compute_hash, compute_token_id
from tests.venues.fake_server import format_iso
from tests.venues.harness import build_feed_environment, get_column, run_download, run_with_venue

TODAY = read_clock() // DAY * DAY
SINCE = TODAY - 5 * DAY
TRADE_TS = TODAY - 3 * DAY


def test_pagination_continues_after_short_pages_and_ties_keep_their_order(fake, tmp_path):
    """nautilus_trader#4086 and Polymarket/agents#227."""
    fake.page_size = 7
    markets = [fake.add_market(f"RAIN-{day}-NYC") for day in range(130)]
    trade_ids = [fake.add_trade(market, ts=SINCE + n * SECOND) for n, market in enumerate(markets)]
    trade_ids += [fake.add_trade(markets[0], ts=TRADE_TS) for _ in range(30)]
    assert get_column(run_download(fake, tmp_path, SINCE)[0], "id") == trade_ids


def test_since_is_inclusive_and_until_is_exclusive(fake, tmp_path):
    market, other = fake.add_market(), fake.add_market("RAIN-TUE-NYC")
    timestamps = SINCE - SECOND, SINCE, SINCE + DAY, TRADE_TS - SECOND, TRADE_TS
    trade_ids = [fake.add_trade(market, ts=ts) for ts in timestamps]
    fake.add_trade(other, ts=SINCE - DAY)
    fake.resolve_market(other, "no", SINCE + DAY)
    fake.resolve_market(market, "yes", TRADE_TS + MINUTE)
    trades, resolutions = run_download(fake, tmp_path, SINCE, TRADE_TS)
    assert (get_column(trades, "id"), resolutions) == (trade_ids[1:4], [])


def test_a_historical_trade_has_no_lookahead_fields(fake, tmp_path):
    """pmxt#1958 and forecastbench#280: a market resolves weeks before its scheduled close."""
    market = fake.add_market(closes_at=TODAY + 30 * DAY)
    fake.add_trade(market, ts=TRADE_TS)
    fake.set_quote(market, 0.3, 0.5)
    fake.resolve_market(market, "yes", TRADE_TS + MINUTE)
    (row,), (resolution,) = run_download(fake, tmp_path, SINCE)
    assert (row["closes_at"], resolution["ts"]) == (TODAY + 30 * DAY, TRADE_TS + MINUTE)
    assert [row[name] for name in ("bid", "ask", "bid_size", "ask_size", "tick")] == [None] * 5
    assert row["fee_rate"] == {"kalshi": 0.07, "polymarket": None}[fake.name]


def test_a_market_that_trades_after_its_scheduled_close_is_included(fake, tmp_path):
    """nautilus_trader#4689."""
    trade_id = fake.add_trade(fake.add_market(closes_at=SINCE - 30 * DAY), ts=TRADE_TS)
    assert get_column(run_download(fake, tmp_path, SINCE)[0], "id") == [trade_id]


def test_a_fractional_payout_resolves_as_void(fake, tmp_path):
    """prediction-market-analysis#74."""
    for n, result in enumerate(["yes", "no", "void"]):
        fake.add_trade(market := fake.add_market(f"GOAL-MON-{n}"), ts=TRADE_TS)
        fake.resolve_market(market, result, TRADE_TS + MINUTE * (n + 1))
    assert get_column(run_download(fake, tmp_path, SINCE)[1], "result") == ["yes", "no", "void"]


def test_a_fill_gives_one_row_with_its_size_in_contracts(fake, tmp_path):
    """prediction-market-analysis#34."""
    fake.add_trade(fake.add_market(), 0.29, ts=TRADE_TS)
    (row,), _ = run_download(fake, tmp_path, SINCE)
    assert (row["price"], row["size"], row["taker"]) == (0.29, 3.5, "yes")


@pytest.mark.parametrize("fields", [("yes_price_dollars", "price"), ("count_fp", "size")])
@pytest.mark.parametrize("value", ["missing", None, "", "NaN", -1])
def test_an_invalid_price_or_size_raises_an_error_that_names_the_field(
    fake, tmp_path, fields, value
):
    """pmxt#411."""
    fake.add_trade(fake.add_market(), ts=TRADE_TS)
    field = fields[fake.name == "polymarket"]
    fake.transform_trade = lambda row: {
        name: value if name == field else row[name]
        for name in row
        if name != field or value != "missing"
    }
    with pytest.raises(ProbbotError, match=f"{field} is invalid"):
        run_download(fake, tmp_path, SINCE)


def test_unknown_fields_and_sides_are_accepted_and_a_price_of_1_is_dropped(fake, tmp_path, caplog):
    market = fake.add_market()
    fake.add_trade(market, ts=TRADE_TS), fake.add_trade(market, 1.0, ts=TRADE_TS)
    fake.transform_trade = lambda row: (
        row | {"side": "SWAP", "taker_outcome_side": "swap", "new": 1}
    )
    assert get_column(run_download(fake, tmp_path, SINCE)[0], "taker") == [None]
    assert "dropped 1 trades with a price of 0 or 1" in caplog.text


def test_filters_select_the_union_of_their_markets(fake, tmp_path):
    names = ["RAIN-MON-A", "GOAL-MON-A", "RACE-MON-A", "RACE-MON-B"]
    markets = [fake.add_market(name, "Weather" if "RAIN" in name else "Sports") for name in names]
    trade_ids = [
        fake.add_trade(market, ts=TRADE_TS + n * SECOND) for n, market in enumerate(markets)
    ]
    filters = {"categories": ["weather"], "series": ["rain", "goal"], "markets": [markets[2]]}
    assert get_column(run_download(fake, tmp_path, SINCE, **filters)[0], "id") == trade_ids[:3]
    with pytest.raises(InvalidInput, match="no market in that time"):
        run_download(fake, tmp_path / "other", SINCE, series=["rian"])


def test_a_failed_download_resumes_without_refetching_and_can_be_extended(fake, tmp_path):
    markets = [fake.add_market(f"RAIN-{day}-NYC") for day in range(200)]
    since = TODAY - 30 * DAY
    trade_ids = [fake.add_trade(m, ts=since + n * 100 * MINUTE) for n, m in enumerate(markets)]
    served_rows = []
    fake.transform_trade = lambda row: (
        served_rows.append(row) or (row if len(served_rows) < 170 else {})
    )
    with pytest.raises(ProbbotError):
        run_download(fake, tmp_path, since, TRADE_TS)
    served_rows.clear()
    getattr(fake, "cache", {}).clear()
    fake.transform_trade = lambda row: served_rows.append(row) or row
    assert get_column(run_download(fake, tmp_path, since, TRADE_TS)[0], "id") == trade_ids
    assert len(served_rows) < 200

    trade_ids.append(fake.add_trade(markets[0], ts=TRADE_TS))
    fake.resolve_market(markets[1], "no", TRADE_TS + MINUTE)
    trades, resolutions = run_download(fake, tmp_path, since)
    assert (get_column(trades, "id"), get_column(resolutions, "market")) == (
        trade_ids,
        [markets[1]],
    )
    assert not list(tmp_path.glob(".*draft"))


def test_an_output_directory_rejects_a_different_request(kalshi, tmp_path):
    kalshi.add_trade(kalshi.add_market(), ts=TRADE_TS)
    run_download(kalshi, tmp_path, SINCE)
    for since, until, series in [
        (TRADE_TS, None, []),
        (SINCE, TRADE_TS, []),
        (SINCE, None, ["rain"]),
    ]:
        with pytest.raises(InvalidInput, match="contains all markets from"):
            run_download(kalshi, tmp_path, since, until, series=series)


def test_the_output_directory_has_the_released_layout(kalshi, tmp_path):
    market = kalshi.add_market()
    run_download(kalshi, tmp_path, SINCE, TRADE_TS, series=["RAIN"])
    run_download(kalshi, tmp_path, SINCE, TRADE_TS + DAY, series=["RAIN"])
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*")} == {
        ".kalshi.lock",
        "kalshi.json",
        "trades/kalshi-0000000.parquet",
        "trades/kalshi-0000001.parquet",
        "resolutions/kalshi.parquet",
    }
    assert (tmp_path / "kalshi.json").read_text() == (
        f'{{"since":{SINCE},"until":{TRADE_TS + DAY},"selection":["rain"],"first":1,'
        f'"parts":[[{TRADE_TS},{TRADE_TS + DAY},["{market}"]]]}}'
    )


def test_concurrent_downloads_into_one_directory_are_rejected(kalshi, tmp_path):
    def download_twice(venue):
        downloader = Downloader(venue, MarketFilter(), tmp_path, lambda *_: None)
        return run_concurrently([downloader.run(SINCE, None), downloader.run(SINCE, None)])

    with pytest.raises(InvalidInput, match="another download"):
        run_with_venue(kalshi, download_twice)


def test_the_command_prints_a_summary_or_names_the_invalid_option(kalshi, bare_cli, tmp_path):
    def invoke_download(*options):
        return bare_cli.invoke("download", "kalshi", *options, env=build_feed_environment(kalshi))

    kalshi.add_trade(kalshi.add_market(), ts=TRADE_TS)
    kalshi.add_trade(kalshi.add_market("GOAL-MON-A"), ts=TRADE_TS)
    summary = json.loads(
        invoke_download("--since", format_iso(SINCE)[:10], "--series", "RAIN", "--json").stdout
    )
    assert (summary["out"], summary["trades"], summary["resolutions"]) == ("history", 1, 0)
    assert "write a date like" in invoke_download("--since", "01/02/2026").stderr
    assert (
        "--since must be before" in invoke_download("--since", format_iso(TODAY + 2 * DAY)).stderr
    )


@pytest.mark.parametrize("series", [[], ["RAIN"]])
def test_kalshi_merges_the_live_and_archive_tiers(kalshi, tmp_path, series):
    kalshi.cutoff = TRADE_TS + MINUTE
    archived, live = kalshi.add_market("RAIN-MON-NYC"), kalshi.add_market("RAIN-TUE-NYC")
    trade_ids = [kalshi.add_trade(archived, ts=SINCE)]
    trade_ids += [kalshi.add_trade(live, ts=kalshi.cutoff + offset) for offset in (-1, 0, 1)]
    kalshi.resolve_market(archived, "no", TRADE_TS)
    kalshi.resolve_market(live, "yes", TRADE_TS + DAY)
    trades, resolutions = run_download(kalshi, tmp_path, SINCE, series=series)
    assert (get_column(trades, "id"), get_column(resolutions, "result")) == (
        trade_ids,
        ["no", "yes"],
    )


def test_kalshi_trades_that_are_archived_during_a_download_are_not_lost(kalshi, tmp_path):
    kalshi.cutoff, kalshi.page_size = TRADE_TS, 1
    market = kalshi.add_market()
    trade_ids = [kalshi.add_trade(market, ts=TRADE_TS + n * MINUTE) for n in (1, 2, 3)]
    kalshi.transform_trade = lambda row: setattr(kalshi, "cutoff", TRADE_TS + DAY) or row
    with pytest.raises(ProbbotError, match="archived trades while"):
        run_download(kalshi, tmp_path, TRADE_TS, TRADE_TS + DAY)
    assert (
        get_column(run_download(kalshi, tmp_path, TRADE_TS, TRADE_TS + DAY)[0], "id") == trade_ids
    )


def test_kalshi_omits_combos_block_trades_and_results_that_are_not_final(kalshi, tmp_path, caplog):
    market = kalshi.add_market(status="determined", result="yes")
    trade_id = kalshi.add_trade(market, ts=TRADE_TS)
    kalshi.add_trade(market, ts=TRADE_TS, is_block=True)
    kalshi.add_trade(kalshi.add_market("KXMVEGAMES-MON-A"), ts=TRADE_TS)
    kalshi.add_trade(kalshi.add_market("NEW-MON-A"), ts=TRADE_TS)
    del kalshi.series["NEW"]
    trades, resolutions = run_download(kalshi, tmp_path, SINCE)
    assert (get_column(trades, "id"), resolutions) == ([trade_id], [])
    assert "dropped 1 trades in unlisted markets" in caplog.text


@pytest.mark.parametrize(
    ("series", "event", "rate"),
    [
        ({"fee_multiplier": 0.5}, {}, 0.035),
        ({}, {"fee_multiplier_override": 0}, 0),
        ({"fee_type": "flat"}, {}, None),
    ],
)
def test_kalshi_fees_follow_the_series_unless_the_event_overrides(
    kalshi, tmp_path, series, event, rate
):
    kalshi.add_trade(kalshi.add_market(), ts=TRADE_TS)
    kalshi.series["RAIN"] |= series
    kalshi.events["RAIN-MON"] |= event
    assert get_column(run_download(kalshi, tmp_path, SINCE)[0], "fee_rate") == [rate]


def test_polymarket_converts_every_token_to_the_first_outcome(polymarket, tmp_path):
    market = polymarket.add_market()
    polymarket.add_token("77", market, outcome=1)
    for token, taker in [
        (compute_token_id(market, 1), "yes"),
        (compute_token_id(market, 1), "no"),
        ("77", "yes"),
    ]:
        polymarket.add_trade(market, 0.7, TRADE_TS, taker, token=token)
    trades, _ = run_download(polymarket, tmp_path, SINCE)
    assert get_column(trades, "price") == [0.3] * 3
    assert get_column(trades, "taker") == ["no", "yes", "no"]


def test_polymarket_reads_protocol_v2_markets(polymarket, tmp_path):
    short_id = "0x01" + compute_hash("v2")[4:36] + "0" * 28
    market = polymarket.add_market(
        conditionId=short_id + "00", version="v2", positionIds=["8", "9"]
    )
    polymarket.add_trade(market, 0.7, TRADE_TS, token="9")
    polymarket.transform_trade = lambda row: row | {"condition_id": short_id}
    (row,), _ = run_download(polymarket, tmp_path, SINCE)
    assert (row["market"], row["price"]) == (market, 0.3)


def test_polymarket_events_on_one_coin_share_a_cluster(polymarket, tmp_path):
    for n, slug in enumerate(["btc-updown-5m", "will-bitcoin-hit-1m", "eth-updown-5m"]):
        polymarket.add_trade(polymarket.add_market(slug, "Crypto"), ts=TRADE_TS + n * SECOND)
    clusters = get_column(run_download(polymarket, tmp_path, SINCE)[0], "cluster")
    assert clusters == ["bitcoin", "bitcoin", "ethereum"]


@pytest.mark.parametrize("status", ["proposed", "disputed", None])
def test_polymarket_does_not_treat_a_closed_market_as_resolved(polymarket, tmp_path, status):
    fields = {"closed": True, "outcomePrices": '["1", "0"]', "umaResolutionStatus": status}
    polymarket.add_trade(
        polymarket.add_market(closedTime=format_iso(TRADE_TS), **fields), ts=TRADE_TS
    )
    assert run_download(polymarket, tmp_path, SINCE)[1] == []
