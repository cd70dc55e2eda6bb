"""Reads objects that other people wrote, where any field may be absent or of the wrong type."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

from specstatus.resources import Json

KstatusResult = Literal["Current", "InProgress", "Failed", "Terminating"]


def dig(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def generation(body: Json) -> int:
    """0 if the object has none."""
    value = dig(body, "metadata", "generation")
    return value if type(value) is int else 0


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


def all_conditions(body: Json) -> list[object]:
    """Also those that Gateway API keeps for each parent, ancestor or listener.

    Conditions in other parts of a status may be copies, about another object's generation.
    """
    lists = (as_list(dig(body, "status", key)) for key in ("parents", "ancestors", "listeners"))
    nested = (one for part in chain(*lists) for one in as_list(dig(part, "conditions")))
    return [*conditions(body).values(), *nested]


def observed_generations(body: Json) -> list[int]:
    """That of the status and those of its conditions."""
    numbers = map(observed_generation, (body.get("status"), *all_conditions(body)))
    return [number for number in numbers if number is not None]


def leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Each plain value with its path, such as spec.ports[0].name."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from leaves(inner, f"{path}[{index}]")
    elif value is not None:
        yield path, value


def kstatus_result(body: Json) -> KstatusResult:
    """What kstatus says of a custom resource. It has other rules for some built-in kinds."""
    if dig(body, "metadata", "deletionTimestamp"):
        return "Terminating"
    if observed_generation(body.get("status")) not in (None, generation(body)):
        return "InProgress"
    for type, condition in conditions(body).items():
        if type in ("Reconciling", "Stalled") and condition.get("status") == "True":
            return "Failed" if type == "Stalled" else "InProgress"
    if dig(conditions(body), "Ready", "status") in ("False", "Unknown"):
        return "InProgress"
    return "Current"  # Even with no status at all.


def described_generation(body: Json, type: str) -> int | None:
    """The generation that a condition is about: its own, else that of the status."""
    own = observed_generation(conditions(body).get(type))
    return observed_generation(body.get("status")) if own is None else own


def wait_accepts(body: Json, type: str) -> bool:
    """Whether `kubectl wait --for=condition=TYPE` returns."""
    observed = described_generation(body, type)
    return holds(body, type) and (observed is None or observed >= generation(body))
