"""Overrides of the compression level and the shutdown of aiokafka's producer."""

import asyncio
from functools import partial

import lz4.frame
from aiokafka import AIOKafkaProducer
from aiokafka.record._crecords import default_records


def install_fast_lz4() -> None:
    """Replace `aiokafka.codec.lz4_encode` in the batch builder of every producer in this process.

    aiokafka has no setting for the compression level. Its level 9 would take most of a replay's
    time, for frames a fifth smaller. A negative level selects LZ4's fast mode.
    """
    default_records.lz4_encode = partial(
        lz4.frame.compress,
        compression_level=-8,
        block_linked=False,  # Kafka cannot read linked blocks.
        store_size=False,
    )


async def abort_producer(producer: AIOKafkaProducer) -> None:
    """Close `producer` without flushing it.

    This replaces `AIOKafkaProducer.stop`, which waits indefinitely if the broker is unreachable.
    """
    producer._closed = True
    if sender_task := producer._sender.sender_task:
        while not sender_task.done():
            sender_task.cancel()
            await asyncio.wait([sender_task], timeout=0.1)
    await producer.client.close()
