"""A child's marks tie it to its parent, and are no part of its content.

They are our labels, the owner reference or else the annotation of a kept child, and the TTL that we
hold back. A child that exists gets them first, in a write of their own. So they hold even if the
server refuses the manifest, and the next pass sees the child before anything in it is changed.
"""

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.children import ownership
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.projection import Child
from specstatus.controller.settings import hash_annotation, kept_annotation, ttl_annotation
from specstatus.resources import Json, Metadata


def is_owned(child: Child, parent: Metadata) -> bool:
    """It has a reference to this parent, whoever has set that, or we keep it for this parent."""
    owners = child.metadata.owner_references
    return any(owner.uid == parent.uid for owner in owners) or child.applied_for == parent.key


def has_our_labels(manifest: Manifest, child: Child) -> bool:
    return manifest.identity.items() <= child.metadata.labels.items()


def wrong_label(manifest: Manifest, child: Metadata) -> str | None:
    """With one of these the watch does not show the child, or shows it as another's."""
    for label, value in (manifest.identity | manifest.mirrored).items():
        if (found := child.labels.get(label)) != value:
            return f"the label {label} is {found or 'absent'}, not {value or 'absent'}"
    return None


def wrong_mark(manifest: Manifest, child: Child) -> str | None:
    """What keeps the child from being among its parent's children, in the way that is asked."""
    parent = manifest.parent
    versions = [o.api_version for o in child.metadata.owner_references if o.uid == parent.uid]
    if manifest.keep:
        is_tied = child.applied_for == parent.key and not versions
    else:  # The garbage collector cannot follow a reference to a version that is no longer served.
        is_current = versions == [manifest.parent_kind.api_version]
        is_tied = child.applied_for == parent.uid and is_current and child.kept_for is None
    untied = "the owner reference or the annotation that ties it to its parent is not ours"
    return wrong_label(manifest, child.metadata) or (None if is_tied else untied)


def has_leftovers(manifest: Manifest, child: Child) -> bool:
    """A TTL that runs or is no longer asked for, or the hash that 0.1.0 gave to a Secret."""
    has_old_hash = child.manifest_hash is not None and manifest.hash is None
    return _must_lose_ttl(manifest, child) or child.held_ttl != manifest.ttl or has_old_hash


def marks_patch(manifest: Manifest, child: Child, live: Json) -> Json:
    """A merge patch, since an apply of the marks alone would remove all else that we applied."""
    parent, kept = manifest.parent, kept_annotation(manifest.parent_kind)
    present = live["metadata"].get("ownerReferences") or manifest.references
    others = [owner for owner in present if owner.get("uid") != parent.uid]
    ours = [owner for owner in manifest.references if owner.get("uid") == parent.uid]
    annotations = {
        kept: parent.name if manifest.keep else None,
        ttl_annotation(manifest.parent_kind): None if manifest.ttl is None else str(manifest.ttl),
    }
    if manifest.hash is None:
        annotations[hash_annotation(manifest.parent_kind)] = None

    # The missing labels are the only sign of the parent's earlier operator, and this patch adds
    # them. So the same patch makes that operator's fields ours, and the next apply removes them.
    inherited = {}
    was_never_ours = child.manifest_hash is None and not has_our_labels(manifest, child)
    if was_never_ours and manifest.traits.may_remove_from_spec:
        inherited = ownership.set_by_earlier_operator(live, manifest)
    # To send a value that is there already would not make it ours, so we also say who owns it.
    tie = fields.annotation(kept) if manifest.keep else fields.reference(parent.uid)
    metadata = {
        "labels": manifest.identity | manifest.mirrored,
        "annotations": annotations,
        "ownerReferences": others + ours,
        "managedFields": ownership.with_mark(live, manifest.manager, tie, inherited),
    }
    if _must_lose_ttl(manifest, child):
        return {"metadata": metadata, "spec": {manifest.traits.ttl_field: None}}
    return {"metadata": metadata}


def _must_lose_ttl(manifest: Manifest, child: Child) -> bool:
    """A Job that expires while a pass names it is made again. Another writer's TTL may stay."""
    return child.has_ttl and (manifest.ttl is not None or child.is_ttl_ours)
