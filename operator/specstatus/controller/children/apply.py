"""Carries out the decision to write a child's content.

One apply is usually all that it takes. Where it takes several requests, a dry run first shows that
the last one will be accepted. So a refused manifest changes nothing, and no write is ever undone.
"""

import msgspec

from specstatus.controller.children import ownership
from specstatus.controller.children.decision import ChildMemory, Write
from specstatus.controller.children.dry_run import dry_run_patch
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.requests import ChildRequests
from specstatus.controller.kube.refusals import is_transient
from specstatus.errors import ApiError
from specstatus.resources import Json

# To find which of more fields than this excludes ours would take too many dry runs.
_MOST_SUSPECTS = 32


class FieldInUse(Exception):
    """The write would take another writer's value with it. The argument is that value's path."""


async def write_content(requests: ChildRequests, write: Write, memory: ChildMemory) -> None:
    manifest = requests.manifest
    first = write.first_step or manifest
    await _check_that_others_lose_nothing(requests, first)
    if write.first_step:
        await requests.dry_run(dry_run_patch(await requests.body(), manifest, {}))
    if write.claim_fields:
        live, preview = await requests.body(), await requests.preview(first)
        entries = ownership.without_co_owners(live, preview, manifest)
        await requests.merge({"metadata": {"managedFields": entries}})
    if write.remove_additions:
        await _take_over_what_came_with_the_drift(requests, memory)
    try:
        await requests.apply(first)
    except ApiError as refusal:
        if not await _take_over_what_excludes_ours(requests, refusal):
            raise
        await requests.apply(first)
    if write.first_step:
        await requests.apply(manifest)


async def _check_that_others_lose_nothing(requests: ChildRequests, manifest: Manifest) -> None:
    """With an item of a list or a map, the server removes all that others have set inside it."""
    child, traits = requests.child, manifest.traits
    if not child or not child.foreign_fields or traits.may_remove_from_spec or traits.shared_maps:
        return
    theirs = ownership.not_in(msgspec.json.decode(child.foreign_fields), manifest.content)
    theirs.pop("f:metadata", None)
    if theirs and (lost := ownership.lost_in(await requests.preview(manifest), theirs)):
        raise FieldInUse(ownership.first_value(lost).lstrip("."))


async def _take_over_what_came_with_the_drift(requests: ChildRequests, memory: ChildMemory) -> None:
    before = msgspec.json.decode(memory.foreign_fields or b"{}") if memory.match else None
    live = await requests.body()
    added = ownership.added_with_drift(live, requests.manifest, before)
    if added and await _is_accepted_without(requests, live, added):
        await _take_over(requests, live, added)


async def _take_over_what_excludes_ours(requests: ChildRequests, refusal: ApiError) -> bool:
    """Such as their httpGet beside our tcpSocket. False if no removal cures the refusal."""
    manifest = requests.manifest
    if refusal.code != 422 or not requests.child or not manifest.traits.may_remove_from_spec:
        return False
    live = await requests.body()
    needed = ownership.may_exclude_ours(live, manifest, refusal.fields)
    suspects = list(ownership.paths(needed))
    if not 0 < len(suspects) <= _MOST_SUSPECTS:
        return False
    if not await _is_accepted_without(requests, live, needed):
        return False
    for suspect in suspects:  # Spare each one that the server accepts beside ours.
        fewer = ownership.without(needed, suspect)
        if fewer and fewer != needed and await _is_accepted_without(requests, live, fewer):
            needed = fewer
    await _take_over(requests, live, needed)
    return True


async def _is_accepted_without(requests: ChildRequests, live: Json, taken: Json) -> bool:
    try:
        await requests.dry_run(dry_run_patch(live, requests.manifest, taken))
    except ApiError as error:
        if error.code == 409 or is_transient(error):
            raise
        return False
    return True


async def _take_over(requests: ChildRequests, live: Json, taken: Json) -> None:
    """The next apply then removes these fields, in the same request that sets ours."""
    entries = ownership.with_ours(live, requests.manifest.manager, taken)
    await requests.merge({"metadata": {"managedFields": entries}})
