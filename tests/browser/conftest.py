"""Headless Chromium, at desktop and phone viewport widths."""

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)

# Shortens the dashboard's refresh intervals, which are 1 to 5 seconds.
FAST_TIMERS_SCRIPT = """{
  const realSetTimeout = setTimeout;
  window.setTimeout = (callback, delay) => realSetTimeout(callback, delay / 4);
}"""


# Playwright keeps an event loop running in this thread, so it must not outlive these modules.
@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


class Tab:
    """A page that records its requests and its console errors."""

    def __init__(self, page):
        self.page, self.requests, self.errors = page, [], []
        page.set_default_timeout(60_000)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._record_console_error)

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def assert_page_is_clean(self, base_url):
        """Assert no errors, requests outside `base_url`, horizontal overflow or injected markup."""
        assert self.errors == []
        assert [url for url in self.requests if not url.startswith(base_url)] == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert self.page.evaluate("window.hacked") is None
        assert self.page.locator("img").count() == 0


@pytest.fixture(params=[1366, 360], ids=["desktop", "phone"])
def tab(browser, request):
    page = browser.new_page(viewport={"width": request.param, "height": 800})
    page.add_init_script(FAST_TIMERS_SCRIPT)
    yield Tab(page)
    page.close()
