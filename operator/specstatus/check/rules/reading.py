"""Reads objects that other people wrote, where any field may be absent or of the wrong type."""

from typing import Any

from specstatus.resources import Json


def dig(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def generation(body: Json) -> int:
    return int(body["metadata"].get("generation", 0))


def observed_generation(status_or_condition: object) -> int | None:
    value = dig(status_or_condition, "observedGeneration")
    return value if type(value) is int else None


def conditions(body: Json) -> dict[str, Json]:
    """The conditions by type, in list order. Of two with one type, clients read the first."""
    found: dict[str, Json] = {}
    for entry in as_list(dig(body, "status", "conditions")):
        if isinstance(type := dig(entry, "type"), str):
            found.setdefault(type, entry)
    return found


def holds(body: Json, type: str) -> bool:
    return bool(dig(conditions(body), type, "status") == "True")


def wanted_state(body: Json) -> Json:
    """The spec, and whatever else a kind keeps beside it."""
    return {key: value for key, value in body.items() if key not in ("metadata", "status")}
