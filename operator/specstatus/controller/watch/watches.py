"""Keeps the watches running, and knows in which namespaces the caches are synced."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.discovery import find_problem
from specstatus.controller.observe.health import Health
from specstatus.controller.settings import Timing
from specstatus.controller.tasks import run_together
from specstatus.controller.watch.cache import Scope
from specstatus.controller.watch.kopf.source import KopfSource
from specstatus.controller.watch.store import Store


class Watches:
    def __init__(
        self,
        api: Api,
        stores: Sequence[Store[Any]],
        namespaces: Sequence[str],
        health: Health,
        timing: Timing,
        wake: Callable[[], None],
    ) -> None:
        """The first store is the parents'. `wake` is called when more may be synced."""
        self._api = api
        self._kinds = [store.kind for store in stores]
        self._health = health
        self._wake = wake
        self._served = asyncio.Event()
        self._in_doubt = asyncio.Event()
        self._sources = [
            KopfSource(
                api, group, namespaces, health, timing, on_synced=wake, on_interrupted=self.doubt
            )
            for group in _without_repeated_kinds(stores)
        ]

    def unsynced(self) -> set[Scope]:
        """The namespaces of which we may know only the past. None stands for all of them."""
        if not self._served.is_set():
            return {None}
        return {scope for source in self._sources for scope in source.unsynced()}

    def doubt(self) -> None:
        """Read discovery again. A change to a CRD ends its watches, so there is no need to poll."""
        self._in_doubt.set()

    async def run(self, reclaim_signals: Callable[[], None]) -> None:
        running = (self._keep_running(source, reclaim_signals) for source in self._sources)
        await run_together(self._follow_discovery(), *running)

    async def _follow_discovery(self) -> None:
        while True:
            self._in_doubt.clear()
            problem = await find_problem(self._api, self._kinds[0], self._kinds[1:])
            self._health.report("discovery", problem)
            if problem:
                self._served.clear()
                self.doubt()
            else:
                self._served.set()
                self._wake()
            await asyncio.sleep(1)
            await self._in_doubt.wait()

    async def _keep_running(self, source: KopfSource, reclaim_signals: Callable[[], None]) -> None:
        while await self._served.wait():
            await source.run(reclaim_signals)
            self.doubt()
            await asyncio.sleep(1)


def _without_repeated_kinds(stores: Sequence[Store[Any]]) -> list[list[Store[Any]]]:
    """A kind that is both owned and read has two watches, and so needs a second kopf."""
    groups: list[dict[str, Store[Any]]] = []
    for store in stores:
        name = store.kind.qualified
        if all(name in group for group in groups):
            groups.append({})
        next(group for group in groups if name not in group)[name] = store
    return [list(group.values()) for group in groups]
