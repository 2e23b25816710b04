"""How the wall clock decides what a partition's watermark waits for."""

import pytest
from faust.types import TP

from streams.codec.decoder import DecodedRecords, make_position
from streams.codec.wire import Heartbeat
from streams.config.worker import WorkerSettings
from streams.kafka.overrides.consumer import Fetch
from streams.worker.buffers import ResultBuffer
from streams.worker.progress import Progress
from tests.worker.manual_clock import ManualClock

IDLE_WATERMARK = 900


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def buffer(clock):
    return ResultBuffer(TP("resolutions", 0), Progress(), WorkerSettings(), clock)


def append_heartbeat(buffer, ts):
    offset = buffer.end_offset
    decoded = DecodedRecords([], [(make_position(offset), Heartbeat("feed", ts, False))])
    buffer.append_fetch(Fetch(buffer.tp, offset, offset + 1, decoded))


def poll_for(seconds, buffer, clock, is_broker_up=True):
    """Poll once a second, and return the watermark."""
    for _ in range(seconds):
        clock.now += 1
        if is_broker_up:
            buffer.idleness.record_log_end(buffer.end_offset, clock.now)
        buffer.update_watermark(IDLE_WATERMARK)
    return buffer.progress.watermark


def test_a_partition_with_no_producer_follows_the_others_after_idle_after(buffer, clock):
    assert poll_for(3, buffer, clock) == 0
    assert poll_for(1, buffer, clock) == IDLE_WATERMARK


def test_a_silent_producer_holds_the_watermark_until_producer_timeout(buffer, clock):
    append_heartbeat(buffer, 500)
    assert poll_for(31, buffer, clock) == 500
    assert poll_for(1, buffer, clock) == IDLE_WATERMARK
    append_heartbeat(buffer, 600)
    assert poll_for(5, buffer, clock) == 600


def test_a_broker_outage_does_not_count_towards_producer_timeout(buffer, clock):
    append_heartbeat(buffer, 500)
    poll_for(2, buffer, clock)
    assert poll_for(100, buffer, clock, is_broker_up=False) == 500
    assert poll_for(31, buffer, clock) == 500
    assert poll_for(1, buffer, clock) == IDLE_WATERMARK


def test_progress_keeps_its_released_json_names():
    text = (
        b'{"place":1,"last":2,"newest":3,"aged":4,"frontier":5,"has_events":true,"done":false,'
        b'"producers":{"feed":{"ts":6,"heard_at":7.0,"ended":false,"dead":true}},'
        b'"dead_letters":{"json":8},"counts":{"trades":9}}'
    )
    progress = Progress.from_json(text)
    assert (progress.position, progress.watermark, progress.to_json()) == (1, 5, text)
