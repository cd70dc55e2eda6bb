"""Reasons about managedFields: which fields are whose, and how to make some of them ours.

A field stays for as long as anybody owns it. One that only we own, and that our manifest lacks, is
removed by the server. All functions here are pure, and work on the server's FieldsV1 trees.
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.children.managed_fields import applied_by, is_ours, set_by_others, unite
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.matching import Loss, is_rolled_back, lost_fields
from specstatus.resources import Json

_PATH_STEP = re.compile(r"([^.\[\]]+)|\[([^\]]*)\]")


def without_co_owners(live: Json, preview: Json, manager: str, manifest: Manifest) -> list[Json]:
    """managedFields in which nobody else owns what the manifest names.

    Whoever restores a backup owns all its fields. `preview` is a dry run of the coming apply.
    We gain only our labels here. If we gained more and were then killed, the child would look as
    if it had been applied.
    """
    before, named = applied_by(live, manager), applied_by(preview, manager)
    entries = []
    for entry in preview["metadata"].get("managedFields", ()):
        theirs = entry.get("fieldsV1", {})
        if is_ours(entry, manager):
            owned = unite(before, _within(named, ["f:metadata", "f:labels"]))
        else:
            owned = _without_shared(theirs, named)
        if manifest.traits.may_remove_from_spec and not is_ours(entry, manager):
            ours = _in_spec(unite(before, named))
            if _overlap(theirs, ours):
                owned.pop("f:spec", None)
                owned |= _without_neighbours(_in_spec(theirs), ours)
        if owned:
            entries.append(entry | {"fieldsV1": owned})
    return entries


def with_ours(live: Json, manager: str, taken: Json) -> list[Json]:
    """managedFields in which these fields are the manager's alone."""
    entries = []
    for entry in live["metadata"]["managedFields"]:
        change = unite if is_ours(entry, manager) else subtract
        if owned := change(entry.get("fieldsV1", {}), taken):
            entries.append(entry | {"fieldsV1": owned})
    return entries


def added_with_drift(
    live: Json, manager: str, manifest: Manifest, before: Json | None, *, lost_hash: bool
) -> Json:
    """What came into the spec with a change to our fields, such as an old command after an undo.

    `before` is what others owned when the child last matched, if we know. That stays, and so does
    all that is in another part of the spec than the change. A `rollout undo` to a revision from
    a release that wrote no hash shows only by the loss of our hash.
    """
    ours, others = applied_by(live, manager), set_by_others(live, manager)

    def lost(theirs: Json) -> list[Loss]:
        shape = fields.outline(live, ours, theirs, fields.no_digest)
        return lost_fields(manifest, shape, hashed=True)

    authors = [theirs for theirs in others if any(is_taken for _, is_taken in lost(theirs))]
    if not authors and before is not None:  # The server does not record who removed a field.
        authors = others
    theirs: Json = reduce(unite, authors, {})
    added = _in_spec(not_in(subtract(theirs, before or {}), manifest.content))
    losses = lost(theirs)
    if lost_hash or is_rolled_back(manifest, losses):
        return added
    parts = [[f"f:{name}" for name in path[:2]] for path, _ in losses]
    return reduce(unite, (_within(added, steps) for steps in parts), {})


def may_exclude_ours(live: Json, manager: str, manifest: Manifest, refused: Sequence[str]) -> Json:
    """What is in the spec and not in the manifest, at or beside the fields that were refused."""
    ours = applied_by(live, manager)
    theirs: Json = reduce(unite, set_by_others(live, manager), {})
    foreign = not_in(theirs, manifest.content)
    found: Json = {}
    for path in refused:
        steps, is_present = _steps(path, live, unite(ours, theirs))
        # It may be a default that nobody owns, such as rollingUpdate under the strategy Recreate.
        itself = not_in(nested(steps, {}), manifest.content) if is_present else {}
        suspects = unite(_within(foreign, steps), itself) or _within(foreign, steps[:-1])
        found = unite(found, suspects)
    return subtract(_in_spec(found), ours) if ours else {}


def lost_in(preview: Json, theirs: Json) -> Json:
    """Those of these fields that have no owner left in the dry run of an apply."""
    entries = preview["metadata"].get("managedFields", ())
    return subtract(theirs, reduce(unite, (entry.get("fieldsV1", {}) for entry in entries), {}))


def paths(owned: Json) -> Iterator[tuple[str, ...]]:
    """The path of each field, with a parent before its children."""
    for step, below in owned.items():
        if step != ".":
            yield (step,)
            yield from ((step, *deeper) for deeper in paths(below))


def first_value(owned: Json) -> str:
    """The path of one value, for a message: spec.ports[{"name":"a"}].size."""
    step = next((step for step in owned if step != "."), None)
    if step is None:
        return ""
    part = f".{step[2:]}" if step[0] == "f" else f"[{step[2:]}]"
    return part + first_value(owned[step])


def without(owned: Json, path: Sequence[str]) -> Json:
    return subtract(owned, _within(owned, path))


def nested(steps: Sequence[str], below: Json) -> Json:
    return reduce(lambda inner, step: {step: inner}, reversed(steps), below)


def not_in(owned: Json, manifest: Any) -> Json:
    """The fields that the manifest does not name. Its value of another type replaces them all."""
    rest = {}
    for step, below in owned.items():
        if step == ".":
            continue
        if manifest is None:
            values = []
        elif isinstance(manifest, dict) and step[0] == "f":
            values = [manifest[step[2:]]] if step[2:] in manifest else []
        elif isinstance(manifest, list | tuple) and step[0] != "f":
            values = [item for item in manifest if fields.has_key(item, fields.item_key(step))]
        else:
            continue
        if not values:
            rest[step] = below
        elif deeper := not_in(below, values[0]):
            rest[step] = deeper
    return rest


def subtract(owned: Json, gone: Json) -> Json:
    rest = {}
    for step, below in owned.items():
        if step not in gone:
            rest[step] = below
        elif deeper := subtract(below, gone[step]):
            rest[step] = deeper
    return rest


def _in_spec(owned: Json) -> Json:
    return _within(owned, ["f:spec"])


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


def _within(owned: Json, steps: Sequence[str]) -> Json:
    for step in steps:
        if step not in owned:
            return {}
        owned = owned[step]
    return nested(steps, owned) if steps else {}


def _without_shared(theirs: Json, ours: Json) -> Json:
    """Their fields less ours, and less each map or list in which they then have nothing."""
    rest = {}
    for step, below in theirs.items():
        if step not in ours:
            rest[step] = below
        elif (deeper := _without_shared(below, ours[step])).keys() - {"."}:
            rest[step] = deeper
    return rest


def _overlap(theirs: Json, ours: Json) -> bool:
    return any(
        not ours[step] or _overlap(below, ours[step])
        for step, below in theirs.items()
        if step in ours and step != "."
    )


def _without_neighbours(theirs: Json, ours: Json) -> Json:
    """Their fields less ours, and less their plain fields beside ours. The values stay.

    Those are mostly the server's defaults. If a probe's timeout still had an owner, the probe
    could never leave the manifest.
    """
    rest = {
        step: _without_neighbours(below, ours[step]) if step in ours else below
        for step, below in theirs.items()
    }
    return {step: below for step, below in rest.items() if below}
