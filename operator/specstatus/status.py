"""The one function from which every status is built."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from specstatus.conditions import OWN_TYPES, State, next_conditions
from specstatus.plain_json import to_plain, without_nulls
from specstatus.resources import Json

DERIVED_FIELDS = ("observedGeneration", "conditions")


def status_patch(
    body: Mapping[str, Any],
    state: State,
    fields: Mapping[str, Any] | None = None,
    *,
    conditions: Mapping[str, State | None] | None = None,
    now: datetime | None = None,
) -> Json | None:
    """Build the merge patch for an object's `/status`, in an operator that has no `Controller`.

    Args:
        body: The object from which you worked out `state`. If it has changed since then, the server
            answers the patch with 409. Then read the object and decide again.
        state: It becomes the conditions Ready, Reconciling and Stalled.
        fields: Your own status fields. Each becomes exactly what you give, and None removes it. A
            field that you do not name stays as it is.
        conditions: A State for each of your own condition types. The condition is True for a
            `ready` State, and else False. None removes it. A type that you do not name stays.
        now: The time for `lastTransitionTime`. The default is the clock's.

    Returns:
        The patch, or None if nothing would change.

    Raises:
        ValueError: If `fields` or `conditions` names something that follows from `state`.
    """
    fields, conditions = fields or {}, conditions or {}
    if taken := (fields.keys() & DERIVED_FIELDS) | (conditions.keys() & OWN_TYPES):
        raise ValueError(f"{min(taken)} follows from the State. Leave it out.")
    metadata, stored = body["metadata"], body.get("status") or {}
    generation, listed = metadata["generation"], stored.get("conditions")
    before = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list | tuple) else []
    after = next_conditions(before, state, conditions, generation, now or datetime.now(UTC))
    wanted = without_nulls(to_plain(dict(fields)))
    present = without_nulls({name: stored.get(name) for name in fields})
    if (stored.get("observedGeneration"), before, present) == (generation, after, wanted):
        return None
    return {
        # /status ignores a uid. Only this protects an object that was deleted and created again.
        "metadata": {"resourceVersion": metadata["resourceVersion"]},
        "status": {
            **{name: _replacing(present.get(name), wanted.get(name)) for name in fields},
            "observedGeneration": generation,
            "conditions": after,
        },
    }


def _replacing(present: Any, wanted: Any) -> Any:
    """A merge patch adds to a map, so each key that has left it needs a null."""
    if isinstance(present, dict) and isinstance(wanted, dict):
        return {key: _replacing(present.get(key), wanted.get(key)) for key in present | wanted}
    return wanted
