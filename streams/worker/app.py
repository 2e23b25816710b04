"""The Faust application: an agent for each input topic, and the tasks that run beside them."""

import asyncio
import contextlib
import gc
import logging
import signal
import tempfile
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from probbot.engine.batch import Batch
from probbot.engine.results import pack_resolutions
from probbot.events.kinds import EVENT_SPECS, WatermarkRole, list_input_topics
from probbot.features.hierarchy import Features
from probbot.settings.model import BUILT_IN_FEATURES
from streams.codec.decoder import Decoder
from streams.config import Config
from streams.kafka.client import Topic, build_aiokafka_options, ensure_topics
from streams.kafka.overrides.app import ConsumerApp
from streams.kafka.overrides.consumer import ConsumerOptions, Fetch
from streams.redis import connect, translate_errors
from streams.worker.clock import Clock
from streams.worker.control import WorkerControl
from streams.worker.metadata import ensure_metadata
from streams.worker.migration import migrate_state
from streams.worker.monitor import Monitor
from streams.worker.outbox import OutboxSender
from streams.worker.router import FetchRouter
from streams.worker.store import Store
from streams.worker.supervisor import Supervisor
from streams.worker.warm_up import warm_up

log = logging.getLogger(__name__)

_COMMIT_INTERVAL = 2
_SHUTDOWN_TIMEOUT = 5


@dataclass(frozen=True)
class WorkerOptions:
    """The options of `probbot worker`."""

    until_idle: bool = False
    skip_lost: bool = False


def get_group_id(config: Config) -> str:
    """Return the Kafka consumer group of a namespace's workers."""
    return f"probbot.{config.namespace}.workers"


def run_worker(config: Config, options: WorkerOptions, clock: Clock) -> None:
    """Run one worker until SIGTERM or SIGINT, or with `until_idle`, until the input is finished."""
    with translate_errors(config.redis), connect(config.redis) as client:
        topics = ensure_topics(config)
        store = Store(client, config.namespace)
        ensure_metadata(store, config, topics)
        migrate_state(store)
    decoders = build_decoders(config)
    with Monitor(config.worker, clock) as monitor, tempfile.TemporaryDirectory() as directory:
        warm_up(config, decoders)
        gc.collect()
        gc.freeze()
        asyncio.run(_run_tasks(config, options, topics, decoders, monitor, directory, clock))


def build_decoders(config: Config) -> dict[str, Decoder]:
    """Return a decoder for each input topic, which packs events for the engine."""
    user_features = [name for name in config.model.features if name not in BUILT_IN_FEATURES]
    packers: dict[WatermarkRole, Any] = {
        WatermarkRole.PRICED: partial(Batch.from_table, features=Features(config.model)),
        WatermarkRole.LEARNED: pack_resolutions,
    }
    specs = (EVENT_SPECS[topic] for topic in list_input_topics())
    return {
        spec.topic: Decoder(
            spec.topic, user_features if spec.has_features else (), packers[spec.watermark_role]
        )
        for spec in specs
    }


async def _run_tasks(
    config: Config,
    options: WorkerOptions,
    topics: Mapping[str, Topic],
    decoders: Mapping[str, Decoder],
    monitor: Monitor,
    data_directory: str,
    clock: Clock,
) -> None:
    control, sender = WorkerControl(topics), OutboxSender(config, clock)
    router = FetchRouter(control, sender, options.skip_lost)
    supervisor = Supervisor(
        config, topics, control, router, sender, monitor, clock, options.until_idle
    )
    consumer_options = ConsumerOptions(
        build_aiokafka_options(config.kafka),
        config.worker.session_timeout,
        {config.get_topic_name(topic): decoder for topic, decoder in decoders.items()},
        clock.get_wall_time,
    )
    app = ConsumerApp(get_group_id(config), data_directory, router, consumer_options)
    _add_agents(app, config, control, router)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, control.request_stop)

    async def commit_periodically() -> None:
        while True:
            await clock.sleep_for(_COMMIT_INTERVAL)
            await app.batch_consumer.commit_offsets(supervisor.checkpointed_offsets)

    coroutines = (
        supervisor.run(app.batch_consumer.is_member),
        sender.run(),
        app.run_until_crash(),
        commit_periodically(),
    )
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finished.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with contextlib.suppress(TimeoutError):  # the broker may be unreachable
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT):
                await app.batch_consumer.commit_offsets(supervisor.checkpointed_offsets)
                await app.stop()
    log.info("stopped")


def _add_agents(
    app: ConsumerApp, config: Config, control: WorkerControl, router: FetchRouter
) -> None:
    async def buffer_fetches(stream: AsyncIterable[list[Fetch]]) -> None:
        async for fetches in stream:
            router.deliver_fetches(fetches)

    async def handle_revocation(*_: object, **__: object) -> None:
        control.assign_partitions(None)

    async def handle_assignment(_: object, /, *assigned: Any, **__: object) -> None:
        control.assign_partitions(*assigned)

    for topic in list_input_topics():
        app.agent(app.topic(config.get_topic_name(topic), acks=False), name=topic)(buffer_fetches)
    app.on_partitions_revoked.connect(handle_revocation)
    app.on_partitions_assigned.connect(handle_assignment)
