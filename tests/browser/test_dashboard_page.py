import pytest
from playwright.sync_api import expect

from streams.dashboard.signal_index import SignalIndex
from tests.dashboard.harness import (
    find_bucket_with_markup,
    get_sample_run,
    make_signal,
    make_withdrawal,
    serve_dashboard,
)
from tests.dashboard.sample_data import MARKUP_TEXT


@pytest.fixture
def signal_index():
    return SignalIndex(100_000)


@pytest.fixture
def url(signal_index):
    with serve_dashboard(signal_index) as url:
        yield url


def test_every_panel_loads_and_untrusted_text_is_escaped(tab, signal_index, url):
    extra_signal = make_signal(
        "extra", market="EXTRA-MARKET", title=MARKUP_TEXT, bucket=find_bucket_with_markup()
    )
    signal_index.add([*get_sample_run().signals, extra_signal, make_withdrawal("extra")])
    page = tab.page
    page.goto(url)
    expect(page.locator("#signals article").first).to_contain_text(MARKUP_TEXT)
    expect(page.locator("#scores .model circle").first).to_be_visible()
    expect(page.locator("#record")).to_contain_text("Earned a contract")
    expect(page.locator("#status")).to_contain_text("Dead letters")
    page.get_by_label("Search buckets").fill("onerror")
    expect(page.locator("#buckets td").first).to_contain_text(f"category={MARKUP_TEXT}")
    tab.assert_page_is_clean(url)

    page.get_by_label("Search signals").fill("extra-market")
    page.get_by_label("Which signals").select_option("withdrawn")
    expect(page.locator("#signals article")).to_have_count(1)
    page.get_by_role("button", name="Why?").first.click()
    dialog = page.locator("dialog")
    expect(dialog.locator("table")).to_contain_text(f"category={MARKUP_TEXT}")
    expect(dialog).to_contain_text("It was withdrawn")
    assert dialog.evaluate("box => box.scrollWidth <= box.clientWidth")
    tab.assert_page_is_clean(url)
    page.get_by_role("button", name="Close").click()
    expect(dialog).to_be_hidden()


def test_signal_and_withdrawal_appear_without_a_reload(tab, signal_index, url):
    tab.page.goto(url)
    signals = tab.page.locator("#signals")
    expect(signals).to_contain_text("No signals yet")
    signal_index.add(
        [make_signal("a", side="no", price=0.6, limit=0.52, tradeable=True, stake=0.0125)]
    )
    row = signals.locator("article")
    expect(row).to_contain_text("40.0¢ for 60.0% (55.0–65.0%)")
    expect(row).to_contain_text("NO up to 52¢")
    expect(row).to_contain_text("stake 1.25%")
    price, interval = (row.locator(selector).bounding_box() for selector in ("circle", ".interval"))
    assert price["x"] < interval["x"]
    signal_index.add([make_withdrawal("a")])
    expect(row.locator(".badge")).to_have_text("withdrawn")
    tab.assert_page_is_clean(url)


def test_only_http_urls_become_links(tab, signal_index, url):
    url_with_quotes = 'https://venue.example/"onclick="window.hacked=1'
    links = [
        "javascript:window.hacked=1",
        "data:text/html,x",
        "//venue.example",
        "http://[",
        url_with_quotes,
    ]
    signal_index.add(
        make_signal(str(index), url=link, market=MARKUP_TEXT, venue=MARKUP_TEXT)
        for index, link in enumerate(links)
    )
    signal_index.add(
        [make_signal(MARKUP_TEXT, price=None, prob=None, low=None, high=None, limit=None, n=None)]
    )
    tab.page.goto(url)
    expect(tab.page.locator("#signals article")).to_have_count(6)
    expect(tab.page.locator("#signals a")).to_have_attribute("href", url_with_quotes)
    tab.page.get_by_role("button", name="Why?").first.click()
    expect(tab.page.locator("dialog")).to_contain_text("Limit for YES")
    tab.assert_page_is_clean(url)


def test_new_search_resets_pagination(tab, signal_index, url):
    signal_index.add(make_signal(str(number), market=f"M{number}") for number in range(25))
    tab.page.goto(url)
    tab.page.locator("#signals-next").click()
    expect(tab.page.locator("#signals .pager")).to_contain_text("11 to 20 of 25")
    tab.page.get_by_label("Search signals").fill("m2")
    expect(tab.page.locator("#signals .pager")).to_contain_text("1 to 6 of 6")


def test_page_shows_an_alert_when_the_server_is_unreachable(tab, signal_index):
    with serve_dashboard(signal_index) as url:
        tab.page.goto(url)
        expect(tab.page.locator("#overview")).to_contain_text("Trades priced")
        expect(tab.page.get_by_role("alert")).to_be_hidden()
    expect(tab.page.get_by_role("alert")).to_contain_text("not answering")
