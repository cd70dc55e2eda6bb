"""From a body to what the cache keeps. An object that cannot be read harms only itself."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import msgspec

from specstatus.controller.children import managed_fields as fields
from specstatus.controller.traits import Traits, traits_of
from specstatus.resources import Json, Kind, Metadata, Object, Resource, Status
from specstatus.status import DERIVED_FIELDS

OnUnreadable = Callable[[Kind, Metadata, str], None]
Labels = Mapping[str, str]


class Unreadable(Resource, frozen=True, kw_only=True):
    """In place of a parent that does not fit its model, so that its status can say so."""

    error: str


@dataclass(frozen=True, slots=True)
class Child:
    metadata: Metadata
    object: Any  # None if it does not fit its model.
    is_applied: bool = False  # We made or adopted it for its controlling owner.
    manifest_hash: str | None = None
    outline: bytes = b""  # Packed, for size. Empty if we own nothing.
    foreign_fields: bytes = b""  # What others own, as packed FieldsV1.
    exact_value: Any = None  # These two are explained in Traits.
    has_sticky_value: bool = False


def project_parent(body: Json, kind: Kind, model: type[Resource], report: OnUnreadable) -> Resource:
    try:
        return msgspec.convert(_interned(body), model)
    except Exception as error:  # A model's __post_init__ may raise anything.
        cause = str(error)
    status = body.get("status")
    try:
        derived = msgspec.convert(status, Status)
    except msgspec.ValidationError:
        derived = Status()
    # If the fault is in our own status fields, they read as wiped, and are put right.
    kept = dict(zip(DERIVED_FIELDS, msgspec.structs.astuple(derived), strict=True))
    try:
        return msgspec.convert(body | {"status": kept}, model)
    except Exception:
        metadata = msgspec.convert(body["metadata"], Metadata)
        report(kind, metadata, cause)
        return Unreadable(metadata=metadata, status=derived, error=cause)


def project_child(
    body: Json, kind: Kind, model: type[Object], manager: str, annotation: str, report: OnUnreadable
) -> Child:
    traits = traits_of(kind)
    try:
        projection = msgspec.convert(_interned(body), model)
    except Exception as error:
        metadata = msgspec.convert(body["metadata"], Metadata)
        report(kind, metadata, "it does not fit its model" if traits.holds_secrets else str(error))
        return Child(metadata, None, _is_applied(body, metadata, manager))
    manifest_hash = body["metadata"].get("annotations", {}).get(annotation)
    try:
        ours = _without_empty_shared_maps(fields.applied_by(body, manager), traits)
        theirs: Json = reduce(fields.unite, fields.set_by_others(body, manager), {})
        digest = fields.no_digest if manifest_hash else fields.value_digest
        outline = (
            msgspec.msgpack.encode(fields.outline(body, ours, theirs, digest)) if ours else b""
        )
        foreign_fields = msgspec.json.encode(theirs) if theirs else b""
    except Exception:  # Anybody who may edit the object may write anything there.
        report(kind, projection.metadata, "its managedFields do not describe it")
        outline = foreign_fields = b""
    spec = body["spec"] if isinstance(body.get("spec"), dict) else {}
    sticky = traits.sticky_value
    return Child(
        projection.metadata,
        projection,
        _is_applied(body, projection.metadata, manager),
        manifest_hash,
        outline,
        foreign_fields,
        exact_value=spec.get(traits.exact_field),
        has_sticky_value=sticky is not None and spec.get(sticky[0]) == sticky[1],
    )


def project_labels(body: Json) -> Labels:
    return _shared_labels(tuple(body["metadata"].get("labels", {}).items()))


@lru_cache(maxsize=1024)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Labels:
    """Many objects have the same labels. Keep one copy."""
    return dict(items)


def _is_applied(body: Json, metadata: Metadata, manager: str) -> bool:
    owners = metadata.owner_references
    return any(o.controller and fields.has_set_owner(body, manager, o.uid) for o in owners)


def _without_empty_shared_maps(ours: Json, traits: Traits) -> Json:
    """We send those only so that other writers' keys stay. They are no part of a manifest."""
    if not traits.shared_maps or not ours:
        return ours
    kept = {
        step: below for step, below in ours.items() if below or step[2:] not in traits.shared_maps
    }
    metadata = {step: below for step, below in ours.get("f:metadata", {}).items() if below}
    return kept | {"f:metadata": metadata}


def _interned(body: Json) -> Json:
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
