"""Reasons about managedFields: which fields are whose, and how to make some of them ours.

A field stays for as long as anybody owns it. One that only we own, and that our manifest lacks, is
removed by the server. All functions here are pure, and work on the server's FieldsV1 trees.
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.children.managed_fields import (
    applied_by,
    is_ours,
    nested,
    set_by_others,
    subtract,
    unite,
    within,
)
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.matching import Loss, is_rolled_back, lost_fields
from specstatus.controller.settings import hash_annotation
from specstatus.resources import Json

# The field manager that `kubectl rollout undo` has. The other commands add their own name.
_UNDO = "kubectl"
_PATH_STEP = re.compile(r"([^.\[\]]+)|\[([^\]]*)\]")


def without_co_owners(live: Json, preview: Json, manifest: Manifest) -> list[Json]:
    """managedFields in which nobody else owns what the manifest names.

    Whoever restores a backup owns all its fields. `preview` is a dry run of the coming apply.
    We gain only our labels here. If we gained more and were then killed, the child would look as
    if it had been applied.
    """
    manager = manifest.manager
    before, named = applied_by(live, manager), applied_by(preview, manager)
    entries = []
    for entry in preview["metadata"].get("managedFields", ()):
        theirs = entry.get("fieldsV1", {})
        if is_ours(entry, manager):
            owned = unite(before, within(named, ["f:metadata", "f:labels"]))
        else:
            owned = _without_shared(theirs, named) | fields.patched_marks(entry, manager)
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
    entries = [
        entry | {"fieldsV1": owned}
        for entry in live["metadata"].get("managedFields", ())
        if (owned := subtract(entry.get("fieldsV1", {}), taken))
    ]
    return _with_more(entries, taken, manager, "Apply", live["apiVersion"]) if taken else entries


def with_mark(live: Json, manager: str, mark: fields.Path, taken: Json) -> list[Json]:
    """As `with_ours`, and the manager has also set this mark, in a way that no apply removes."""
    entries = with_ours(live, manager, taken)
    return _with_more(entries, nested(mark, {}), manager, "Update", live["apiVersion"])


def set_by_earlier_operator(live: Json, manifest: Manifest) -> Json:
    """What is in the spec from whoever wrote the reference to the parent, and from nobody else."""
    operators = fields.setters(live, fields.reference(manifest.parent.uid))
    theirs: Json = reduce(unite, set_by_others(live, manifest.manager, only=operators), {})
    rest = {entry.get("manager") for entry in live["metadata"].get("managedFields", ())} - operators
    return _in_spec(reduce(subtract, set_by_others(live, manifest.manager, only=rest), theirs))


def added_with_drift(live: Json, manifest: Manifest, before: Json | None) -> Json:
    """What came into the spec with a change to our fields, such as an old command after an undo.

    `before` is what others owned when the child last matched. That stays, and so does all that is
    in another part of the spec than the change. If we do not know it, only a rollback counts.
    """
    ours, others = applied_by(live, manifest.manager), set_by_others(live, manifest.manager)

    def lost(theirs: Json) -> list[Loss]:
        return lost_fields(manifest, fields.outline(live, ours, theirs, fields.no_digest))

    # An undo to a revision without a hash removes ours. If we never saw the child with a hash,
    # only the name of the writer tells an undo from any other change.
    annotations = live["metadata"].get("annotations", {})
    has_no_hash = hash_annotation(manifest.parent_kind) not in annotations
    if has_no_hash and before is None:
        others = set_by_others(live, manifest.manager, only={_UNDO})
        others = [theirs for theirs in others if within(theirs, ["f:spec", "f:template"])]
    authors = [theirs for theirs in others if any(is_taken for _, is_taken in lost(theirs))]
    if not authors and before is not None:  # The server does not record who removed a field.
        authors = others
    theirs: Json = reduce(unite, authors, {})
    added = _in_spec(not_in(subtract(theirs, before or {}), manifest.content))
    losses = lost(theirs)
    if has_no_hash or is_rolled_back(manifest, losses):
        return added
    if before is None:
        return {}
    parts = [[f"f:{name}" for name in path[:2]] for path, _ in losses]
    return reduce(unite, (within(added, steps) for steps in parts), {})


def may_exclude_ours(live: Json, manifest: Manifest, refused: Sequence[str]) -> Json:
    """What is in the spec and not in the manifest, at or beside the fields that were refused."""
    ours = applied_by(live, manifest.manager)
    theirs: Json = reduce(unite, set_by_others(live, manifest.manager), {})
    foreign = not_in(theirs, manifest.content)
    found: Json = {}
    for path in refused:
        steps, is_present = _steps(path, live, unite(ours, theirs))
        # It may be a default that nobody owns, such as rollingUpdate under the strategy Recreate.
        itself = not_in(nested(steps, {}), manifest.content) if is_present else {}
        suspects = unite(within(foreign, steps), itself) or within(foreign, steps[:-1])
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
    return subtract(owned, within(owned, path))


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


def _with_more(
    entries: list[Json], owned: Json, manager: str, operation: str, api_version: str
) -> list[Json]:
    """The entries, with these fields added to the manager's. It may have had none."""
    for entry in entries:
        if (entry.get("manager"), entry.get("operation")) == (manager, operation):
            grown = entry | {"fieldsV1": unite(entry.get("fieldsV1", {}), owned)}
            return [grown if each is entry else each for each in entries]
    new = {"manager": manager, "operation": operation, "apiVersion": api_version}
    return [*entries, new | {"fieldsType": "FieldsV1", "fieldsV1": owned}]


def _in_spec(owned: Json) -> Json:
    return within(owned, ["f:spec"])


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
