"""Turns the author's values into plain JSON data that is the same in every process.

A set has another order in each process. Unsorted, it would cost a write at each restart.
"""

import copy
import dataclasses
from typing import Any

import msgspec


def to_plain(value: Any) -> Any:
    try:
        return msgspec.to_builtins(value, str_keys=True, order="deterministic")
    except TypeError:  # msgspec cannot sort a set of models, or one of mixed types.
        return msgspec.to_builtins(_with_sorted_sets(value), str_keys=True, order="deterministic")


def without_nulls(value: Any) -> Any:
    """The value as the server stores it: a key whose value is null is dropped."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [without_nulls(item) for item in value]
    return value


def merged(document: Any, patch: Any) -> Any:
    """As by a merge patch, except that a null stays. So it also joins two such patches."""
    if not isinstance(document, dict) or not isinstance(patch, dict):
        return patch
    return document | {key: merged(document.get(key), value) for key, value in patch.items()}


def _with_sorted_sets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_sets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_sorted_sets(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_plain, value), key=msgspec.json.encode)
    if isinstance(value, msgspec.Struct):
        names, set_field = value.__struct_fields__, msgspec.structs.force_setattr
    elif dataclasses.is_dataclass(type(value)):
        names, set_field = tuple(f.name for f in dataclasses.fields(value)), object.__setattr__
    else:
        return value
    twin = copy.copy(value)  # Its class knows how the fields are named in JSON.
    for name in names:
        set_field(twin, name, _with_sorted_sets(getattr(value, name)))
    return twin
