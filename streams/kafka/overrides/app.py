"""A Faust application that only consumes, through `BatchConsumer`."""

import logging
from typing import Any, NoReturn, cast

import faust
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers.aiokafka import Transport

from probbot.errors import ProbbotError
from streams.kafka.overrides.consumer import BatchConsumer, ConsumerOptions, FetchHandler


class _BatchTransport(Transport):
    Consumer = BatchConsumer


class _EmptyTableManager(TableManager):
    logger = logging.getLogger("faust.tables")

    async def on_start(self) -> None:
        """Like Faust's, without its one-second wait for tables to be declared."""
        await self._update_channels()
        await self.recovery.start()


class _ConsumerBootStrategy(BootStrategy):
    enable_web = False
    enable_kafka_producer = False


class ConsumerApp(faust.App):
    """It has no web server, producer or tables, and creates no topics."""

    BootStrategy = _ConsumerBootStrategy
    logger = logging.getLogger("faust.app")

    def __init__(
        self, group_id: str, data_directory: str, handler: FetchHandler, options: ConsumerOptions
    ) -> None:
        super().__init__(
            group_id,
            broker="kafka://",  # unused: the consumer connects with `options`
            datadir=data_directory,
            store="memory://",
            value_serializer="raw",
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            TableManager=_EmptyTableManager,
        )
        self.batch_consumer = cast(BatchConsumer, self.consumer)
        self.batch_consumer.attach_handler(handler, options)

    async def run_until_crash(self) -> NoReturn:
        await self.start()
        await self.wait_until_stopped()
        raise ProbbotError(f"the Kafka consumer stopped: {self._crash_reason!r}")

    def _new_transport(self) -> Transport:
        return _BatchTransport(self.conf.broker_consumer, self)

    async def _producer_flush(self, logger: Any) -> None:
        """There is no producer to flush."""
