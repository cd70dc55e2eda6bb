"""Looks after the children that a pass does not name, and that stay."""

import time

from specstatus.controller.children.projection import Child
from specstatus.controller.children.requests import set_field
from specstatus.controller.kube.refusals import refusal
from specstatus.controller.observe.logs import warn_once
from specstatus.controller.outcome import Outcome
from specstatus.controller.reconcile.deletion import require_live_reads, unnamed_children
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.owned import Owned
from specstatus.errors import ApiError


async def tend_unnamed_children(this_pass: Pass) -> None:
    """After `reconcile`: let their references follow the parent's version, and start their TTL."""
    parent, version = this_pass.parent.metadata, this_pass.context.parents.kind.api_version
    if parent.deletion_timestamp:
        return
    is_ready = this_pass.reported is not None and this_pass.reported.type == "Ready"
    for owned, child in unnamed_children(this_pass):
        kind, owners = owned.store.kind, child.metadata.owner_references
        stale = [
            n for n, o in enumerate(owners) if o.uid == parent.uid and o.api_version != version
        ]
        may_expire = child.held_ttl is not None and not child.has_ttl and not child.kept_for
        if stale:
            path = f"/metadata/ownerReferences/{stale[0]}/apiVersion"
            await _set_field(this_pass, owned, child, path, version)
        elif is_ready and may_expire:
            require_live_reads(this_pass)
            path = f"/spec/{traits_of(kind).ttl_field}"
            await _set_field(this_pass, owned, child, path, child.held_ttl)


async def _set_field(this_pass: Pass, owned: Owned, child: Child, path: str, value: object) -> None:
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
