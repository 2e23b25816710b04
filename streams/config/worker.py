"""The section `[worker]`. None of these settings changes the signals."""

from pydantic import Field

from probbot.settings.durations import Duration
from probbot.settings.section import Section


class WorkerSettings(Section):
    """How a worker runs."""

    idle_after: Duration = Field(3, ge=1)
    """How long a caught-up partition without heartbeats is waited for."""
    producer_timeout: Duration = 30
    """How long a producer may send no heartbeat before it counts as dead."""
    session_timeout: Duration = Field(6, ge=1)
    """How long Kafka waits for a silent worker before it reassigns its partitions."""
    save_every: Duration = 1
    """The longest interval between checkpoints. One is also written before any signal is sent."""
    host: str = "127.0.0.1"
    """The address that metrics and health checks listen on."""
    port: int = Field(0, ge=0, le=65535)
    """Their port. With 0, a free one is taken; `probbot status` shows it."""
