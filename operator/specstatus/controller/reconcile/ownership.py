"""Reads managedFields, to tell without a write whether applying a manifest would change anything.

The fields that we own, cut out of the live object, should equal the manifest. A field that
somebody changed is no longer ours, so it is missing. A field that left the manifest is extra. What
others added, and what the server defaulted, was never ours and plays no part.
"""

from contextlib import suppress
from decimal import ROUND_UP, Decimal
from functools import lru_cache
from typing import Any

import msgspec

from specstatus.resources import Json

_NEVER_OWNED = ("apiVersion", "kind")
_NEVER_OWNED_METADATA = ("name", "namespace")


def fingerprint_manifest(manifest: Json) -> int:
    fields = {name: value for name, value in manifest.items() if name not in _NEVER_OWNED}
    fields["metadata"] = {
        name: value
        for name, value in manifest["metadata"].items()
        if name not in _NEVER_OWNED_METADATA
    }
    return _fingerprint(fields)


def fingerprint_owned(body: Json, manager: str) -> int | None:
    """None if the manager owns nothing here."""
    owned = _applied_by(body, manager)
    return _fingerprint(_cut_out(body, owned)) if owned else None


def without_co_owners(live: Json, preview: Json, manager: str) -> list[Json]:
    """managedFields in which nobody else owns what the manager has applied, or is about to.

    A field stays for as long as anybody owns it, and whoever restores a backup owns them all.
    `preview` is a dry run of the coming apply. What that drops must stay ours until it is done, or
    it would have no owner, and so nobody to remove it.
    """
    coming = _applied_by(preview, manager)
    ours = _unite(_applied_by(live, manager), coming)
    entries = []
    for entry in preview["metadata"]["managedFields"]:
        fields = entry["fieldsV1"]
        if fields is coming:
            fields = ours
        elif _overlap(fields, ours):
            fields = _subtract(fields, ours)
        if fields:
            entries.append(entry | {"fieldsV1": fields})
    return entries


def _applied_by(body: Json, manager: str) -> Json:
    for entry in body["metadata"].get("managedFields", ()):
        if (entry.get("manager"), entry["operation"]) == (manager, "Apply"):
            fields: Json = entry["fieldsV1"]
            return fields
    return {}


def _cut_out(value: Any, owned: Json) -> Any:
    """`owned` is FieldsV1: f:NAME is a field, k:{KEY} an item of a map list, v:VALUE of a set."""
    if not owned or value is None:
        return value
    if isinstance(value, dict):
        return {
            step[2:]: _cut_out(value.get(step[2:]), below)
            for step, below in owned.items()
            if step != "."
        }
    return [
        _cut_out(item, below)
        for item in value
        for step, below in owned.items()
        if step != "." and _is_item(item, step)
    ]


def _is_item(item: Any, step: str) -> bool:
    wanted = _decode_step(step)
    return bool(wanted.items() <= item.items() if step[0] == "k" else wanted == item)


@lru_cache(maxsize=1024)
def _decode_step(step: str) -> Any:
    return msgspec.json.decode(step[2:])


def _fingerprint(fields: Json) -> int:
    return hash(msgspec.json.encode(_comparable(fields, ""), order="sorted"))


def _comparable(value: Any, name: str) -> Any:
    """Evens out what the server rewrites: it omits zero values, and respells quantities."""
    if not value:
        return None
    if isinstance(value, dict):
        if name in ("requests", "limits"):
            return {key: _amount(str(quantity)) for key, quantity in value.items()}
        return {key: _comparable(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item, "") for item in value]
    return value


@lru_cache(maxsize=1024)
def _amount(quantity: str) -> str:
    from kubernetes.utils import parse_quantity

    with suppress(ValueError, ArithmeticError):
        return str(parse_quantity(quantity).quantize(Decimal("0.001"), ROUND_UP))
    return quantity


def _unite(one: Json, other: Json) -> Json:
    return {step: _unite(one.get(step, {}), other.get(step, {})) for step in one | other}


def _overlap(theirs: Json, ours: Json) -> bool:
    return any(
        not ours[step] or _overlap(below, ours[step])
        for step, below in theirs.items()
        if step in ours and step != "."
    )


def _subtract(theirs: Json, ours: Json) -> Json:
    """Also drops their plain fields beside ours: those are the server's defaults, and a probe's
    timeout that still had an owner would keep an empty, invalid probe. The values stay.
    """
    rest = {
        step: _subtract(below, ours[step]) if step in ours else below
        for step, below in theirs.items()
    }
    return {step: below for step, below in rest.items() if below}
