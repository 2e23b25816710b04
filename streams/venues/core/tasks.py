"""Running coroutines concurrently."""

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


async def run_concurrently(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Return the results of `coroutines`, in order.

    The first exception cancels the other tasks. Unlike in `asyncio.TaskGroup`, it is raised
    unwrapped.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        if tasks:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for error in [task.exception() for task in done]:
                if error:
                    raise error
        return [task.result() for task in tasks]
    finally:
        # Cancel repeatedly: Python 3.11's `wait_for`, which clients use, can lose a cancellation.
        while running := [task for task in tasks if task.cancel()]:
            with suppress(asyncio.CancelledError):
                await asyncio.wait(running, timeout=1)
