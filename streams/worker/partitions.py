"""The names of input partitions, such as "trades:0", as Redis and the output use them."""

import functools

from probbot.events.kinds import EVENT_SPECS, TRADE_SPEC, WatermarkRole


def format_partition_name(topic: str, index: int) -> str:
    """`topic` is an `EventSpec.topic`."""
    return f"{topic}:{index}"


def parse_partition_name(name: str) -> tuple[str, int]:
    topic, _, index = name.partition(":")
    return topic, int(index)


@functools.cache
def is_priced_partition(name: str) -> bool:
    """Return whether the partition feeds a shard. Any other feeds the planner."""
    return EVENT_SPECS[parse_partition_name(name)[0]].watermark_role is WatermarkRole.PRICED


LEADER_PARTITION = format_partition_name(TRADE_SPEC.topic, 0)
"""Its owner is the leader, which plans the rounds and checkpoints the model."""
