"""Faust's Kafka consumer, changed to deliver decoded fetches from offsets that a handler chooses.

It uses private parts of Faust 0.15 and aiokafka 0.14.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import aiokafka
import numpy as np
from aiokafka import errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from streams.codec.decoder import DecodedRecords, Decoder
from streams.kafka.overrides.records import Span, extract_values, install_span_fetcher

_MAX_WAIT_MS, _SHORT_MAX_WAIT_MS = 200, 10
_BACKLOG_BYTES = 1 << 18
"""A larger response means that the consumer is reading a backlog."""
_READ_AHEAD_BYTES = 16 << 20
"""How much of a backlog is fetched before the handler is asked for new requests."""


@dataclass(frozen=True)
class ConsumerOptions:
    client_options: Mapping[str, Any] = field(repr=False)
    """Keyword arguments for aiokafka, which may include a password."""
    session_timeout: float
    decoders: Mapping[str, Decoder]
    """By topic."""
    get_wall_time: Callable[[], float]


@dataclass(frozen=True)
class FetchRequest:
    """The offset to fetch a partition from, and whether to continue after that fetch."""

    offset: int
    has_capacity: bool


@dataclass(frozen=True)
class Fetch:
    """The records of one partition from offset `start` up to, but excluding, `end`."""

    tp: TP
    start: int
    end: int
    decoded: DecodedRecords


class LogEnd(NamedTuple):
    """A partition's high watermark, which includes open transactions."""

    offset: int
    response_at: float
    """The wall time at which the broker reported it."""


@dataclass(frozen=True)
class PollResult:
    """The decoded responses of one poll."""

    fetches: list[Fetch]
    log_ends: dict[TP, LogEnd]
    size_bytes: int = 0


class FetchHandler(Protocol):
    """Decides what the consumer fetches. It is called on the main thread."""

    def build_fetch_requests(self) -> dict[TP, FetchRequest]:
        """Return a request for each assigned partition, or none to pause them all."""

    def handle_poll(self, result: PollResult) -> list[Fetch]:
        """Return the fetches of `result` to pass to the agents."""

    def handle_out_of_range(self, tp: TP, offset: int, earliest_offset: int) -> None: ...

    async def wait_for_step_end(self) -> None:
        """Wait briefly until the delivered fetches have been processed."""


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Fetches and decodes, while the main thread runs the engine."""

    logger = logging.getLogger("faust.consumer")
    options: ConsumerOptions

    def _create_worker_consumer(self, transport: Any) -> Any:
        install_span_fetcher()
        session_timeout_ms = round(self.options.session_timeout * 1000)
        return aiokafka.AIOKafkaConsumer(
            **self.options.client_options,
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            session_timeout_ms=session_timeout_ms,
            heartbeat_interval_ms=min(500, session_timeout_ms // 4),
            rebalance_timeout_ms=max(session_timeout_ms, 30_000),
            metadata_max_age_ms=30_000,
        )

    async def poll_backlog(
        self, requests: dict[TP, FetchRequest], deliver: Callable[[PollResult], object]
    ) -> PollResult:
        """Poll once, and again while there is a backlog. Deliver all results but the last."""
        total_bytes = 0
        while True:
            result = await self._poll_once(requests)
            total_bytes += result.size_bytes
            if result.size_bytes <= _BACKLOG_BYTES or total_bytes >= _READ_AHEAD_BYTES:
                return result
            deliver(result)
            for fetch in result.fetches:
                requests[fetch.tp] = replace(requests[fetch.tp], offset=fetch.end)

    async def _poll_once(self, requests: dict[TP, FetchRequest]) -> PollResult:
        consumer = self._ensure_consumer()
        fetcher, subscriptions = consumer._fetcher, consumer._subscription
        if subscriptions.reassignment_in_progress or requests.keys() != consumer.assignment():
            with subscriptions.fetch_context():  # without it, aiokafka leaves the group as idle
                await asyncio.sleep(0.02)
            return PollResult([], {})
        states = {tp: subscriptions._assigned_state(tp) for tp in requests}
        for tp, state in states.items():
            if not state.has_valid_position or state.position != requests[tp].offset:
                consumer.seek(aiokafka.TopicPartition(*tp), requests[tp].offset)
            if state.paused and requests[tp].has_capacity:
                state.resume()
        # A request occupies its broker's connection. So one that omits a paused partition must
        # return quickly, and none may start while fetched records have not been taken.
        is_unpaused = all(request.has_capacity for request in requests.values())
        fetcher._fetch_max_wait_ms = _MAX_WAIT_MS if is_unpaused else _SHORT_MAX_WAIT_MS
        fetcher._prefetch_backoff = 60
        timeout = 0.05 if is_unpaused else _SHORT_MAX_WAIT_MS / 1000
        with subscriptions.fetch_context():
            fetched: dict[TP, list[Span]] = await fetcher.fetched_records((), timeout)
        spans = {tp: span for tp, (span,) in fetched.items() if tp in requests}
        for tp in spans:
            if not requests[tp].has_capacity:
                states[tp].pause()
        log_ends = {
            tp: LogEnd(state.highwater, state.timestamp / 1000)
            for tp, state in states.items()
            if state.highwater is not None
        }
        if any(span.size > _BACKLOG_BYTES for span in spans.values()):
            for _ in range(4):  # let the next request go out before decoding
                await asyncio.sleep(0)
        # Small spans of one topic are decoded together, because the per-call overhead dominates.
        groups: dict[object, dict[TP, Span]] = {}
        for tp, span in spans.items():
            groups.setdefault(tp if span.size > _BACKLOG_BYTES else tp.topic, {})[TP(*tp)] = span
        fetches = [fetch for group in groups.values() for fetch in self._decode_spans(group)]
        return PollResult(fetches, log_ends, sum(span.size for span in spans.values()))

    def _decode_spans(self, spans: dict[TP, Span]) -> Iterator[Fetch]:
        """Decode the spans of one topic in one call."""
        values, offsets, bounds = extract_values(list(spans.values()))
        decoder = self.options.decoders[next(iter(spans)).topic]
        now = round(self.options.get_wall_time() * 1e6)
        decoded = decoder.decode(values, np.arange(len(values)), now)
        for (tp, span), (first, last) in zip(spans.items(), pairwise(bounds), strict=True):
            yield Fetch(tp, span.start, span.end, decoded.slice_records(first, last, offsets))

    async def is_member(self) -> bool:
        consumer = self._ensure_consumer()
        coordinator, subscriptions = consumer._coordinator, consumer._subscription
        if subscriptions.reassignment_in_progress or not await coordinator._do_heartbeat():
            return False
        return not coordinator.need_rejoin(subscriptions.subscription)

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        try:
            await self._ensure_consumer().commit(
                {aiokafka.TopicPartition(*tp): offset for tp, offset in offsets.items()}
            )
        except errors.KafkaError:
            return False  # committed offsets serve only lag tools
        return True


class BatchConsumer(driver.Consumer):
    """Fetches what a `FetchHandler` requests, ignoring Faust's own offsets and pauses.

    The value of each message is a list of one topic's fetches.
    """

    logger = logging.getLogger("faust.consumer")
    _thread: _ConsumerThread
    _handler: FetchHandler
    _is_polling = False

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def attach_handler(self, handler: FetchHandler, options: ConsumerOptions) -> None:
        self._handler, self._thread.options = handler, options

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Disable Faust's warning about each partition that is idle or paused."""

    async def commit_offsets(self, offsets: Mapping[TP, int]) -> None:
        """Commit `offsets` to the consumer group, for lag tools."""
        if offsets:
            await self._thread.commit(offsets)

    async def is_member(self) -> bool:
        """Ask the group coordinator whether the last assignment is still current."""
        return bool(await self._thread.call_thread(self._thread.is_member))

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        if not self.flow_active:
            await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
        await self._start_polling()
        items = [await self._poll_results.get()]
        items += [self._poll_results.get_nowait() for _ in range(self._poll_results.qsize())]
        fetches_by_topic: dict[str, list[Fetch]] = {}
        total_bytes = 0
        for item in items:
            result = item if isinstance(item, PollResult) else await self._finish_polling(item)
            total_bytes += result.size_bytes
            for fetch in self._handler.handle_poll(result):
                fetches_by_topic.setdefault(fetch.tp.topic, []).append(fetch)
        if total_bytes > _BACKLOG_BYTES:
            await self._start_polling()  # so that the thread fetches while the engine runs
        for fetches in fetches_by_topic.values():
            self._read_offset.pop(fetches[0].tp, None)  # or Faust would drop a repeated fetch
            yield fetches[0].tp, _build_message(fetches, self.app.consumer_generation_id)
        if fetches_by_topic and total_bytes <= _BACKLOG_BYTES:
            # With little work, running both threads at once would only contend for the GIL.
            await self._handler.wait_for_step_end()

    @cached_property
    def _poll_results(self) -> asyncio.Queue[PollResult | asyncio.Future[PollResult]]:
        """The results that `poll_backlog` delivers, followed by its future once that is done."""
        return asyncio.Queue()

    async def _start_polling(self) -> None:
        if not self._is_polling:
            self._is_polling, thread, future = True, self._thread, self.loop.create_future()
            future.add_done_callback(self._poll_results.put_nowait)
            requests = self._handler.build_fetch_requests()
            await thread.method_queue.call(
                future, thread.poll_backlog, requests, self._deliver_result
            )

    def _deliver_result(self, result: PollResult) -> None:
        self.loop.call_soon_threadsafe(self._poll_results.put_nowait, result)

    async def _finish_polling(self, future: asyncio.Future[PollResult]) -> PollResult:
        self._is_polling = False
        try:
            return future.result()
        except errors.OffsetOutOfRangeError as error:
            ((tp, offset),) = error.args[0].items()
            earliest_offset = (await self.earliest_offsets(tp))[tp]
            self._handler.handle_out_of_range(TP(*tp), offset, earliest_offset)
        except errors.NoOffsetForPartitionError:
            pass  # aiokafka looked for a position before the first seek
        return PollResult([], {})


def _build_message(fetches: list[Fetch], generation_id: int) -> ConsumerMessage:
    fetch = fetches[0]
    return ConsumerMessage(
        *fetch.tp,
        offset=fetch.start,
        timestamp=0,
        timestamp_type=0,
        headers=None,
        key=None,
        value=fetches,  # type: ignore[arg-type]
        checksum=None,
        serialized_key_size=0,
        serialized_value_size=1,
        tp=fetch.tp,
        generation_id=generation_id,
    )
