"""The watches of a process. Each keeps a store in sync, and tells it if its kind is served."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.discovery import discover
from specstatus.controller.observe.health import Health
from specstatus.controller.settings import Timing
from specstatus.controller.tasks import run_together
from specstatus.controller.watch.kopf.source import KopfSource
from specstatus.controller.watch.projections import Labels, project_labels
from specstatus.controller.watch.store import Store
from specstatus.resources import Kind

_SHORTEST_PAUSE = 1.0


class Watch:
    def __init__(
        self, api: Api, store: Store[Any], namespaces: Sequence[str], health: Health, timing: Timing
    ) -> None:
        self.store = store
        self._api = api
        self._health = health
        self._timing = timing
        self._served = asyncio.Event()
        self._recheck_wanted = asyncio.Event()
        self._source = KopfSource(api, store, namespaces, health, timing, self.recheck_discovery)

    def recheck_discovery(self) -> None:
        """A change to a CRD ends its watches, so a kind that is served needs no polling."""
        self._recheck_wanted.set()

    async def run(self, reclaim_signals: Callable[[], None]) -> None:
        await run_together(self._follow_discovery(), self._keep_running(reclaim_signals))

    async def _follow_discovery(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            self._recheck_wanted.clear()
            await self._read_discovery()
            # Nothing tells us of a new CRD, so we poll. An optional one may never come.
            is_absent = self.store.is_absent
            pause = min(2 * pause, self._timing.recheck) if is_absent else _SHORTEST_PAUSE
            await asyncio.sleep(pause)
            if self.store.is_served:
                await self._recheck_wanted.wait()

    async def _read_discovery(self) -> None:
        store = self.store
        found = await discover(self._api, store.kind, needs_status=store.needs_status)
        is_absent = found.is_absent and store.is_optional
        self._health.report(self, None if is_absent else found.problem)
        if is_absent:
            self._source.withdraw_problems()
        store.set_discovered(is_served=not found.problem, is_absent=is_absent)
        if found.problem:
            self._served.clear()
        else:
            self._served.set()

    async def _keep_running(self, reclaim_signals: Callable[[], None]) -> None:
        while await self._served.wait():
            await self._source.run(reclaim_signals)
            self.recheck_discovery()
            await asyncio.sleep(_SHORTEST_PAUSE)


class Watches:
    def __init__(
        self, connect: Callable[[], Api], namespaces: Sequence[str], health: Health, timing: Timing
    ) -> None:
        self._connect = connect
        self._namespaces = namespaces
        self._health = health
        self._timing = timing
        self._watches: list[Watch] = []
        self._shared: dict[tuple[Kind, bool], Store[Labels]] = {}

    def add(self, store: Store[Any]) -> Watch:
        # An Api for each, since a 429 may be about one kind, whose storage is not ready.
        watch = Watch(self._connect(), store, self._namespaces, self._health, self._timing)
        self._watches.append(watch)
        return watch

    def labels_of(self, kind: Kind, *, is_optional: bool) -> Store[Labels]:
        """The labels of every object of a kind. All controllers that read the kind share them."""
        if (kind, is_optional) not in self._shared:
            store = Store(kind, "", project_labels, metadata_only=True, is_optional=is_optional)
            self._shared[kind, is_optional] = self.add(store).store
        return self._shared[kind, is_optional]

    def are_synced(self) -> bool:
        """Apart from optional kinds, which may come and go."""
        stores = (watch.store for watch in self._watches)
        return not any(store.unsynced() for store in stores if not store.is_optional)

    async def run(self, reclaim_signals: Callable[[], None]) -> None:
        await run_together(*(watch.run(reclaim_signals) for watch in self._watches))
