"""From a body to what the cache keeps. An object that cannot be read harms only itself."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import msgspec

from specstatus.controller.watch import fields
from specstatus.resources import Json, Kind, Metadata, Object, Resource, Status
from specstatus.status import DERIVED_FIELDS

OnUnreadable = Callable[[Kind, Metadata, str], None]


class Unreadable(Resource, frozen=True, kw_only=True):
    """In place of a parent that does not fit its model, so that its status can say so."""

    error: str


@dataclass(frozen=True, slots=True)
class Child:
    metadata: Metadata
    object: Any  # None if it does not fit its model.
    manifest_hash: str | None = None
    outline: bytes = b""  # Packed, for size. Empty if we own nothing.
    foreign_fields: bytes = b""  # What others own, as packed FieldsV1.
    replicas: Any = None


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
    try:
        projection = msgspec.convert(_interned(body), model)
    except Exception as error:
        metadata = msgspec.convert(body["metadata"], Metadata)
        report(kind, metadata, _cause(kind, error))
        return Child(metadata, None)
    manifest_hash = body["metadata"].get("annotations", {}).get(annotation)
    try:
        ours = fields.applied_by(body, manager)
        theirs: Json = reduce(fields.unite, fields.set_by_others(body, manager), {})
        digest = fields.no_digest if manifest_hash else fields.value_digest
        outline = (
            msgspec.msgpack.encode(fields.outline(body, ours, theirs, digest)) if ours else b""
        )
        foreign_fields = msgspec.json.encode(theirs) if theirs else b""
    except Exception:  # Anybody who may edit the object may write anything there.
        report(kind, projection.metadata, "its managedFields do not describe it")
        outline = foreign_fields = b""
    spec = body.get("spec")
    return Child(
        projection.metadata,
        projection,
        manifest_hash,
        outline,
        foreign_fields,
        spec.get("replicas") if isinstance(spec, dict) else None,
    )


def is_secret(kind: Kind) -> bool:
    return (kind.group, kind.plural) == ("", "secrets")


def _cause(kind: Kind, error: Exception) -> str:
    return "it does not fit its model" if is_secret(kind) else str(error)


def _interned(body: Json) -> Json:
    """Thousands of objects have the same few words in their conditions. Keep one copy of each."""
    status = body.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    for entry in conditions if isinstance(conditions, list) else ():
        for name in ("type", "status", "reason"):
            if isinstance(entry, dict) and isinstance(entry.get(name), str):
                entry[name] = sys.intern(entry[name])
    return body
