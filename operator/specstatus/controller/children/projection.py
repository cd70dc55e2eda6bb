"""From a child's body to what the cache keeps. A child that cannot be read harms only itself."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import msgspec

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.settings import hash_annotation, kept_annotation, ttl_annotation
from specstatus.controller.traits import Traits, traits_of
from specstatus.resources import Json, Key, Kind, Metadata, Object

OnUnreadable = Callable[[Kind, Metadata, str], None]


@dataclass(frozen=True, slots=True)
class Child:
    metadata: Metadata
    object: Any  # None if it does not fit its model.
    # The parent for which we made or adopted it: its uid, or for a kept child its key.
    applied_for: str | Key | None = None
    kept_for: str | None = None  # The parent's name in the annotation, whoever has set that.
    manifest_hash: str | None = None
    outline: bytes = b""  # Packed, for size. Empty if we own nothing.
    foreign_fields: bytes = b""  # What others own, as packed FieldsV1.
    replicas: Any = None
    has_sticky_value: bool = False
    has_ttl: bool = False
    is_ttl_ours: bool = False  # We have held it back, or have set it.
    held_ttl: int | None = None  # What we hold back in an annotation.

    @property
    def version(self) -> int:
        return int(self.metadata.resource_version)

    @property
    def shape(self) -> Any:
        return msgspec.msgpack.decode(self.outline) if self.outline else {}


def project_child(
    body: Json,
    kind: Kind,
    model: type[Object],
    manager: str,
    parent_kind: Kind,
    report: OnUnreadable,
) -> Child:
    traits, annotations = traits_of(kind), body["metadata"].get("annotations", {})
    kept_for = annotations.get(kept_annotation(parent_kind))
    try:
        projection = msgspec.convert(interned(body), model)
    except Exception as error:  # A model's __post_init__ may raise anything.
        metadata = msgspec.convert(body["metadata"], Metadata)
        report(kind, metadata, "it does not fit its model" if traits.holds_secrets else str(error))
        applied_for = _applied_for(body, metadata, manager, parent_kind, kept_for)
        return Child(metadata, None, applied_for, kept_for)
    try:
        ours = _without_empty_shared_maps(fields.owned_by(body, manager), traits)
        theirs: Json = reduce(fields.unite, fields.set_by_others(body, manager), {})
        digest = fields.value_digest if traits.holds_secrets else fields.no_digest
        outline = (
            msgspec.msgpack.encode(fields.outline(body, ours, theirs, digest)) if ours else b""
        )
        foreign_fields = msgspec.json.encode(theirs) if theirs else b""
    except Exception:  # Anybody who may edit the object may write anything there.
        report(kind, projection.metadata, "its managedFields do not describe it")
        outline = foreign_fields = b""
    spec = body["spec"] if isinstance(body.get("spec"), dict) else {}
    sticky = traits.sticky_value
    has_ttl, ttl_path = traits.ttl_field in spec, ("f:spec", f"f:{traits.ttl_field}")
    held_ttl = annotations.get(ttl_annotation(parent_kind), "") if traits.ttl_field else ""
    return Child(
        projection.metadata,
        projection,
        _applied_for(body, projection.metadata, manager, parent_kind, kept_for),
        kept_for,
        annotations.get(hash_annotation(parent_kind)),
        outline,
        foreign_fields,
        replicas=spec.get("replicas"),
        has_sticky_value=sticky is not None and spec.get(sticky[0]) == sticky[1],
        has_ttl=has_ttl,
        is_ttl_ours=has_ttl and (bool(held_ttl) or manager in fields.setters(body, ttl_path)),
        held_ttl=int(held_ttl[:18]) if held_ttl.isdecimal() else None,
    )


def _applied_for(
    body: Json, metadata: Metadata, manager: str, parent_kind: Kind, kept_for: str | None
) -> str | Key | None:
    """A person's copy has the same reference or annotation, but there the copier has set it."""
    if kept_for and manager in fields.setters(
        body, fields.annotation(kept_annotation(parent_kind))
    ):
        return metadata.namespace if parent_kind.namespaced else "", kept_for
    for owner in metadata.owner_references:
        if owner.controller and manager in fields.setters(body, fields.reference(owner.uid)):
            return owner.uid
    return None


def _without_empty_shared_maps(ours: Json, traits: Traits) -> Json:
    """We send those only so that other writers' keys stay. They are no part of a manifest."""
    if not traits.shared_maps or not ours:
        return ours
    kept = {
        step: below for step, below in ours.items() if below or step[2:] not in traits.shared_maps
    }
    metadata = {step: below for step, below in ours.get("f:metadata", {}).items() if below}
    return kept | {"f:metadata": metadata}


def interned(body: Json) -> Json:
    """Thousands of objects have the same few words in these places. Keep one copy of each."""
    _intern(body["metadata"], "namespace")
    for owner in body["metadata"].get("ownerReferences", ()):
        _intern(owner, "apiVersion", "kind")
    status = body.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    for entry in conditions if isinstance(conditions, list) else ():
        if isinstance(entry, dict):
            _intern(entry, "type", "status", "reason")
    return body


def _intern(entry: Json, *names: str) -> None:
    for name in names:
        if isinstance(entry.get(name), str):
            entry[name] = sys.intern(entry[name])
