"""Races that real rebalances seldom hit. The test takes the place of Kafka's consumer."""

import asyncio
import gc
import weakref
from contextlib import asynccontextmanager

from faust.types import TP

from probbot.events.kinds import EVENT_SPECS
from streams.codec.decoder import DecodedRecords
from streams.kafka.client import Topic
from streams.kafka.overrides.consumer import Fetch, PollResult
from streams.redis import connect
from streams.worker.control import WorkerControl
from streams.worker.monitor import Monitor
from streams.worker.outbox import OutboxSender
from streams.worker.partitions import LEADER_PARTITION
from streams.worker.router import FetchRouter
from streams.worker.store import Store
from streams.worker.supervisor import Supervisor
from tests.processes import wait_until
from tests.worker.manual_clock import ManualClock


@asynccontextmanager
async def run_supervisor(config, is_member=None):
    topics = {kind: Topic(config.get_topic_name(kind), 1, kind) for kind in EVENT_SPECS}
    clock, control = ManualClock(), WorkerControl(topics)
    sender = OutboxSender(config, clock)
    router = FetchRouter(control, sender, skip_lost=False)
    with Monitor(config.worker, clock) as monitor:
        supervisor = Supervisor(config, topics, control, router, sender, monitor, clock)
        control.assign_partitions([TP(topic.name, 0) for topic in topics.values()])
        task = asyncio.create_task(supervisor.run(is_member))
        await asyncio.to_thread(wait_until, router.build_fetch_requests)
        yield supervisor
        control.request_stop()
        await task


def test_a_fetch_that_never_reaches_its_agent_is_requested_again(config):
    async def run_scenario():
        tp = TP(config.get_topic_name("trades"), 0)
        async with run_supervisor(config) as supervisor:
            router = supervisor.router
            router.handle_poll(PollResult([Fetch(tp, 0, 7, DecodedRecords([], []))], {}))
            assert router.build_fetch_requests()[tp].offset == 7
            supervisor.clock.now += 2
            assert router.build_fetch_requests()[tp].offset == 0
            router.deliver_fetches([Fetch(tp, 7, 9, DecodedRecords([], []))])
            assert router.build_fetch_requests()[tp].offset == 0

    asyncio.run(run_scenario())


def test_a_fenced_worker_reclaims_nothing_until_kafka_confirms_its_membership(config):
    rival = Store(connect(config.redis), config.namespace)
    responses, owners = [False, False, True], []

    def read_owner():
        return rival.client.hget(rival.get_key("owners"), LEADER_PARTITION).decode()

    async def is_member():
        owners.append(read_owner())
        return responses.pop(0)

    async def run_scenario():
        async with run_supervisor(config, is_member) as supervisor:
            rival.claim_partitions([LEADER_PARTITION])
            supervisor.clock.now += config.worker.save_every
            await asyncio.to_thread(wait_until, lambda: read_owner() != rival.token)

    asyncio.run(run_scenario())
    assert owners == [rival.token] * 3


def test_the_engine_of_revoked_partitions_is_garbage_collected(config):
    async def run_scenario():
        async with run_supervisor(config) as supervisor:
            engine = weakref.ref(supervisor.router.assignment.engine)
            supervisor.control.assign_partitions(None)
            await asyncio.to_thread(wait_until, lambda: gc.collect() >= 0 and engine() is None)

    asyncio.run(run_scenario())
