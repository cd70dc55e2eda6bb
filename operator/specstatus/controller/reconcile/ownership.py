"""Edits managedFields, so that the next apply removes fields that others have set.

A field stays for as long as anybody owns it. One that only we own, and that our manifest lacks, is
removed by the server.
"""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

from specstatus.controller.reconcile.decision import is_rolled_back, lost_fields
from specstatus.controller.reconcile.manifest import Manifest
from specstatus.controller.watch import fields
from specstatus.controller.watch.fields import applied_by, is_ours, set_by_others, unite
from specstatus.resources import Json

_PATH_STEP = re.compile(r"([^.\[\]]+)|\[([^\]]*)\]")


def without_co_owners(live: Json, preview: Json, manager: str) -> list[Json]:
    """managedFields in which nobody else owns what the manager has applied, or is about to.

    Whoever restores a backup owns all its fields. `preview` is a dry run of the coming apply. What
    that drops must stay ours until it is done, or it would have nobody to remove it.
    """
    ours = unite(applied_by(live, manager), applied_by(preview, manager))
    entries = []
    for entry in preview["metadata"].get("managedFields", ()):
        owned = entry.get("fieldsV1", {})
        if is_ours(entry, manager):
            owned = ours
        elif _overlap(owned, ours):
            owned = _without_neighbours(owned, ours)
        if owned:
            entries.append(entry | {"fieldsV1": owned})
    return entries


def with_ours(live: Json, manager: str, taken: Json) -> list[Json]:
    """managedFields in which these fields are the manager's alone."""
    entries = []
    for entry in live["metadata"]["managedFields"]:
        change = unite if is_ours(entry, manager) else _subtract
        if owned := change(entry.get("fieldsV1", {}), taken):
            entries.append(entry | {"fieldsV1": owned})
    return entries


def added_with_drift(
    live: Json, manager: str, manifest: Manifest, before: Json | None, *, lost_hash: bool
) -> Json:
    """What came with a change to our fields, such as the old command after `rollout undo`.

    `before` is what others owned when the child last matched, if we know. That stays, and so does
    all that is in another part of the object than the change. An undo to a revision from
    a release that wrote no hash shows only by the loss of ours.
    """
    ours, others = applied_by(live, manager), set_by_others(live, manager)

    def lost(theirs: Json) -> list[tuple[fields.Path, bool]]:
        shape = fields.outline(live, ours, theirs, fields.no_digest)
        return lost_fields(manifest, shape, hashed=True)

    authors = [theirs for theirs in others if any(is_taken for _, is_taken in lost(theirs))]
    if not authors and before is not None:  # The server does not record who removed a field.
        authors = others
    theirs: Json = reduce(unite, authors, {})
    added = _not_in(_subtract(theirs, before or {}), manifest.with_hash())
    added.pop("f:metadata", None)
    losses = lost(theirs)
    if lost_hash or is_rolled_back(manifest, losses):
        return added
    parts = [[f"f:{name}" for name in path[:2]] for path, _ in losses]
    return reduce(unite, (_within(added, steps) for steps in parts), {})


def excluding_ours(live: Json, manager: str, manifest: Manifest, refused: Sequence[str]) -> Json:
    """What is not in the manifest, at or beside the fields that validation has objected to."""
    ours = applied_by(live, manager)
    theirs: Json = reduce(unite, set_by_others(live, manager), {})
    foreign = _not_in(theirs, manifest.content)
    found: Json = {}
    for path in refused:
        steps, is_present = _steps(path, live, unite(ours, theirs))
        # It may be a default that nobody owns, such as rollingUpdate under the strategy Recreate.
        itself = _not_in(_nested(steps, {}), manifest.content) if is_present else {}
        suspects = unite(_within(foreign, steps), itself) or _within(foreign, steps[:-1])
        found = unite(found, suspects)
    found.pop("f:metadata", None)
    return _subtract(found, ours) if ours else {}


def _steps(path: str, value: Any, owned: Json) -> tuple[list[str], bool]:
    """From spec.ports[0].name to FieldsV1, and whether the live object has a value there."""
    steps: list[str] = []
    for name, index in _PATH_STEP.findall(path):
        if isinstance(value, dict):
            step, value = f"f:{name or index}", value.get(name or index)
        elif isinstance(value, list) and index.isdecimal() and int(index) < len(value):
            value = value[int(index)]
            items = (step for step in owned if step[0] in "kv")
            step = next((s for s in items if fields.has_key(value, fields.item_key(s))), "")
        else:
            step = ""
        if not step:
            return [], False
        steps.append(step)
        owned = owned.get(step, {})
    return steps, value is not None


def _nested(steps: Sequence[str], below: Json) -> Json:
    return reduce(lambda inner, step: {step: inner}, reversed(steps), below)


def _within(owned: Json, steps: Sequence[str]) -> Json:
    for step in steps:
        if step not in owned:
            return {}
        owned = owned[step]
    return _nested(steps, owned) if steps else {}


def _not_in(owned: Json, manifest: Any) -> Json:
    rest = {}
    for step, below in owned.items():
        if step == ".":
            continue
        if isinstance(manifest, dict):
            values = [manifest[step[2:]]] if step[2:] in manifest else []
        elif isinstance(manifest, list | tuple):
            values = [item for item in manifest if fields.has_key(item, fields.item_key(step))]
        else:
            values = []
        if not values:
            rest[step] = below
        elif deeper := _not_in(below, values[0]):
            rest[step] = deeper
    return rest


def _subtract(owned: Json, gone: Json) -> Json:
    rest = {}
    for step, below in owned.items():
        if step not in gone:
            rest[step] = below
        elif deeper := _subtract(below, gone[step]):
            rest[step] = deeper
    return rest


def _overlap(theirs: Json, ours: Json) -> bool:
    return any(
        not ours[step] or _overlap(below, ours[step])
        for step, below in theirs.items()
        if step in ours and step != "."
    )


def _without_neighbours(theirs: Json, ours: Json) -> Json:
    """Also drops their plain fields beside ours: those are the server's defaults, and a probe's
    timeout that still had an owner would keep an empty, invalid probe. The values stay.
    """
    rest = {
        step: _without_neighbours(below, ours[step]) if step in ours else below
        for step, below in theirs.items()
    }
    return {step: below for step, below in rest.items() if below}
