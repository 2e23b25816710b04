import re
from datetime import UTC, datetime
from functools import cache

import pytest
from playwright.sync_api import expect

from probbot.backtesting.tables import run_backtest
from probbot.report.page import render
from probbot.settings.engine import Settings
from tests.dashboard.sample_data import MARKUP_TEXT, simulate_history


@cache
def build_summary(trade_count=None, columns=None, resolution_count=None, holdout=None):
    """Backtest the first trades and resolutions of the dashboard's data; by default, all."""
    trades, resolutions = simulate_history()
    trades = trades.select(list(columns or trades.column_names)).slice(0, trade_count)
    resolutions = resolutions.slice(0, resolution_count)
    return run_backtest(Settings(), [trades], [resolutions], holdout=holdout).summary


@pytest.fixture
def open_report(tab, tmp_path):
    def open_page(summary):
        path = tmp_path / "report.html"
        path.write_text(render(summary), encoding="utf-8")
        tab.page.goto(path.as_uri())
        tab.page.evaluate("document.querySelectorAll('details').forEach(d => (d.open = true))")
        tab.assert_page_is_clean(path.as_uri())
        assert not re.search(r"\b(None|nan|inf)\b", tab.page.inner_text("body"))
        return tab.page

    return open_page


def test_verdict_is_first_and_every_chart_is_rendered(open_report):
    summary = build_summary()
    page = open_report(summary)
    expect(page.locator("h2").first).to_have_text("An edge")
    expect(page.get_by_text(summary["verdict"]["reason"])).to_be_in_viewport()
    assert page.locator("figure:has(.series path) figcaption").all_inner_texts() == [
        "Expected against earned",
        "Profit so far",
        "Bankroll",
        "Drawdown",
        "Reliability",
        "Distance from perfect",
        "Brier score by month",
        "Log loss by month",
        "Win rate by price",
        "Win rate less price",
    ]
    for section in ("#profit", "#prices"):
        expect(page.locator(section)).to_contain_text(MARKUP_TEXT)
    assert page.locator("script").count() == 0


def test_markup_in_buckets_warnings_and_settings_is_escaped(open_report):
    bucket = build_summary()["buckets"][0] | {"bucket": f"category={MARKUP_TEXT}"}
    settings = {"model": {"features": [MARKUP_TEXT]}}
    page = open_report(
        build_summary() | {"buckets": [bucket], "warnings": [MARKUP_TEXT], "settings": settings}
    )
    for section in ("#buckets", "#verdict"):
        expect(page.locator(section)).to_contain_text(MARKUP_TEXT)


def test_win_rates_are_listed_for_takers_makers_and_both(open_report):
    row = build_summary()["win_rates"][0] | {"cents": 1, "taker_trades": 20_000}
    row |= {"taker_rate": 0.0043, "maker_rate": 0.0157, "both_rate": 0.0091}
    cells = (
        open_report(build_summary() | {"win_rates": [row]})
        .locator("#win-rates td")
        .all_inner_texts()
    )
    assert cells[:3] == ["1¢", "0.43%", "20,000"]
    assert (cells[3], cells[5]) == ("1.57%", "0.91%")


def test_reliability_marker_is_at_its_data_coordinates(open_report):
    bins = [{"mean": 0.25, "rate": 0.75, "n": 8}]
    chart = open_report(build_summary() | {"reliability": {"model": bins}}).get_by_role(
        "img", name="Reliability"
    )
    marker, diagonal = chart.locator(".model circle"), chart.locator(".reference path")
    box = diagonal.evaluate(
        "line => (({x, y, width, height}) => [x, y, width, height])(line.getBBox())"
    )
    assert (float(marker.get_attribute("cx")) - box[0]) / box[2] == pytest.approx(0.25, abs=1e-3)
    assert (float(marker.get_attribute("cy")) - box[1]) / box[3] == pytest.approx(0.25, abs=1e-3)


def test_holdout_period_gives_the_headline_verdict(open_report):
    page = open_report(build_summary(holdout=datetime(2020, 2, 8, tzinfo=UTC)))
    expect(page.locator("h2").first).to_have_text("Too little data from 2020-02-08 on")
    expect(page.locator("#verdict")).to_contain_text("Before that date: edge")


@pytest.mark.parametrize(
    ("trade_count", "columns", "resolution_count", "expected_text"),
    [
        (None, ("venue", "market", "ts", "price"), None, "does not say who took each trade"),
        (40, None, None, "No signal was given"),
        (500, None, 0, "nothing to score"),
        (1, None, 0, "No bucket has any evidence"),
    ],
    ids=["prices only", "no fills", "no results", "one trade"],
)
def test_missing_data_has_an_explanatory_message(
    open_report, trade_count, columns, resolution_count, expected_text
):
    page = open_report(build_summary(trade_count, columns, resolution_count))
    expect(page.locator("body")).to_contain_text(expected_text)


def test_page_size_is_bounded_in_the_bucket_count():
    row = build_summary()["buckets"][0]
    buckets = [row | {"bucket": f"category={number}"} for number in range(100_000)]
    assert (
        len(render(build_summary() | {"buckets": buckets, "bucket_count": len(buckets)})) < 600_000
    )
