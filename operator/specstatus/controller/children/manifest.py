"""The author's manifest, completed with what makes the child ours."""

import base64
import hashlib
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from specstatus.controller.observe.logs import warn_once
from specstatus.controller.settings import (
    MANAGED_BY,
    hash_annotation,
    kept_annotation,
    name_label,
    ttl_annotation,
)
from specstatus.controller.traits import Traits, traits_of
from specstatus.errors import UsageError
from specstatus.plain_json import to_plain
from specstatus.resources import Json, Key, Kind, Metadata

_OWNABLE_METADATA = ("labels", "annotations", "ownerReferences", "finalizers")


class Manifest(NamedTuple):
    kind: Kind
    traits: Traits
    key: Key
    parent_kind: Kind
    parent: Metadata
    content: Json  # All that the server will record as ours, except the hash.
    digest: str  # Of the content.
    identity: dict[str, str]  # The labels that say whose it is.
    mirrored: dict[str, str | None]  # The labels of its shard. None for one that it must lack.
    create_only: bool = False  # A child that exists counts as matching.
    keep: bool | None = None  # With None, a child that is kept stays so.
    ttl: int | None = None  # Held back, or the child would be deleted and then made again.

    @property
    def manager(self) -> str:
        return self.identity[MANAGED_BY]

    @property
    def spec(self) -> Json:
        spec = self.content.get("spec")
        return spec if isinstance(spec, dict) else {}

    @property
    def references(self) -> list[Json]:
        return list(self.content["metadata"].get("ownerReferences", ()))

    @property
    def title(self) -> str:
        return title_of(self.kind, self.key, self.parent)

    @property
    def hash(self) -> str | None:
        """For the annotation. A Secret gets none: a reader could test guesses against it."""
        return None if self.traits.holds_secrets else self.digest

    def as_kept(self) -> "Manifest":
        """With an annotation in place of our owner reference, so nothing in it names a uid."""
        content = _annotated(self.content, kept_annotation(self.parent_kind), self.parent.name)
        del content["metadata"]["ownerReferences"]
        if others := [owner for owner in self.references if owner.get("uid") != self.parent.uid]:
            content["metadata"]["ownerReferences"] = others
        digest = _digest(self.kind, content, self.mirrored)
        return self._replace(content=content, digest=digest, keep=True)

    def with_hash(self) -> Json:
        if self.hash is None:
            return self.content
        return _annotated(self.content, hash_annotation(self.parent_kind), self.hash)

    def body(self) -> Json:
        """The body of an apply."""
        content = self.with_hash()
        return {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            **{name: {} for name in self.traits.shared_maps},
            **content,
            # Annotations are a shared map too.
            "metadata": {"annotations": {}, **content["metadata"], "name": self.key[1]},
        }


def title_of(kind: Kind, key: Key, parent: Metadata) -> str:
    """How a message names an object. Its namespace is left out if that is the parent's."""
    is_beside_parent = key[0] in ("", parent.namespace)
    return f"{kind.name} {key[1] if is_beside_parent else '/'.join(key)}"


def complete(
    given: Json,
    kind: Kind,
    parent_kind: Kind,
    parent: Metadata,
    manager: str,
    shard: frozenset[str],
) -> Manifest:
    traits = traits_of(kind)
    content: Json = to_plain(_with_bytes_as_text(given, kind, traits))
    for field, expected in (("apiVersion", kind.api_version), ("kind", kind.name)):
        if (found := content.pop(field, expected)) != expected:
            raise UsageError(
                f"The manifest of a {kind.name} has {field} {found!r}, not {expected}."
            )
    metadata = content.get("metadata") or {}
    if metadata.get("generateName"):
        warn_once(
            f"The generateName of a {kind.name} is ignored, since each pass must find the same"
            " child again. Set metadata.name, or leave it out to use the parent's."
        )
    if metadata.get("ownerReferences") in ([], ()):
        warn_once(
            f"The empty ownerReferences of a {kind.name} is ignored. For a child that outlives its"
            " parent, pass keep=True."
        )
    name = str(parent.name if metadata.get("name") is None else metadata["name"])
    key = _key(kind, name, metadata.get("namespace"), parent)
    identity = {MANAGED_BY: manager, name_label(parent_kind): parent.name}
    owner = {
        "apiVersion": parent_kind.api_version,
        "kind": parent_kind.name,
        "name": parent.name,
        "uid": parent.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }
    mirrored = {label: parent.labels.get(label) for label in sorted(shard)}
    labels = {k: v for k, v in (metadata.get("labels") or {}).items() if k not in shard} | identity
    content["metadata"] = {name: metadata[name] for name in _OWNABLE_METADATA if metadata.get(name)}
    content["metadata"] |= {
        "labels": labels | {label: value for label, value in mirrored.items() if value is not None},
        "ownerReferences": [*(metadata.get("ownerReferences") or ()), owner],
    }
    for mark in (kept_annotation, ttl_annotation):  # They may be copied from another child.
        content["metadata"].get("annotations", {}).pop(mark(parent_kind), None)
    if traits.holds_secrets:
        _move_string_data(content)
    spec = content["spec"] if isinstance(content.get("spec"), dict) else {}
    ttl = spec.get(traits.ttl_field)
    if type(ttl) is int and ttl >= 0:
        del spec[traits.ttl_field]
        content = _annotated(content, ttl_annotation(parent_kind), str(ttl))
    else:  # The server says what is wrong with any other value.
        ttl = None
    digest = _digest(kind, content, shard)
    for shared in traits.shared_maps:  # To the server, an empty one is the same as none.
        if content.get(shared) in (None, {}):
            content.pop(shared, None)
    if traits.holds_replicas and spec.get("replicas", 0) is None:  # A null would set it to 1.
        del spec["replicas"]
    return Manifest(
        kind, traits, key, parent_kind, parent, content, digest, identity, mirrored, ttl=ttl
    )


def _digest(kind: Kind, content: Json, shard: Collection[str]) -> str:
    """Without the shard's labels: a new annotation would raise a Deployment's generation."""
    if shard:
        labels = {k: v for k, v in content["metadata"]["labels"].items() if k not in shard}
        content = content | {"metadata": content["metadata"] | {"labels": labels}}
    text = msgspec.json.encode([kind.api_version, content], order="sorted")
    return hashlib.sha256(text).hexdigest()[:20]


def _annotated(content: Json, name: str, value: str) -> Json:
    metadata = content["metadata"]
    annotations = metadata.get("annotations", {}) | {name: value}
    return content | {"metadata": metadata | {"annotations": annotations}}


def _key(kind: Kind, name: str, namespace: str | None, parent: Metadata) -> Key:
    namespace = str(namespace or parent.namespace)
    if kind.namespaced and not namespace:
        raise UsageError(f"{kind.name} {name} needs metadata.namespace: its parent has none.")
    if not kind.namespaced and namespace:
        raise UsageError(f"{kind.name} {name} is cluster-scoped. Leave metadata.namespace out.")
    if parent.namespace not in ("", namespace):
        raise UsageError(
            f"{kind.name} {name} is in namespace {namespace}."
            f" A parent in {parent.namespace} can own only what is in {parent.namespace}."
        )
    return namespace, name


def _with_bytes_as_text(manifest: Json, kind: Kind, traits: Traits) -> Json:
    """In the text map, the stored value must be the bytes themselves, and not their base64."""
    texts = manifest.get(traits.text_map) if traits.text_map else None
    if not traits.text_map or not isinstance(texts, dict):
        return manifest
    raw = {key: value for key, value in texts.items() if isinstance(value, bytes | bytearray)}
    if not raw:
        return manifest
    if traits.holds_secrets:  # Its `data` takes any bytes.
        rest = {key: value for key, value in texts.items() if key not in raw}
        return manifest | {traits.text_map: rest, "data": (manifest.get("data") or {}) | raw}
    decoded = {key: _decoded(kind, key, value) for key, value in raw.items()}
    return manifest | {traits.text_map: texts | decoded}


def _decoded(kind: Kind, key: str, value: bytes | bytearray) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise UsageError(
            f"The key {key} of a {kind.name}'s data is not UTF-8. Put it in binaryData."
        ) from None


def _move_string_data(secret: Json) -> None:
    """The server does this too, but then records no owner, and could never remove a key."""
    strings = secret.get("stringData") or {}
    if isinstance(strings, dict) and all(isinstance(v, str | None) for v in strings.values()):
        secret.pop("stringData", None)
        encoded = {k: base64.b64encode((v or "").encode()).decode() for k, v in strings.items()}
        if encoded:
            secret["data"] = (secret.get("data") or {}) | encoded
