"""Reads managedFields: the server's own record of who set each field of an object.

A field that somebody changes or removes stops being ours. So whether an applied manifest still
holds follows from what we own, with no need to know what the server defaults or respells.

In FieldsV1, f:NAME is a field, k:{KEY} an item of a map list, v:VALUE an item of a set, "." the
container itself, and a step with nothing below it is a whole value.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any

import msgspec

from specstatus.resources import Json

Path = tuple[str, ...]
Digest = Callable[[Any], int]

# In an outline, a whole value that somebody else owns and we do not.
_TAKEN = None
# In an outline, the key of a map that we own though the object lacks it. No field has this name.
_ABSENT = 0
_MOST_KEY_FIELDS = 10


def is_ours(entry: Json, manager: str) -> bool:
    return entry.get("manager") == manager and entry.get("operation") == "Apply"


def applied_by(body: Json, manager: str) -> Json:
    entries = body["metadata"].get("managedFields", ())
    return next((entry.get("fieldsV1", {}) for entry in entries if is_ours(entry, manager)), {})


def owned_by(body: Json, manager: str) -> Json:
    """What we have applied, with the marks that we have patched in since.

    It is empty until we have applied the child. A restore can bring back remains of our entry, but
    none with a label or an annotation, because those are then the restorer's.
    """
    applied = applied_by(body, manager)
    metadata = applied.get("f:metadata", {})
    if not metadata.get("f:labels") and not metadata.get("f:annotations"):
        return {}
    for entry in body["metadata"]["managedFields"]:
        if marks := patched_marks(entry, manager):
            return unite(applied, marks)
    return applied


def patched_marks(entry: Json, manager: str) -> Json:
    is_our_patch = entry.get("manager") == manager and not is_ours(entry, manager)
    metadata = entry.get("fieldsV1", {}).get("f:metadata")
    return {"f:metadata": metadata} if is_our_patch and metadata else {}


def set_by_others(body: Json, manager: str, only: Container[str] | None = None) -> list[Json]:
    return [
        subtract(entry.get("fieldsV1", {}), patched_marks(entry, manager))
        for entry in body["metadata"].get("managedFields", ())
        if entry.get("subresource") != "status" and not is_ours(entry, manager)
        if only is None or entry.get("manager") in only
    ]


def reference(uid: str) -> Path:
    return "f:metadata", "f:ownerReferences", f'k:{{"uid":"{uid}"}}'


def annotation(name: str) -> Path:
    return "f:metadata", "f:annotations", f"f:{name}"


def setters(body: Json, path: Path) -> set[str]:
    """The field managers that own this field."""
    return {
        entry.get("manager")
        for entry in body["metadata"].get("managedFields", ())
        if within(entry.get("fieldsV1", {}), path)
    }


def unite(one: Json, other: Json) -> Json:
    return one | {step: unite(one.get(step, {}), below) for step, below in other.items()}


def subtract(owned: Json, gone: Json) -> Json:
    rest = {}
    for step, below in owned.items():
        if step not in gone:
            rest[step] = below
        elif deeper := subtract(below, gone[step]):
            rest[step] = deeper
    return rest


def within(owned: Json, steps: Sequence[str]) -> Json:
    for step in steps:
        if step not in owned:
            return {}
        owned = owned[step]
    return nested(steps, owned) if steps else {}


def nested(steps: Sequence[str], below: Json) -> Json:
    return reduce(lambda inner, step: {step: inner}, reversed(steps), below)


@lru_cache(maxsize=1024)
def item_key(step: str) -> Any:
    return msgspec.json.decode(step[2:])


def outline(value: Any, ours: Json, theirs: Json, digest: Digest) -> Any:
    """The shape of what we own of a live value, which is all that the cache keeps of it.

    A map stays a map, a list becomes [key, outline] for each of our items in their live order,
    and a whole value becomes its digest.
    """
    if isinstance(value, list):
        return [
            [item_key(step), _below(item, ours[step], theirs.get(step, {}), digest)]
            for item, step in _owned_items(value, ours)
        ]
    shape: dict[str | int, Any] = {_ABSENT: _TAKEN} if value is None and ours.keys() - {"."} else {}
    value = {} if value is None else value
    # No apply owns an empty map list, so an empty list counts as ours whoever has set it.
    shape |= {key: [] for key, item in value.items() if item == []}
    for step, below in ours.items():
        if step != ".":
            key = step[2:]
            shape[key] = _below(value.get(key), below, theirs.get(step, {}), digest)
    for step in theirs:
        if step != "." and (key := step[2:]) not in shape:
            in_parts = theirs[step] and isinstance(value.get(key), dict | list)
            parts = outline(value[key], {}, theirs[step], digest) if in_parts else {}
            shape[key] = _TAKEN if parts == {} else parts
    return shape


def missing(
    manifest: Any, shape: Any, keeps_empty: bool, path: Path = ()
) -> Iterator[tuple[Path, bool]]:
    """Each part of the manifest that is no longer ours, and whether somebody else has it now."""
    if shape is _TAKEN:
        yield path, True
    elif shape == {} and path and not keeps_empty:
        return  # Ours as a whole, and the server has dropped the zero values in it.
    elif isinstance(manifest, dict) and isinstance(shape, dict):
        # What the server never stored stays ours when the map around it is removed. If a real
        # value stays ours too, it was admission that removed the map.
        if _ABSENT in shape and _is_unset(manifest):
            yield path, False
        for key, value in manifest.items():
            if key in shape:
                yield from missing(value, shape[key], keeps_empty, (*path, key))
            elif keeps_empty or not _is_hollow(value):
                yield (*path, key), False
    elif isinstance(manifest, list | tuple) and isinstance(shape, list):
        if len(manifest) != len(shape):
            yield path, False
        for item, (key, below) in zip(manifest, shape, strict=False):
            if has_key(item, key):
                yield from missing(item, below, keeps_empty, path)
            else:  # The order has changed, and nobody owns that.
                yield path, False
    elif shape == [] or (manifest is not None and not isinstance(shape, int)):
        yield path, True  # Free-form JSON, which somebody has given another type.


def without_emptied(manifest: Any, shape: Any, keeps_empty: bool) -> Any:
    """The manifest less each empty map or list that an apply would take the last item from."""
    if isinstance(manifest, list | tuple) and isinstance(shape, list):
        return type(manifest)(
            without_emptied(item, next((s for k, s in shape if has_key(item, k)), 0), keeps_empty)
            for item in manifest
        )
    if not isinstance(manifest, dict) or not isinstance(shape, dict):
        return manifest
    rest = {}
    for key, value in manifest.items():
        below = shape.get(key)
        value = without_emptied(value, below, keeps_empty)
        is_empty = value == {} or (keeps_empty and value in ([], ()))
        is_filled = below and isinstance(below, dict | list)
        has_their_key = isinstance(below, dict) and any(map(_is_theirs, below.values()))
        if not (is_empty and is_filled and not has_their_key):
            rest[key] = value
    return rest


def has_values(manifest: Any, shape: Any) -> bool:
    """Whether we own exactly the manifest's fields, with its values."""
    if isinstance(shape, int):
        return shape == value_digest(manifest)
    if shape == {}:
        return not manifest
    if isinstance(shape, dict) and isinstance(manifest, dict | None):
        return all(
            has_values(manifest[key], below)
            if manifest and key in manifest
            else _owns_nothing(below)
            for key, below in shape.items()
        )
    if isinstance(shape, list) and isinstance(manifest, list | tuple):
        pairs = zip(manifest, shape, strict=False)
        return all(has_values(item, below) for item, (_, below) in pairs)
    return False


def value_digest(value: Any) -> int:
    """The server omits what is empty."""
    return hash(msgspec.json.encode(None if value in ("", [], (), {}) else value, order="sorted"))


def no_digest(value: Any) -> int:
    return 0


def _owned_items(items: list[Any], owned: Json) -> Iterator[tuple[Any, str]]:
    """By a table, since anybody can make a list so long that comparing all pairs would hang us."""
    keys = {step: item_key(step) for step in owned if step != "."}
    names = sorted({name for key in keys.values() if isinstance(key, dict) for name in key})
    if len(names) > _MOST_KEY_FIELDS:
        raise ValueError("No list is keyed on so many fields.")

    def identity(item: Any) -> str:
        return repr([item.get(name) for name in names] if names else item)

    steps = {identity(key): step for step, key in keys.items()}
    return ((item, step) for item in items if (step := steps.get(identity(item))))


def _below(value: Any, ours: Json, theirs: Json, digest: Digest) -> Any:
    # A map that has lost all our keys looks like a whole value, but is empty or has others' keys.
    if ours or value == {} or (theirs and isinstance(value, dict)):
        return outline(value, ours, theirs, digest)
    return digest(value)


def has_key(item: Any, key: Any) -> bool:
    """The manifest may leave a part of the key to its default, such as a port's protocol."""
    if isinstance(key, dict) and isinstance(item, dict):
        return all(item.get(name) in (None, value) for name, value in key.items())
    return bool(key == item)


def _is_hollow(value: Any) -> bool:
    """Nobody owns an empty map list, and a built-in kind does not even store it."""
    if isinstance(value, dict):
        return bool(value) and all(map(_is_hollow, value.values()))
    return value in ([], ())


def _is_unset(value: Any) -> bool:
    return all(map(_is_unset, value.values())) if isinstance(value, dict) else not value


def _is_theirs(shape: Any) -> bool:
    if isinstance(shape, dict):
        return bool(shape) and all(map(_is_theirs, shape.values()))
    return shape is _TAKEN


def _owns_nothing(shape: Any) -> bool:
    if isinstance(shape, dict):
        return bool(shape) and all(map(_owns_nothing, shape.values()))
    return shape in (_TAKEN, [])
