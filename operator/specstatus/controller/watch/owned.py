"""The children of one kind, and which of them each parent controls."""

from specstatus.controller.children.projections import Child
from specstatus.controller.watch.store import Change, Store
from specstatus.resources import Key


class Owned:
    def __init__(self, store: Store[Child]) -> None:
        self.store = store
        self._by_controller: dict[str, tuple[Key, ...]] = {}
        store.listeners.append(self._update)

    def applied_for(self, uid: str) -> list[Child]:
        """The children that we made or adopted for this parent, less those being deleted."""
        keys = sorted(self._by_controller.get(uid, ()))
        return [child for key in keys if (child := self.find(key, uid))]

    def find(self, key: Key, uid: str) -> Child | None:
        """The child with this key, if `applied_for` gives it."""
        child = self.store.cache.get(key)
        is_ours = child and child.is_applied and _controller(child) == uid
        return child if child and is_ours and not child.metadata.deletion_timestamp else None

    def _update(self, change: Change) -> None:
        before, after = _controller(change.before), _controller(change.after)
        if before == after:
            return
        if before and (rest := {*self._by_controller.pop(before)} - {change.key}):
            self._by_controller[before] = tuple(rest)
        if after:
            self._by_controller[after] = (*self._by_controller.get(after, ()), change.key)


def _controller(child: Child | None) -> str | None:
    owners = child.metadata.owner_references if child else ()
    return next((owner.uid for owner in owners if owner.controller), None)
