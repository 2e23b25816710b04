"""Consumption of the signal topic into the dashboard's index."""

import threading

from probbot.errors import ProbbotError
from streams.config import Config
from streams.dashboard.signal_index import SignalIndex
from streams.kafka.reader import TopicReader
from streams.subscriber import decode_signals

_RETRY_DELAY_SECONDS = 2


def consume_signals(config: Config, index: SignalIndex, stop_event: threading.Event) -> None:
    """Index the last `dashboard.history` records and every new one, until `stop_event` is set.

    A Kafka error is reported in `index.problem`, and the reader is reopened.
    """
    index.problem = "still connecting and catching up"
    while not stop_event.is_set():
        try:
            with TopicReader(
                config, "signals", from_start=True, last=config.dashboard.history
            ) as reader:
                for records in reader.read_batches(until_idle=True):
                    index.add(signal for _, signal in decode_signals(records))
                index.problem = None
                while not stop_event.is_set():
                    index.add(signal for _, signal in decode_signals(reader.poll()))
        except ProbbotError as error:
            index.problem = str(error)
            stop_event.wait(_RETRY_DELAY_SECONDS)
