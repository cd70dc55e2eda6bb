"""All the watches of one process."""

from collections.abc import Callable, Sequence
from typing import Any

from specstatus.controller.children.projections import Labels, project_labels
from specstatus.controller.kube.api import Api
from specstatus.controller.observe.health import Health
from specstatus.controller.settings import Timing
from specstatus.controller.tasks import run_together
from specstatus.controller.watch.store import Store
from specstatus.controller.watch.watch import Watch
from specstatus.resources import Kind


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
