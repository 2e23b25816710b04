"""Connection diagnostics, through the internal module `aiokafka.conn`."""

import asyncio
from typing import Any

from aiokafka.conn import collect_hosts, create_conn


async def probe_servers(bootstrap_servers: list[str], **options: Any) -> list[BaseException | None]:
    """Connect once to each bootstrap server; return its error, or None if it accepts.

    `options` are those of an aiokafka client. The public clients report only that no server could
    be reached, and not why.
    """

    async def probe_server(host: str, port: int) -> None:
        (await create_conn(host, port, **options)).close()

    attempts = (probe_server(host, port) for host, port, _ in collect_hosts(bootstrap_servers))
    return await asyncio.gather(*attempts, return_exceptions=True)
