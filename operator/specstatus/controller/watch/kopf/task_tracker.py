"""Keeps track of every task that descends from one call, so that all of them can be stopped.

When one of kopf's watchers dies, kopf leaves the others running. kopf.operator() deals with that by
cancelling every task in the loop, ours too. We cancel only kopf's.
"""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_current: ContextVar["TaskTracker | None"] = ContextVar("tracker", default=None)
_PATIENCE = 0.3


class TaskTracker:
    def __init__(self) -> None:
        self._members: dict[asyncio.Task[Any], None] = {}  # Oldest first.

    @contextmanager
    def tracking(self) -> Iterator[None]:
        """Tasks made in here are tracked, and so are all the tasks that they make."""
        asyncio.get_running_loop().set_task_factory(self._make_task)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    async def stop(self, roots: Collection[asyncio.Task[Any]]) -> None:
        """Finishes even if it is cancelled itself, since what it left would block our exit."""
        stopping = asyncio.create_task(self._stop(roots))
        try:
            await asyncio.shield(stopping)
        finally:
            await stopping

    async def _stop(self, roots: Collection[asyncio.Task[Any]]) -> None:
        # Parents go first, to stop their children in good order. Some must be cancelled twice.
        await _cancel(roots)
        while self._members:
            for task in list(self._members):
                if not task.done():
                    await _cancel([task])
            await asyncio.sleep(0)

    @staticmethod
    def _make_task(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coro, loop=loop, **options)
        if tracker := _current.get():
            tracker._members[task] = None
            task.add_done_callback(tracker._leave)
        return task

    def _leave(self, task: asyncio.Task[Any]) -> None:
        del self._members[task]
        if not task.cancelled():
            task.exception()  # Or asyncio logs the fault again, with a traceback.


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_PATIENCE)
