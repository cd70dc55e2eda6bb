"""What every pass of one controller works with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from specstatus.controller.definition import Definition
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.events import Events
from specstatus.controller.outcome import Superseded
from specstatus.controller.settings import Timing
from specstatus.controller.watch.owned import Owned
from specstatus.controller.watch.referenced import Referenced
from specstatus.controller.watch.store import Store
from specstatus.resources import Key, Kind, Metadata, Object, Resource


@dataclass(frozen=True)
class Context:
    definition: Definition
    api: Api
    events: Events
    parents: Store[Resource]
    owned: Mapping[type[Object], Owned]
    referenced: Mapping[type[Object], Referenced]
    namespaces: frozenset[str]  # Empty for all.
    mirrored_labels: frozenset[str]  # The keys of --selector. A shard finds its children by them.
    timing: Timing

    async def confirm(self, parent: Metadata) -> None:
        """Before a write that is hard to undo, check that the parent is still as we read it.

        Its deletion comes on another watch than the effects on its children, and may come later.
        """
        live = await self.parents.refresh(self.api, parent.key)
        if live is None or self._essence(live.metadata) != self._essence(parent):
            raise Superseded(self.parents.kind.name)

    async def refresh(self, kind: Kind, key: Key) -> None:
        """Read an object live into each cache of its kind, of which one may be behind."""
        for store in self.stores_of(kind):
            await store.refresh(self.api, key)

    @property
    def stores(self) -> list[Store[Any]]:
        return [self.parents, *self._owned_and_read_stores()]

    def stores_of(self, kind: Kind) -> list[Store[Any]]:
        """A kind that is both owned and read has two, and each must learn of our writes."""
        stores = self._owned_and_read_stores()
        return [store for store in stores if store.kind.qualified == kind.qualified]

    def _owned_and_read_stores(self) -> list[Store[Any]]:
        return [
            *(owned.store for owned in self.owned.values()),
            *(referenced.store for referenced in self.referenced.values()),
        ]

    def _essence(self, parent: Metadata) -> object:
        shard = {label: parent.labels.get(label) for label in self.mirrored_labels}
        return parent.uid, parent.generation, parent.deletion_timestamp, shard
