"""What outlasts a pass: the parts of its controller, and what we remember of its parent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from specstatus.backoff import NO_ATTEMPTS, Backoff
from specstatus.controller.children.decision import ChildMemory
from specstatus.controller.children.pod_evidence import EvidenceMemory
from specstatus.controller.definition import Definition
from specstatus.controller.kube.api import Api
from specstatus.controller.kube.events import Events
from specstatus.controller.outcome import Superseded
from specstatus.controller.settings import Timing
from specstatus.controller.watch.owned_children import OwnedChildren
from specstatus.controller.watch.referenced_objects import Query, ReferencedObjects
from specstatus.controller.watch.store import Store
from specstatus.resources import Key, Kind, Metadata, Object, Resource

ChildSlot = tuple[OwnedChildren, Key]
ReadSlot = tuple[ReferencedObjects, Key | Query]


@dataclass(frozen=True)
class Context:
    definition: Definition
    api: Api
    events: Events
    parents: Store[Resource]
    owned: Mapping[type[Object], OwnedChildren]
    referenced: Mapping[type[Object], ReferencedObjects]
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
        return [
            self.parents,
            *(owned.store for owned in self.owned.values()),
            *(referenced.store for referenced in self.referenced.values()),
        ]

    def stores_of(self, kind: Kind) -> list[Store[Any]]:
        """A kind that is both owned and read has two, and each must learn of our writes."""
        stores = (store for store in self.stores if store is not self.parents)
        return [store for store in stores if store.kind.qualified == kind.qualified]

    def _essence(self, parent: Metadata) -> object:
        shard = {label: parent.labels.get(label) for label in self.mirrored_labels}
        return parent.uid, parent.generation, parent.deletion_timestamp, shard


@dataclass(slots=True)
class StatusMemory:
    reported: int | None = None  # A hash of what was last said.
    stored: int | None = None  # And of what the server made of it, which defaults can change.
    unrecovered: str | None = None  # The reason of a failure that no Ready has followed yet.
    repairs: Backoff = NO_ATTEMPTS
    failing: tuple[float, str] | None = None  # Since when, and why, no status can be written.


@dataclass(slots=True)
class Memory:
    """Of one parent. Losing it costs at most a write or an Event."""

    uid: str
    status: StatusMemory = field(default_factory=StatusMemory)
    children: dict[ChildSlot, tuple[ChildMemory, EvidenceMemory]] = field(default_factory=dict)
    reads: frozenset[ReadSlot] = frozenset()
    parent_version: str = ""  # As our last pass left it.
    # The kinds with no child in another shard.
    gathered: set[OwnedChildren] = field(default_factory=set)
    depends_on_optional: bool = False  # A pass has asked whether an optional kind is served.
    must_read_live: bool = False  # The last pass would have deleted on the word of a cache.
    prunes_too_early: bool = False  # A pass has made a child again that it had just pruned.
    superseded: Backoff = NO_ATTEMPTS  # The passes in a row that were, at this generation:
    superseded_generation: int = 0

    def of_child(self, slot: ChildSlot) -> tuple[ChildMemory, EvidenceMemory]:
        if slot not in self.children:
            self.children[slot] = ChildMemory(), EvidenceMemory()
        return self.children[slot]
