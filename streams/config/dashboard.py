"""The `[dashboard]` settings."""

from typing import Self

from pydantic import Field

from probbot.settings.section import Section


class DashboardSettings(Section):
    """The dashboard's listening address and signal history."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. There is no authentication: use a proxy unless it is loopback."""
    port: int = Field(8050, ge=0, le=65535)
    """The port to listen on; 0 picks a free one."""
    allowed_hosts: tuple[str, ...] = ()
    """Additional host names to accept in the Host header, such as a proxy's."""
    history: int = Field(20_000, ge=1, le=1_000_000)
    """The number of the newest records of the signal topic that are kept in memory."""

    def override_address(self, *, host: str | None = None, port: int | None = None) -> Self:
        """Return a copy with `host` and `port` replaced, where they are given."""
        address = {"host": host or self.host, "port": self.port if port is None else port}
        return self.model_copy(update=address)
