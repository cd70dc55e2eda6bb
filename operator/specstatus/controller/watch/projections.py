"""What the caches keep of parents and of read kinds. An unreadable object harms only itself."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from specstatus.controller.children.projection import OnUnreadable, interned
from specstatus.resources import Json, Kind, Metadata, Resource, Status
from specstatus.status import DERIVED_FIELDS

Labels = Mapping[str, str]


class Unreadable(Resource, frozen=True, kw_only=True):
    """In place of a parent that does not fit its model, so that its status can say so."""

    error: str


def project_parent(body: Json, kind: Kind, model: type[Resource], report: OnUnreadable) -> Resource:
    try:
        return msgspec.convert(interned(body), model)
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


def project_labels(body: Json) -> Labels:
    return _shared_labels(tuple(body["metadata"].get("labels", {}).items()))


@lru_cache(maxsize=1024)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Labels:
    """Many objects have the same labels. Keep one copy."""
    return dict(items)
