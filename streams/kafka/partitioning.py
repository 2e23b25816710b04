"""Assignment of events to partitions, as by the default partitioner of the Java client."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from kafka.partitioner import murmur2

from probbot.events.casts import nullify_blanks
from probbot.events.dictionary import compact_dictionary
from probbot.events.kinds import EventSpec


def compute_keys(spec: EventSpec, events: pa.Table) -> pa.Array:
    """Return each row's Kafka key, dictionary-encoded: its first non-empty `spec.key_fields`."""
    preferred, *fallbacks = (
        events[name] for name in spec.key_fields if name in events.column_names
    )
    keys = compact_dictionary(preferred.combine_chunks().dictionary_encode())
    if fallbacks and (keys.null_count or pc.equal(keys.dictionary, "").true_count):
        *optional, required = (
            column.combine_chunks().cast(pa.string()) for column in (preferred, *fallbacks)
        )
        return pc.coalesce(*map(nullify_blanks, optional), required).dictionary_encode()
    return keys


def split_by_partition(
    spec: EventSpec, events: pa.Table, partition_count: int
) -> Iterator[tuple[int, pa.Table]]:
    """Yield each partition that receives any of `events`, with its rows in their original order."""
    keys = compute_keys(spec, events)
    key_partitions = np.array(
        [_hash_key(key) % partition_count for key in keys.dictionary.to_pylist()], np.int32
    )
    row_partitions = key_partitions[keys.indices.to_numpy()]
    for partition in np.unique(key_partitions).tolist():
        yield partition, events.take(np.flatnonzero(row_partitions == partition))


@lru_cache(maxsize=65_536)
def _hash_key(key: str) -> int:
    return int(murmur2(key.encode())) & 0x7FFFFFFF
