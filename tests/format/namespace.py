"""Access to a namespace's topics and Redis keys through third-party clients only."""

import json
from contextlib import closing

import redis
from confluent_kafka import TopicPartition as PartitionOffset
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

PARTITION_COUNTS = {"trades": 4, "resolutions": 4, "signals": 1, "dead-letters": 1}


class Namespace:
    """A partition is named as in the checkpoint, "trades:0". A record is `[key, value]`."""

    def __init__(self, name, kafka_servers, redis_url):
        self.name = name
        self.kafka_servers = kafka_servers
        self.redis = redis.Redis.from_url(redis_url)
        self.admin = AdminClient({"bootstrap.servers": kafka_servers})
        self.variables = {
            "PROBBOT_NAMESPACE": name,
            "PROBBOT_KAFKA__SERVERS": kafka_servers,
            "PROBBOT_REDIS__URL": redis_url,
        }

    def close(self):
        self.redis.close()

    def get_key(self, name):
        return f"probbot:{self.name}:{name}"

    def get_topic(self, kind):
        return f"probbot.{self.name}.{kind}"

    def create_topics(self):
        """Create all topics, and return their ids by kind."""
        layouts = {
            self.get_topic(kind): {"num_partitions": count}
            for kind, count in PARTITION_COUNTS.items()
        }
        with KafkaAdminClient(bootstrap_servers=self.kafka_servers) as admin:
            admin.create_topics(layouts)
            admin.wait_for_topics(list(layouts), timeout_ms=60_000)
            topics = admin.describe_topics(list(layouts))
        return {topic["name"].rpartition(".")[2]: str(topic["topic_id"]) for topic in topics}

    def write_records(self, records_by_partition):
        with closing(KafkaProducer(bootstrap_servers=self.kafka_servers)) as producer:
            futures = []
            for name, records in records_by_partition.items():
                topic, partition = self._parse_partition(name)
                futures += [producer.send(topic, v, k, partition=partition) for k, v in records]
            producer.flush()
            for future in futures:
                future.get(60)

    def read_records(self, *kinds):
        """Return the records that the topics of `kinds` now have, by partition."""
        names = [f"{kind}:{index}" for kind in kinds for index in range(PARTITION_COUNTS[kind])]
        records = {self._parse_partition(name): [] for name in names}
        options = {"bootstrap_servers": self.kafka_servers, "fetch_max_wait_ms": 50}
        with closing(KafkaConsumer(**options, auto_offset_reset="earliest")) as consumer:
            consumer.assign(list(records))
            end_offsets = consumer.end_offsets(list(records))
            while any(consumer.position(tp) < offset for tp, offset in end_offsets.items()):
                for tp, batch in consumer.poll(200, max_records=10_000).items():
                    records[tp] += [[record.key, record.value] for record in batch]
        return dict(zip(names, records.values(), strict=True))

    def read_json_records(self, kind):
        """Return the parsed values of a single-partition topic."""
        (records,) = self.read_records(kind).values()
        return [json.loads(value) for _, value in records]

    def delete_records(self, start_offsets):
        """Delete the records of each partition below its offset in `start_offsets`."""
        requests = [
            PartitionOffset(*self._parse_partition(name), offset)
            for name, offset in start_offsets.items()
        ]
        futures = self.admin.delete_records(requests).values()
        low_watermarks = [future.result(60).low_watermark for future in futures]
        assert sorted(low_watermarks) == sorted(start_offsets.values())

    def _parse_partition(self, name):
        kind, _, index = name.partition(":")
        return TopicPartition(self.get_topic(kind), int(index))
