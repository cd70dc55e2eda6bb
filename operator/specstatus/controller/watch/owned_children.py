"""The children of one kind, and for which parent we made or adopted each."""

from specstatus.controller.children.projection import Child
from specstatus.controller.watch.store import Change, Store
from specstatus.resources import Key, Metadata


class OwnedChildren:
    def __init__(self, store: Store[Child]) -> None:
        self.store = store
        self._by_parent: dict[str | Key, tuple[Key, ...]] = {}
        store.listeners.append(self._update)

    def applied_for(self, parent: Metadata) -> list[Child]:
        """The children that we made or adopted for this parent, less those being deleted."""
        keys = self._by_parent.get(parent.uid, ()) + self._by_parent.get(parent.key, ())
        return [child for key in sorted(keys) if (child := self.find(key, parent))]

    def find(self, key: Key, parent: Metadata) -> Child | None:
        """The child with this key, if `applied_for` gives it."""
        child = self.store.cache.get(key)
        is_ours = child and child.applied_for in (parent.uid, parent.key)
        return child if child and is_ours and not child.metadata.deletion_timestamp else None

    def _update(self, change: Change) -> None:
        before, after = (child and child.applied_for for child in (change.before, change.after))
        if before == after:
            return
        if before and (rest := {*self._by_parent.pop(before)} - {change.key}):
            self._by_parent[before] = tuple(rest)
        if after:
            self._by_parent[after] = (*self._by_parent.get(after, ()), change.key)
