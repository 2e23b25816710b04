"""Redis as a local process."""

from streams.local.ports import LOOPBACK
from streams.local.programs import REDIS
from streams.local.server import Server


class LocalRedis(Server):
    """A Redis server with an append-only file and no key eviction."""

    name = "Redis"
    ready_line = b"Ready to accept connections"

    @property
    def url(self) -> str:
        """The value for `redis.url`."""
        return f"redis://{LOOPBACK}:{self.port}/0"

    def prepare_command(self) -> list[str]:
        settings = {
            "bind": LOOPBACK,
            "port": str(self.port),
            "dir": str(self.directory),
            "appendonly": "yes",
            "appendfsync": "everysec",
            "save": "",
            "rdbcompression": "no",  # Checkpoints are already compressed.
            "maxmemory-policy": "noeviction",
        } | self.settings
        options = [part for name, value in settings.items() for part in (f"--{name}", value)]
        return [str(REDIS.ensure_installed()), *options]
