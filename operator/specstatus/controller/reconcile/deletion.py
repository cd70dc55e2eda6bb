"""Deletes children. We delete only what we applied for this very parent."""

from collections.abc import Iterator
from contextlib import contextmanager

from specstatus.controller.kube.api import Superseded
from specstatus.controller.outcome import refusal
from specstatus.controller.reconcile.child_requests import delete_child
from specstatus.controller.reconcile.memory import ChildSlot
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.reconcile.serving import require_synced
from specstatus.controller.watch.owned import Owned
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Metadata


async def prune(this_pass: Pass) -> None:
    parent = this_pass.parent.metadata
    if not _may_delete_children(this_pass):
        return
    unnamed = [
        (owned, child.metadata)
        for owned in this_pass.services.owned.values()
        if _is_known(this_pass, owned)
        for child in owned.applied_for(parent.uid)
        if (owned, child.metadata.key) not in this_pass.children
    ]
    for owned, child in unnamed:
        if this_pass.obstacle:
            return
        with _refusal_as_obstacle(this_pass, (owned, child.key)):
            await this_pass.services.confirm(parent)
            # Another task may have made a call while we waited.
            if not this_pass.obstacle and (owned, child.key) not in this_pass.children:
                await _delete(this_pass, owned, child)


async def delete(this_pass: Pass, owned: Owned, name: str, namespace: str | None) -> None:
    parent, kind = this_pass.parent.metadata, owned.store.kind
    key = (namespace or parent.namespace) if kind.namespaced else "", name
    if kind.namespaced and not key[0]:
        raise UsageError(f"To delete {kind.name} {name}, give namespace=: its parent has none.")
    require_synced(this_pass, owned.store, parent.namespace or None)
    if (child := owned.find(key, parent.uid)) and _may_delete_children(this_pass):
        with _refusal_as_obstacle(this_pass, (owned, key)):
            await this_pass.services.confirm(parent)
            await _delete(this_pass, owned, child.metadata)


def _is_known(this_pass: Pass, owned: Owned) -> bool:
    """Not if the kind is absent, or was when this pass asked: the author then left it out."""
    return this_pass.served.get(owned.store.kind.qualified, True) and not owned.store.is_absent


@contextmanager
def _refusal_as_obstacle(this_pass: Pass, slot: ChildSlot) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        state, outcome = refusal(error, this_pass.services.timing, "ChildRejected")
        this_pass.children[slot] = this_pass.redactor.state(state)
        this_pass.note(outcome)


def _may_delete_children(this_pass: Pass) -> bool:
    """During a deletion only `finalize` may, and not if the person wants the children kept."""
    parent = this_pass.parent.metadata
    if this_pass.is_finalizing:
        return "orphan" not in parent.finalizers
    return not parent.deletion_timestamp


async def _delete(this_pass: Pass, owned: Owned, child: Metadata) -> None:
    services, kind = this_pass.services, owned.store.kind
    if this_pass.has_shown_another(kind, child.key, child.resource_version):
        for store in services.stores_of(kind):  # One of them is behind.
            await store.refresh(services.api, child.key)
        raise Superseded
    try:
        await delete_child(services, owned, child, this_pass.parent.metadata)
    except ApiError as error:
        if error.code == 409:  # It is a race, unless admission gave that code.
            live = await owned.store.refresh(services.api, child.key)
            if live is None or live.metadata != child:
                raise Superseded from error
        raise
    this_pass.note_written(kind, child.key, None)
    this_pass.deleted.add((owned, child.key))
    this_pass.memory.children.pop((owned, child.key), None)
