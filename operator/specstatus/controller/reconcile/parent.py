"""Patches the parent: its status, and our finalizer, which is all that goes to its main endpoint.

Each patch carries the resourceVersion from which it was made. So it can neither drop another
writer's condition or finalizer, nor land on a new object of the same name.
"""

from collections.abc import Callable

import msgspec

from specstatus.conditions import OWN_TYPES
from specstatus.controller.kube.api import MERGE
from specstatus.controller.kube.refusals import refusal
from specstatus.controller.outcome import Interrupted, Superseded
from specstatus.controller.reconcile.passes import Pass
from specstatus.errors import ApiError
from specstatus.resources import Json, Resource

_TRIES = 10


async def patch_parent(
    this_pass: Pass, make_patch: Callable[[Resource], Json | None], subresource: str = ""
) -> None:
    """Finished work must be recorded, so a new label or the like only means a new patch.

    Raises Superseded if the object has changed in a way that outdates the pass.
    """
    context, key = this_pass.context, this_pass.parent.metadata.key
    parents, path = context.parents, context.parents.kind.path(*key) + subresource
    # Strict, or a field that the schema lacks would be dropped without a word.
    query = {"fieldManager": context.definition.name, "fieldValidation": "Strict"}
    for _ in range(_TRIES):
        if (patch := make_patch(this_pass.parent)) is None:
            return
        try:
            answer = await context.api.call("PATCH", path, query, patch, MERGE)
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            await _catch_up(this_pass, error)
        else:
            this_pass.parent = written = parents.project(answer)
            parents.remember(answer, projected=written)
            this_pass.seen.note_written(parents.kind, key, int(written.metadata.resource_version))
            return
    raise Superseded(parents.kind.name)


async def _catch_up(this_pass: Pass, error: ApiError) -> None:
    context, known = this_pass.context, this_pass.parent
    live = await context.parents.refresh(context.api, known.metadata.key)
    if live and live.metadata.resource_version == known.metadata.resource_version:
        raise error  # A 404 then means that the subresource is missing, and a 409 is admission's.
    our_types = (*OWN_TYPES, *context.definition.conditions)
    if live is None or _basis(live, our_types) != _basis(known, our_types):
        raise Superseded(context.parents.kind.name) from error
    this_pass.parent = live
    this_pass.memory.gathered.clear()  # It may have been in another shard since.


def _basis(parent: Resource, our_types: tuple[str, ...]) -> object:
    """All that the work of a pass rests on: the object, its spec, and our part of its status."""
    ours = tuple(entry for entry in parent.status.conditions if entry.get("type") in our_types)
    status = msgspec.structs.replace(parent.status, conditions=ours)
    return parent.metadata.uid, parent.metadata.generation, status


async def set_finalizer(this_pass: Pass, *, present: bool) -> None:
    context = this_pass.context
    ours = context.definition.finalizer

    def make_patch(parent: Resource) -> Json | None:
        metadata = parent.metadata
        if (ours in metadata.finalizers) == present:
            return None
        others = [name for name in metadata.finalizers if name != ours]
        finalizers = [*others, ours] if present else others
        return {
            "metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}
        }

    try:
        await patch_parent(this_pass, make_patch)
        if not present:  # It may be gone now, and the answer does not say so.
            await context.parents.refresh(context.api, this_pass.parent.metadata.key)
    except ApiError as error:
        raise Interrupted(*refusal(error, context.timing, "FinalizerRejected")) from None
