"""Works out from managedFields who made a change.

Whoever changes a field becomes its only owner, so the owner of a changed field is the writer. The
entries' times are no help: they count whole seconds. A removed field has no owner.
"""

import json
from collections.abc import Iterator

from specstatus.check.rules.fields import as_list, dig
from specstatus.resources import Json

_Path = tuple[str, ...]  # As in fieldsV1: ("f:status", "f:conditions", 'k:{"type":"Ready"}')


def writer_of(before: Json, after: Json, *field: str) -> str | None:
    """The one manager that changed or added something under `field`, if that can be told."""
    root = tuple(f"f:{name}" for name in field)
    owned = list(_owned(after, root))
    # The owner of a map or a list does not own those fields in it that have other owners.
    shells = {path[:end] for _, path in (*owned, *_owned(before, root)) for end in range(len(path))}
    writers = {
        manager
        for manager, path in owned
        if path not in shells and _value(after, path) not in (None, _value(before, path))
    }
    return writers.pop() if len(writers) == 1 else None


def _owned(body: Json, root: _Path) -> Iterator[tuple[str, _Path]]:
    for entry in as_list(dig(body, "metadata", "managedFields")):
        if (fields := dig(entry, "fieldsV1", *root)) is not None:
            for path in _leaves(fields, root):
                yield entry.get("manager", ""), path


def _leaves(fields: Json, path: _Path) -> Iterator[_Path]:
    if not fields:
        yield path
    for step, inner in fields.items():
        if step != ".":
            yield from _leaves(inner, (*path, step))


def _value(value: object, path: _Path) -> object:
    for step in path:
        form, _, name = step.partition(":")
        if form == "f":
            value = dig(value, name)
        elif form == "k":  # An item of a map list, by its keys.
            keys = json.loads(name).items()
            matches = (item for item in as_list(value) if all(dig(item, k) == v for k, v in keys))
            value = next(matches, None)
        else:  # A member of a set.
            value = name if json.loads(name) in as_list(value) else None
    return value
