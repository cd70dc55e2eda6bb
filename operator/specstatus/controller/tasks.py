"""Tasks that live and die together, so that the process never idles on with one missing."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def run_together(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run until the first job ends, stop the others, and raise whatever ended it.

    A TaskGroup would carry on after one of its tasks was cancelled, or returned.
    """
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in ended:
        if task.cancelled():
            raise RuntimeError(f"Something cancelled {task.get_coro()}")
        task.result()
