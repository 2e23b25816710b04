"""Asking Kafka which offsets the input partitions have."""

from kafka import KafkaConsumer, TopicPartition

from probbot.events.kinds import list_input_topics
from streams.config import Config
from streams.kafka.client import build_client_options, translate_errors
from streams.worker.partitions import format_partition_name


def fetch_offset_ranges(config: Config, isolation: str = "read_committed") -> dict[str, range]:
    """Return the retained offsets of each input partition that exists, by partition name."""
    options = build_client_options(config.kafka) | {"allow_auto_create_topics": False}
    with (
        translate_errors(config.kafka),
        KafkaConsumer(**options, isolation_level=isolation) as consumer,
    ):
        existing_topics = consumer.topics()
        names = {
            TopicPartition(config.get_topic_name(topic), index): format_partition_name(topic, index)
            for topic in list_input_topics()
            if config.get_topic_name(topic) in existing_topics
            for index in consumer.partitions_for_topic(config.get_topic_name(topic))
        }
        if not names:
            return {}
        starts, ends = consumer.beginning_offsets(list(names)), consumer.end_offsets(list(names))
    return {name: range(starts[tp], ends[tp]) for tp, name in names.items()}


def fetch_end_offsets(config: Config, isolation: str = "read_committed") -> dict[str, int]:
    return {name: offsets.stop for name, offsets in fetch_offset_ranges(config, isolation).items()}


def find_open_transactions(config: Config) -> set[str]:
    """Return the names of the partitions that have records of an open transaction."""
    # In this order, records produced between the two requests cannot look uncommitted.
    written, committed = fetch_end_offsets(config, "read_uncommitted"), fetch_end_offsets(config)
    return {name for name, end in committed.items() if end < written.get(name, 0)}
