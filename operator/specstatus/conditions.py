"""The Ready, Reconciling and Stalled conditions, and the rules of metav1.Condition."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeVar

import msgspec

from specstatus.resources import Json, Status

OWN_TYPES = ("Ready", "Reconciling", "Stalled")
REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
MAX_REASON_LENGTH = 1024
MAX_MESSAGE_BYTES = 32768

StatusT = TypeVar("StatusT", bound=Status)


@dataclass(frozen=True, slots=True)
class State:
    """One of three states. Conditions are derived from it, so they cannot contradict each other."""

    type: Literal["Ready", "Reconciling", "Stalled"]
    reason: str
    message: str
    failure: bool = False
    recheck_within: float | None = None

    def __post_init__(self) -> None:
        if len(self.reason) > MAX_REASON_LENGTH or not REASON.fullmatch(self.reason):
            raise ValueError(f"A reason is one CamelCase word, not {self.reason!r}")


def ready(reason: str, message: str) -> State:
    """The world matches this generation of the spec."""
    return State("Ready", reason, message)


def reconciling(
    reason: str, message: str, *, failure: bool = False, recheck_within: float | None = None
) -> State:
    """Not there yet, and nobody needs to act.

    A `failure` is also marked with an Event. Give `recheck_within`, in seconds, if what you wait
    for will cause no event on the object or its child.
    """
    return State("Reconciling", reason, message, failure, recheck_within)


def stalled(reason: str, message: str) -> State:
    """It will not get there until a person acts."""
    return State("Stalled", reason, message, failure=True)


def next_status(
    stored: Status, observed: StatusT, state: State, generation: int, now: datetime
) -> StatusT:
    """Complete `observed` with conditions and observedGeneration.

    If nothing has changed the result equals `stored`, whatever the time.
    """
    values: dict[str, str] = {"Ready": "False", state.type: "True"}
    message = truncate(state.message, MAX_MESSAGE_BYTES)

    def condition(type: str, before: Json) -> Json:
        since = before.get("lastTransitionTime") if before.get("status") == values[type] else None
        return {
            "type": type,
            "status": values[type],
            "reason": state.reason,
            "message": message,
            "observedGeneration": generation,
            "lastTransitionTime": since or timestamp(now),
        }

    # The stored order is kept, so that a writer who sorts the list starts no fight.
    conditions = [
        condition(entry["type"], entry) if entry.get("type") in values else entry
        for entry in stored.conditions
        if entry.get("type") in values or entry.get("type") not in OWN_TYPES
    ]
    present = {entry.get("type") for entry in conditions}
    conditions += [condition(type, {}) for type in values if type not in present]
    return msgspec.structs.replace(
        observed, observed_generation=generation, conditions=tuple(conditions)
    )


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def truncate(text: str, max_bytes: int) -> str:
    """Cut by bytes, as the server counts, and never inside a character."""
    return text.encode(errors="replace")[:max_bytes].decode(errors="ignore")
