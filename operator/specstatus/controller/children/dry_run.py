"""A patch that has the effect of an apply, so that a dry run can show whether that is accepted.

An apply cannot be tried in a dry run if it needs an earlier write: one that takes over other
writers' fields, or one that drops an emptied map. This patch does both in one request.
"""

from functools import reduce
from typing import Any

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.children.manifest import Manifest
from specstatus.resources import Json


def dry_run_patch(live: Json, manifest: Manifest, taken: Json) -> Json:
    """Sets the manifest's fields, and removes `taken` and what has left the manifest.

    It is a merge patch for a custom kind, and else a strategic merge patch.
    """
    ours = fields.unite(fields.applied_by(live, manifest.manager), taken)
    others: Json = reduce(fields.unite, fields.set_by_others(live, manifest.manager), {})
    theirs = fields.subtract(others, taken)
    for shared in ("metadata", *manifest.traits.shared_maps):
        ours.pop(f"f:{shared}", None)
    patch: Json = _with_removals(manifest.content, ours, theirs, not manifest.traits.is_custom)
    metadata = manifest.content["metadata"]
    return patch | {
        "metadata": {name: metadata.get(name, {}) for name in ("labels", "annotations")}
    }


def _with_removals(wanted: Any, ours: Json, theirs: Json, merges_lists: bool) -> Any:
    kinds = {step[0] for step in ours}
    if "k" in kinds and merges_lists and isinstance(wanted, list | tuple | None):
        return _list_with_removals(list(wanted or ()), ours, theirs)
    if "f" not in kinds or not isinstance(wanted, dict | None):
        return wanted
    patch = dict(wanted or {})
    for step, below in ours.items():
        name = step[2:]
        if step == ".":
            continue
        if name not in patch and step not in theirs:
            patch[name] = None
        elif below:
            patch[name] = _with_removals(patch.get(name), below, theirs.get(step, {}), merges_lists)
    return patch


def _list_with_removals(items: list[Any], ours: Json, theirs: Json) -> list[Any]:
    for step, below in ours.items():
        if step == ".":
            continue
        key, theirs_below = fields.item_key(step), theirs.get(step, {})
        index = next((index for index, item in enumerate(items) if fields.has_key(item, key)), None)
        if index is not None:
            items[index] = _with_removals(items[index], below, theirs_below, merges_lists=True)
        elif "." in theirs_below:
            items.append(key | _with_removals(key, below, theirs_below, merges_lists=True))
        else:
            items.append(key | {"$patch": "delete"})
    return items
