"""What to do about a child: a pure function of its manifest and of what is there."""

from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec

from specstatus.controller.reconcile.manifest import Manifest
from specstatus.controller.settings import hash_annotation
from specstatus.controller.watch import fields
from specstatus.controller.watch.projections import Child
from specstatus.resources import Json, Metadata


class Action(Enum):
    NOTHING = auto()
    CREATE = auto()
    UPDATE = auto()
    ADOPT = auto()
    WAIT_FOR_DELETION = auto()
    WAIT_FOR_COLLECTOR = auto()  # It belongs to an earlier parent of the same name.
    REFUSE = auto()


class Match(NamedTuple):
    """A manifest, and the child that the server made of it."""

    fingerprint: int
    outline: int
    has_hash: bool

    @classmethod
    def of(cls, manifest: Manifest, child: Child) -> "Match":
        outline = hash((child.manifest_hash, child.outline))
        return cls(manifest.fingerprint, outline, child.manifest_hash is not None)


def decide(manifest: Manifest, child: Child | None, last: Match | None = None) -> Action:
    if child is None:
        return Action.CREATE
    metadata, parent = child.metadata, manifest.parent
    if metadata.deletion_timestamp:
        return Action.WAIT_FOR_DELETION
    if is_owned(metadata, parent):
        is_right = _holds(manifest, child, last) and not alteration(manifest, child)
        return Action.NOTHING if is_right else Action.UPDATE
    if not metadata.owner_references and manifest.identity.items() <= metadata.labels.items():
        return Action.ADOPT
    if any(
        o.is_a(manifest.parent_kind) and o.name == parent.name for o in metadata.owner_references
    ):
        return Action.WAIT_FOR_COLLECTOR
    return Action.REFUSE


def is_owned(child: Metadata, parent: Metadata) -> bool:
    return any(owner.uid == parent.uid for owner in child.owner_references)


def wrong_label(manifest: Manifest, child: Metadata) -> str | None:
    """With one of these the watch does not show the child, or shows it as another's."""
    for label, value in (manifest.identity | manifest.mirrored).items():
        if (found := child.labels.get(label)) != value:
            return f"the label {label} is {found or 'absent'}, not {value or 'absent'}"
    return None


def alteration(manifest: Manifest, child: Child) -> str | None:
    """Admission may change any value but these, which would make the status false."""
    spec = manifest.content.get("spec")
    wanted = spec.get("replicas") if isinstance(spec, dict) else None
    if isinstance(wanted, int) and child.replicas not in (None, wanted):
        return f"spec.replicas is {child.replicas}, not {wanted}"
    return wrong_label(manifest, child.metadata)


def lost_fields(manifest: Manifest, shape: Any, *, hashed: bool) -> list[tuple[fields.Path, bool]]:
    content: Json = manifest.with_hash() if hashed else manifest.content
    if "status" not in shape:  # With a status subresource, an apply ignores it.
        content = {name: value for name, value in content.items() if name != "status"}
    return list(fields.missing(content, shape, _keeps_empty(manifest)))


def first_step(manifest: Manifest, child: Child) -> Manifest | None:
    """What to apply first, if the server cannot get to the manifest in one step.

    With the last item of a map it removes the map too, or refuses the null that it has made of it,
    though the manifest has `{}`. That matters: a selector of `{}` means all, and none means none.
    """
    content = fields.without_emptied(manifest.content, _shape(child), _keeps_empty(manifest))
    is_needed = content != manifest.content
    return manifest._replace(content=content, hash="unfinished") if is_needed else None


def has_drifted(manifest: Manifest, child: Child, last: Match | None, was_ready: bool) -> bool:
    """Whether it once matched this very manifest, and somebody has changed it since."""
    lost = lost_fields(manifest, _shape(child), hashed=child.manifest_hash is not None)
    if child.manifest_hash not in (None, manifest.hash):
        return is_rolled_back(manifest, lost)  # If not, the other manifest was our own.
    if last is not None and last.fingerprint == manifest.fingerprint:
        return True
    if any(child.metadata.labels.get(label) != value for label, value in manifest.mirrored.items()):
        return False  # It comes from another shard.
    if child.manifest_hash == manifest.hash:
        return bool(lost)
    return was_ready and any(is_taken for _, is_taken in lost)


def is_rolled_back(manifest: Manifest, lost: list[tuple[fields.Path, bool]]) -> bool:
    """Whoever changes even our hash has put back an earlier version, as `rollout undo` does."""
    return (("metadata", "annotations", hash_annotation(manifest.parent_kind)), True) in lost


def _holds(manifest: Manifest, child: Child, last: Match | None) -> bool:
    if child.object is None:
        return False
    if last == Match.of(manifest, child):
        return True
    if child.manifest_hash is not None:
        is_same = child.manifest_hash == manifest.hash
        return is_same and not lost_fields(manifest, _shape(child), hashed=True)
    # A child from a release that wrote no hash. It gets one with its next write.
    if last is not None and (last.has_hash or last.fingerprint != manifest.fingerprint):
        return False
    shape = _shape(child)
    is_whole = not lost_fields(manifest, shape, hashed=False)
    return is_whole and fields.has_values(manifest.content, shape)


def _keeps_empty(manifest: Manifest) -> bool:
    """A custom kind stores an empty list, where a built-in one drops it."""
    return "." in manifest.kind.group and not manifest.kind.group.endswith(".k8s.io")


def _shape(child: Child) -> Any:
    return msgspec.msgpack.decode(child.outline) if child.outline else {}
