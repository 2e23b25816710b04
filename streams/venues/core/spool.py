"""Reversing newest-first pages through a temporary file, so that they need not fit in memory."""

import tempfile
from collections.abc import AsyncIterable, AsyncIterator

import orjson

from streams.venues.core.records import RawTrade


async def reverse_pages(pages: AsyncIterable[list[RawTrade]]) -> AsyncIterator[list[RawTrade]]:
    """Consume `pages`, then yield their trades in reverse order, in non-empty pages.

    A trade that two consecutive pages share is yielded once.
    """
    with tempfile.TemporaryFile() as spool:
        page_offsets = []
        previous_ids: set[str] = set()
        async for page in pages:
            new_rows = {raw.id: tuple(raw) for raw in reversed(page) if raw.id not in previous_ids}
            if new_rows:
                previous_ids = {raw.id for raw in page}
                page_offsets.append(spool.tell())
                spool.write(orjson.dumps(list(new_rows.values())) + b"\n")
        for offset in reversed(page_offsets):
            spool.seek(offset)
            yield [RawTrade(*row) for row in orjson.loads(spool.readline())]
