"""The worker's fetching, decoding and validation of trades alone, in one thread."""

import asyncio
import time

import numpy as np
from aiokafka import AIOKafkaConsumer
from job_runtime import SERVERS, TOPIC, TRADE_COUNT, JobTimer

from streams.codec.decoder import Decoder
from streams.kafka.overrides.records import extract_values, install_span_fetcher


async def main():
    decoder, timer, count = Decoder("trades"), JobTimer(), 0
    trade = b'{"market": "A", "ts": "2020-01-01T00:00:00.000000Z", "price": 0.5}'
    decoder.decode([trade], np.arange(1), time.time_ns() // 1000)  # Loads the JIT kernels.
    install_span_fetcher()
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    async with AIOKafkaConsumer(TOPIC, bootstrap_servers=SERVERS, **options) as consumer:
        while count < TRADE_COUNT:
            fetched = await consumer.getmany(timeout_ms=1000)
            if fetched and not timer.is_started:
                timer.start()
            for _ in range(4):  # Lets aiokafka send the next fetch request before decoding.
                await asyncio.sleep(0)
            for (records,) in fetched.values():
                decoded = decoder.decode(*extract_values([records])[:2], time.time_ns() // 1000)
                count += sum(len(table) for table, _ in decoded.events)
        timer.report_and_exit()


asyncio.run(main())
