"""A REST client with rate limiting, retries and cursor pagination."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TypeVar

import aiohttp
import orjson
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    stop_never,
)
from yarl import URL

from probbot.errors import ProbbotError
from streams.venues.client.backoff import build_backoff
from streams.venues.client.payload import Payload, PayloadT, parse_payload
from streams.venues.core.timestamps import SECOND, read_clock

log = logging.getLogger(__name__)

Query = Mapping[str, str | int | Sequence[str]]
RequestSigner = Callable[[str, str], dict[str, str]]
"""Returns the authentication headers for an HTTP method and a URL path."""

_MAX_RETRY_AFTER_SECONDS = 600


class Page(Payload):
    """One page of a paginated response."""

    def get_next_cursor(self) -> str | None:
        """Return the cursor of the next page, or None or "" on the last page."""
        raise NotImplementedError


PageT = TypeVar("PageT", bound=Page)


@dataclass(frozen=True)
class HttpContext:
    """The session and the retry settings that the clients of one venue share."""

    session: aiohttp.ClientSession
    initial_backoff_seconds: float
    max_attempts: int | None
    """The limit on attempts for each request. None retries indefinitely."""


class NotFoundError(ProbbotError):
    """The response had status 404."""


class _TransientError(Exception):
    """A failure that a retry may resolve. `retry_after` is the server's delay in seconds."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RestClient:
    """Sends read-only requests to `base_url`, at most `requests_per_second` across all tasks."""

    def __init__(
        self,
        context: HttpContext,
        base_url: str,
        requests_per_second: float,
        sign_request: RequestSigner | None = None,
    ) -> None:
        self._context = context
        self._base_url = URL(base_url)
        self._sign_request = sign_request
        self._backoff = build_backoff(context.initial_backoff_seconds)
        self._request_interval = 1 / requests_per_second
        self._rate_limit_lock = asyncio.Lock()
        self._next_request_at = 0.0
        self._clock_lead = 0

    def get_time(self) -> int:
        """Return the local time, less the amount by which it was ahead of the last response."""
        return read_clock() - self._clock_lead

    async def get(
        self, payload_type: type[PayloadT], path: str, query: Query | None = None
    ) -> PayloadT:
        return parse_payload(payload_type, await self.request_json("GET", path, query))

    async def fetch_pages(
        self, page_type: type[PageT], path: str, query: Query, cursor_parameter: str = "cursor"
    ) -> AsyncIterator[PageT]:
        """Yield pages until one has no cursor. A short page is not necessarily the last."""
        seen_cursors: set[str] = set()
        while True:
            page = await self.get(page_type, path, query)
            yield page
            if not (cursor := page.get_next_cursor()):
                return
            if cursor in seen_cursors:
                raise ProbbotError(
                    f"{self._base_url / path} returned the same page cursor twice: "
                    "its API may have changed, so update probbot"
                )
            seen_cursors.add(cursor)
            query = {**query, cursor_parameter: cursor}

    async def request_json(
        self, method: str, path: str, query: Query | None = None, body: object = None
    ) -> object:
        """Return the decoded JSON response, retrying transient failures with backoff."""
        url, max_attempts = self._base_url / path, self._context.max_attempts

        def log_retry(state: RetryCallState) -> None:
            log.warning("%s %s; retrying in %.1f s", url, _get_error(state), state.upcoming_sleep)

        # One instance for each request: tenacity's state is per thread, not per task.
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_TransientError),
            stop=stop_never if max_attempts is None else stop_after_attempt(max_attempts),
            wait=lambda state: max(self._backoff(state), _get_error(state).retry_after),
            before_sleep=log_retry,
            sleep=self._postpone_requests,
            reraise=True,
        )
        try:
            return await retrying(self._send_request, method, url, query, body)
        except _TransientError as error:
            raise ProbbotError(
                f"{url} {error} in the last of {max_attempts} failed attempts: "
                "check the network and the URL, then run the command again"
            ) from None

    async def _postpone_requests(self, seconds: float) -> None:
        """Apply a retry delay to the rate limiter, so that it holds back every task's requests."""
        self._next_request_at = max(self._next_request_at, time.monotonic() + seconds)

    async def _wait_for_rate_limit(self) -> None:
        async with self._rate_limit_lock:
            while (delay := self._next_request_at - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            self._next_request_at = time.monotonic() + self._request_interval

    async def _send_request(
        self, method: str, url: URL, query: Query | None, body: object
    ) -> object:
        await self._wait_for_rate_limit()
        try:
            async with self._context.session.request(
                method,
                url,
                params=query,
                json=body,
                headers=self._sign_request(method, url.raw_path) if self._sign_request else None,
                allow_redirects=False,
            ) as response:
                self._update_clock_lead(response.headers)
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _TransientError(f"did not respond ({type(error).__name__})") from None
        if response.status in (408, 429) or response.status >= 500:
            retry_after = _parse_retry_after(response.headers)
            raise _TransientError(f"returned status {response.status}", retry_after)
        if response.status != 200:
            excerpt = content[:200].decode(errors="replace")
            raise (NotFoundError if response.status == 404 else ProbbotError)(
                f"{url} returned status {response.status} {excerpt!r}: "
                "check the venue's URL and key in the feed settings, and this machine's clock"
            )
        try:
            return orjson.loads(content)
        except orjson.JSONDecodeError:
            raise _TransientError("returned invalid JSON") from None

    def _update_clock_lead(self, headers: Mapping[str, str]) -> None:
        try:
            date = parsedate_to_datetime(headers.get("Date", "")).timestamp()
            # `Date` is truncated to whole seconds, and a cached response is `Age` seconds older.
            latest_response_ts = (int(date) + 1 - int(headers.get("Age", 0))) * SECOND
        except ValueError:
            return
        self._clock_lead = max(0, read_clock() - latest_response_ts)


def _parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the `Retry-After` delay in seconds, or 0 unless it is a whole number."""
    value = headers.get("Retry-After", "")
    return min(float(value), _MAX_RETRY_AFTER_SECONDS) if value.isdecimal() else 0


def _get_error(state: RetryCallState) -> _TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, _TransientError)
    return error
