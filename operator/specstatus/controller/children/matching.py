"""Whether a child is as its manifest asks, and if not, whether somebody else changed it."""

from typing import Any, NamedTuple

from specstatus.conditions import State, stalled
from specstatus.controller.children import managed_fields as fields
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.projection import Child
from specstatus.controller.settings import hash_annotation
from specstatus.resources import Json, Metadata

# A field of the manifest that is no longer ours, and whether somebody else owns it now.
Loss = tuple[fields.Path, bool]


class Match(NamedTuple):
    """A manifest, and the child that the server made of it."""

    fingerprint: int
    outline: int

    @classmethod
    def of(cls, manifest: Manifest, child: Child) -> "Match":
        return cls(manifest.fingerprint, hash((child.manifest_hash, child.outline)))


def is_owned(child: Child, parent: Metadata) -> bool:
    """It has a reference to this parent, whoever has set that, or we keep it for this parent."""
    owners = child.metadata.owner_references
    return any(owner.uid == parent.uid for owner in owners) or child.applied_for == parent.key


def has_our_labels(manifest: Manifest, child: Child) -> bool:
    return manifest.identity.items() <= child.metadata.labels.items()


def is_marked(manifest: Manifest, child: Child) -> bool:
    """Whether we have set the reference, or for a kept child the annotation, and not the other."""
    parent = manifest.parent
    versions = [o.api_version for o in child.metadata.owner_references if o.uid == parent.uid]
    if manifest.keep:
        return child.applied_for == parent.key and not versions
    # The garbage collector cannot follow a reference to a version that is no longer served.
    is_current = versions == [manifest.parent_kind.api_version]
    return child.applied_for == parent.uid and is_current and child.kept_for is None


def matches(manifest: Manifest, child: Child, last: Match | None) -> bool:
    """Whether an apply would change nothing."""
    if child.object is None:
        return False
    if last == Match.of(manifest, child):
        return True
    shape = child.shape
    if child.manifest_hash != manifest.hash or lost_fields(manifest, shape):
        return False
    return manifest.hash is not None or fields.has_values(manifest.content, shape)


def has_drifted(manifest: Manifest, child: Child, last: Match | None, was_ready: bool) -> bool:
    """Whether it once matched this very manifest, and somebody has changed it since."""
    lost = lost_fields(manifest, child.shape)
    if child.manifest_hash not in (None, manifest.hash):
        return is_rolled_back(manifest, lost)  # If not, the other manifest was our own.
    if last is not None and last.fingerprint == manifest.fingerprint:
        return True
    if any(child.metadata.labels.get(label) != value for label, value in manifest.mirrored.items()):
        return False  # It comes from another shard.
    if child.manifest_hash is not None:
        return bool(lost)
    return last is None and was_ready and any(is_taken for _, is_taken in lost)


def has_old_hash(manifest: Manifest, child: Child) -> bool:
    """An earlier release also gave a Secret a hash."""
    return child.manifest_hash is not None and manifest.hash is None


def is_rolled_back(manifest: Manifest, lost: list[Loss]) -> bool:
    """Whoever changes even our hash has put back an earlier version, as `rollout undo` does."""
    return (("metadata", "annotations", hash_annotation(manifest.parent_kind)), True) in lost


def lost_fields(manifest: Manifest, shape: Any) -> list[Loss]:
    content: Json = manifest.with_hash()
    if "status" not in shape:  # With a status subresource, an apply ignores it.
        content = {name: value for name, value in content.items() if name != "status"}
    return list(fields.missing(content, shape, manifest.traits.is_custom))


def first_step(manifest: Manifest, child: Child) -> Manifest | None:
    """What to apply first, if the server cannot get to the manifest in one step.

    When the manifest empties a map, the server removes the map with its last key, or refuses the
    null that it has made of it. That matters: a selector of `{}` means all, and none means none.
    So we first apply the manifest without that map, and then with it.
    """
    content = fields.without_emptied(manifest.content, child.shape, manifest.traits.is_custom)
    is_needed = content != manifest.content
    return manifest._replace(content=content, digest="unfinished") if is_needed else None


def obstacle_in(manifest: Manifest, child: Child) -> State | None:
    """What we cannot accept in a child, although the server has had its manifest."""
    title = manifest.title
    if child.object is None:
        return stalled("Unreadable", f"{title} does not fit its model. The log has the cause.")
    if change := alteration(manifest, child):
        return stalled("ChildAltered", f"Admission changes {title}: {change}.")
    if child.has_sticky_value and manifest.traits.sticky_value and not manifest.create_only:
        field, value = manifest.traits.sticky_value
        if manifest.spec.get(field) != value:
            message = (
                f"{title} still has spec.{field}: {value}, which is immutable."
                " Delete it, and it is made again as the manifest asks."
            )
            return stalled("ChildRejected", message)
    return None


def alteration(manifest: Manifest, child: Child) -> str | None:
    """Admission may change any value but these, which would make the status false."""
    wanted = manifest.spec.get("replicas")
    is_different = isinstance(wanted, int) and child.replicas not in (None, wanted)
    if is_different and not manifest.create_only:
        return f"spec.replicas is {child.replicas}, not {wanted}"
    if label := wrong_label(manifest, child.metadata):
        return label
    if not is_marked(manifest, child):
        return "the owner reference or the annotation that ties it to its parent is not ours"
    return None


def wrong_label(manifest: Manifest, child: Metadata) -> str | None:
    """With one of these the watch does not show the child, or shows it as another's."""
    for label, value in (manifest.identity | manifest.mirrored).items():
        if (found := child.labels.get(label)) != value:
            return f"the label {label} is {found or 'absent'}, not {value or 'absent'}"
    return None
