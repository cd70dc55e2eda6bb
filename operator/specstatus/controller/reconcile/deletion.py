"""Deletes children, or lets Kubernetes do so. Only those that we applied for this very parent."""

import time

from specstatus.controller.children.manifest import title_of
from specstatus.controller.children.projection import Child
from specstatus.controller.children.requests import delete_child, set_field
from specstatus.controller.kube.refusals import refusal
from specstatus.controller.observe.logs import log, warn_once
from specstatus.controller.outcome import Outcome, Superseded
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.reconcile.reads import require_synced
from specstatus.controller.reconcile.seen_versions import ABSENT
from specstatus.controller.reconcile.shards import gather_from_other_shards
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.owned_children import OwnedChildren
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Kind, Metadata


async def prune(this_pass: Pass) -> None:
    if this_pass.memory.prunes_too_early:  # Each pass would delete the child, and so cause another.
        raise UsageError("prune has deleted a child that the pass then made again. Call it last.")
    if not _may_delete_children(this_pass):
        return
    for owned in this_pass.context.owned.values():
        await gather_from_other_shards(this_pass, owned)
    for owned, child in _unnamed_children(this_pass):
        if this_pass.obstacle:
            return
        if child.kept_for:
            continue
        if traits_of(owned.store.kind).is_never_pruned:
            _say_that_it_stays(this_pass, owned, child.metadata)
        else:
            await _delete(this_pass, owned, child, is_pruning=True)


async def delete(this_pass: Pass, owned: OwnedChildren, name: str, namespace: str | None) -> None:
    parent, kind = this_pass.parent.metadata, owned.store.kind
    key = (namespace or parent.namespace) if kind.namespaced else "", name
    if kind.namespaced and not key[0]:
        raise UsageError(f"To delete {kind.name} {name}, give namespace=: its parent has none.")
    require_synced(this_pass, owned.store, parent.namespace or None)
    await gather_from_other_shards(this_pass, owned)
    if (child := owned.find(key, parent)) and _may_delete_children(this_pass):
        await _delete(this_pass, owned, child, is_pruning=False)


async def delete_and_refresh(this_pass: Pass, kind: Kind, child: Metadata) -> None:
    if await delete_child(this_pass.context.api, kind, child):
        title = title_of(kind, child.key, this_pass.parent.metadata)
        log.info("Deleted %s.", title, extra=this_pass.subject)
    # The answer has no resourceVersion, by which the cache could date the deletion.
    await this_pass.context.refresh(kind, child.key)


def _unnamed_children(this_pass: Pass) -> list[tuple[OwnedChildren, Child]]:
    """Not of a kind that is absent, or was when this pass asked: the author then left it out."""
    return [
        (owned, child)
        for owned in this_pass.context.owned.values()
        if this_pass.served.get(owned.store.kind.qualified, True) and not owned.store.is_absent
        for child in owned.applied_for(this_pass.parent.metadata)
        if (owned, child.metadata.key) not in this_pass.named
    ]


def _may_delete_children(this_pass: Pass) -> bool:
    """During a deletion only `finalize` may, and not if the person wants the children kept."""
    parent = this_pass.parent.metadata
    if this_pass.is_finalizing:
        return "orphan" not in parent.finalizers
    return not parent.deletion_timestamp


def _require_live_reads(this_pass: Pass) -> None:
    """A deletion cannot be undone, and a cache may be behind without our knowing."""
    if this_pass.seen.has_cached_reads:
        this_pass.memory.must_read_live = True
        raise Superseded


def _say_that_it_stays(this_pass: Pass, owned: OwnedChildren, child: Metadata) -> None:
    memory, _ = this_pass.memory.of_child((owned, child.key))
    if not memory.is_spared:
        memory.is_spared = True
        title = title_of(owned.store.kind, child.key, this_pass.parent.metadata)
        message = (
            f"{title} is no longer asked for. It stays, since it may hold data."
            " To remove it, call writer.delete, or use kubectl delete."
        )
        this_pass.post_event("NotPruned", message)


async def _delete(this_pass: Pass, owned: OwnedChildren, child: Child, *, is_pruning: bool) -> None:
    context, kind, key = this_pass.context, owned.store.kind, child.metadata.key
    slot, title = (owned, key), title_of(kind, key, this_pass.parent.metadata)
    _require_live_reads(this_pass)
    try:
        await context.confirm(this_pass.parent.metadata)
        # Another task may have made a call while we waited.
        if is_pruning and (this_pass.obstacle or slot in this_pass.named):
            return
        if not this_pass.seen.holds(kind, key, child.version):
            await context.refresh(kind, key)
            raise Superseded(title)
        this_pass.memory.children.pop(slot, None)  # To make it again is then no repair.
        try:
            await delete_and_refresh(this_pass, kind, child.metadata)
        except ApiError as error:
            if error.code == 409:  # It is a race, unless admission gave that code.
                live = await owned.store.refresh(context.api, key)
                if live is None or live.version != child.version:
                    raise Superseded(title) from error
            raise
    except ApiError as error:
        state, outcome = refusal(error, context.timing, "ChildRejected")
        this_pass.obstacles[slot] = this_pass.redactor.state(state)
        this_pass.note(outcome)
    else:
        this_pass.seen.note_written(kind, key, ABSENT)
        this_pass.named.discard(slot)
        if is_pruning:
            this_pass.pruned.add(slot)


async def tend_unnamed_children(this_pass: Pass) -> None:
    """After `reconcile`: let their references follow the parent's version, and start their TTL."""
    parent, version = this_pass.parent.metadata, this_pass.context.parents.kind.api_version
    if parent.deletion_timestamp:
        return
    is_ready = this_pass.reported is not None and this_pass.reported.type == "Ready"
    named = (owned.store.cache.get(key) for owned, key in this_pass.named)
    holds_back_ttl = any(child and child.held_ttl is not None for child in named)
    if is_ready and holds_back_ttl and this_pass.seen.own_writes:
        # With the status that this pass wrote, the next one may no longer name the Job.
        this_pass.note(Outcome(again_after=this_pass.context.timing.recheck))
    for owned, child in _unnamed_children(this_pass):
        kind, owners = owned.store.kind, child.metadata.owner_references
        stale = [
            n for n, o in enumerate(owners) if o.uid == parent.uid and o.api_version != version
        ]
        may_expire = child.held_ttl is not None and not child.has_ttl and not child.kept_for
        if stale:
            path = f"/metadata/ownerReferences/{stale[0]}/apiVersion"
            await _set_field(this_pass, owned, child, path, version)
        elif is_ready and may_expire:
            _require_live_reads(this_pass)
            path = f"/spec/{traits_of(kind).ttl_field}"
            await _set_field(this_pass, owned, child, path, child.held_ttl)


async def _set_field(
    this_pass: Pass, owned: OwnedChildren, child: Child, path: str, value: object
) -> None:
    """The parent's status does not speak of this child, so a refusal is only logged."""
    context, kind, now = this_pass.context, owned.store.kind, time.monotonic()
    memory, _ = this_pass.memory.of_child((owned, child.metadata.key))
    if pause := memory.repairs.pause(now, context.timing.contested):
        this_pass.note(Outcome(again_after=pause))
        return
    memory.repairs = memory.repairs.counted(now, context.timing.contested)
    try:
        await context.confirm(this_pass.parent.metadata)
        manager = context.definition.name
        answer = await set_field(context.api, manager, kind, child.metadata, path, value)
    except ApiError as error:
        state, outcome = refusal(error, context.timing, "ChildRejected")
        if state.type == "Stalled" and error.code != 404:
            warn_once(f"Cannot set {path} of a {kind.name}: {error.message}")
        this_pass.note(outcome)
    else:
        owned.store.remember(answer)
