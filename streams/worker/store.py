"""A namespace's keys in Redis, and writes to them that are atomic and fenced."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import redis

from probbot.errors import ProbbotError
from probbot.runtime.state import CheckpointError
from streams.worker.progress import Progress, parse_progress

Command = tuple[Any, ...]
"""A Redis command whose second element is the name of a key, without the namespace's prefix."""

_STATE_KEYS = ("meta", "owners", "progress", "sizes", "model", "plan", "results", "outbox")
_PUBLISHED_KEYS = ("posteriors", "scores", "record", "published")
_STATE_PATTERNS = ("shard:*", "migration:*")

# ARGV: the expected token, the new token, the partition count, the partitions, then each command
# after its length. The first write is the token, so Redis refuses all when it is out of memory.
_FENCED_SCRIPT = """
local partition_count = tonumber(ARGV[3])
for i = 4, 3 + partition_count do
  if redis.call('HGET', KEYS[1], ARGV[i]) ~= ARGV[1] then return false end
end
if ARGV[1] ~= ARGV[2] then
  for i = 4, 3 + partition_count do redis.call('HSET', KEYS[1], ARGV[i], ARGV[2]) end
end
local index, replies = 4 + partition_count, {}
while index <= #ARGV do
  local last = index + tonumber(ARGV[index])
  replies[#replies + 1] = redis.call(unpack(ARGV, index + 1, last))
  index = last + 1
end
return replies
"""


class FencedError(Exception):
    """Another worker has claimed one of this worker's partitions, or Redis lost its last write."""


class Store:
    """The Redis keys of one namespace."""

    def __init__(self, client: redis.Redis, namespace: str) -> None:
        self.client: Any = client
        self.partitions: list[str] = []
        """The names of the partitions that this instance has claimed."""
        self._namespace = namespace
        self._script = client.register_script(_FENCED_SCRIPT)
        self._owner_id, self._write_count = "", 0

    def get_key(self, name: str) -> str:
        return f"probbot:{self._namespace}:{name}"

    def scan_keys(self, pattern: str) -> list[bytes]:
        return list(self.client.scan_iter(self.get_key(pattern), count=1000))

    def read_progress(self) -> dict[str, Progress]:
        return parse_progress(self.client.hgetall(self.get_key("progress")))

    def claim_partitions(self, partitions: Iterable[str]) -> None:
        """Take over `partitions`. From now on every write of their previous owner is refused."""
        self.partitions, self._owner_id, self._write_count = sorted(partitions), uuid.uuid4().hex, 0
        self.client.hset(self.get_key("owners"), mapping=dict.fromkeys(self.partitions, self.token))

    @property
    def token(self) -> str:
        """The fencing token. It changes with every write, so that a lost write is detected."""
        return f"{self._owner_id}:{self._write_count}"

    def execute_fenced(self, writes: list[Command], reads: Iterable[Command] = ()) -> list[Any]:
        """Run all commands atomically and return the replies to `reads`, or raise `FencedError`."""
        arguments: list[Any] = [self.token]
        self._write_count += bool(writes)
        arguments += self.token, len(self.partitions), *self.partitions
        for verb, name, *rest in (*writes, *reads):
            arguments += len(rest) + 2, verb, self.get_key(name), *rest
        replies: list[Any] | None = self._script([self.get_key("owners")], arguments)
        if replies is None:
            raise FencedError
        return replies[len(writes) :]

    def delete_state(self) -> None:
        """Delete the workers' state, so that they build it again from Kafka."""
        scanned = [key for pattern in _STATE_PATTERNS for key in self.scan_keys(pattern)]
        self.client.unlink(*map(self.get_key, (*_STATE_KEYS, *_PUBLISHED_KEYS)), *scanned)

    def build_state_error(self, problem: str, alternative: str | None = None) -> ProbbotError:
        """Return the error for state that a worker cannot use, which advises a rebuild."""
        rebuild = f"stop all workers and run `probbot rebuild --namespace {self._namespace}`"
        advice = f"{alternative}, or {rebuild}" if alternative else rebuild
        return ProbbotError(f"the state in Redis {problem}: {advice}")

    @contextmanager
    def translate_checkpoint_errors(self, name: str) -> Iterator[None]:
        """Turn a `CheckpointError` from decoding the key `name` into a message for the user."""
        try:
            yield
        except CheckpointError as error:
            problem = f"cannot be loaded ({self.get_key(name)}: {error})"
            raise self.build_state_error(problem, "upgrade if a newer probbot wrote it") from None
