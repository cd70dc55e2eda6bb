"""Whether a child's content is as its manifest asks, and if not, who has changed it."""

from typing import Any, NamedTuple

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.children.manifest import Manifest
from specstatus.controller.children.projection import Child
from specstatus.controller.settings import hash_annotation
from specstatus.resources import Json

# A field of the manifest that is no longer ours, and whether somebody else owns it now.
Loss = tuple[fields.Path, bool]


class Match(NamedTuple):
    """A manifest, and the child that the server made of it."""

    digest: str
    outline: int

    @classmethod
    def of(cls, manifest: Manifest, child: Child) -> "Match":
        return cls(manifest.digest, hash((child.manifest_hash, child.outline)))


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
    if last is not None and last.digest == manifest.digest:
        return True
    if child.manifest_hash is not None:
        return bool(lost)
    return last is None and was_ready and any(is_taken for _, is_taken in lost)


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
