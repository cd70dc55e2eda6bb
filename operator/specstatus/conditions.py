"""The Ready, Reconciling and Stalled conditions, and the rules of metav1.Condition."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from specstatus.errors import UsageError
from specstatus.resources import Json

OWN_TYPES = ("Ready", "Reconciling", "Stalled")
REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")
MAX_REASON_LENGTH = 1024
MAX_MESSAGE_BYTES = 32768
# A `recheck_within` is zero or less when the moment that it counts down to has just passed.
SHORTEST_RECHECK = 0.1


@dataclass(frozen=True, slots=True)
class State:
    """What you report about an object. Make one with `ready`, `reconciling` or `stalled`.

    The three conditions all follow from one State, so they cannot contradict each other.

    Attributes:
        type: The condition that is True.
        reason: One CamelCase word, for programs.
        message: A sentence for people.
        failure: Whether the controller also posts a Warning Event, and tries a Reconciling again.
        recheck_within: Seconds. The next pass comes after about that long, and never later. Give it
            if what you wait for causes no event, such as a renewal or a fix outside the cluster.

    Raises:
        ValueError: If `reason` is not one word, or `recheck_within` is not a number.
    """

    type: Literal["Ready", "Reconciling", "Stalled"]
    reason: str
    message: str
    failure: bool = False
    recheck_within: float | None = None

    def __post_init__(self) -> None:
        if len(self.reason) > MAX_REASON_LENGTH or not REASON.fullmatch(self.reason):
            raise UsageError(f"A reason is one CamelCase word, not {self.reason!r}")
        seconds = self.recheck_within
        if not (seconds is None or (isinstance(seconds, int | float) and not math.isnan(seconds))):
            raise UsageError(f"recheck_within is a number of seconds, not {seconds!r}.")
        if not isinstance(self.message, str):  # Authors often pass an exception.
            object.__setattr__(self, "message", str(self.message))


def ready(reason: str, message: str, *, recheck_within: float | None = None) -> State:
    """The world matches this generation of the spec. `State` explains the arguments."""
    return State("Ready", reason, message, recheck_within=recheck_within)


def reconciling(
    reason: str, message: str, *, failure: bool = False, recheck_within: float | None = None
) -> State:
    """The spec is not reached yet, and nobody needs to act. `State` explains the arguments."""
    return State("Reconciling", reason, message, failure, recheck_within)


def stalled(reason: str, message: str, *, recheck_within: float | None = None) -> State:
    """The spec will not be reached until a person acts. Say in `message` what they can do."""
    return State("Stalled", reason, message, failure=True, recheck_within=recheck_within)


def next_conditions(
    stored: Iterable[Json],
    state: State,
    extra: Mapping[str, State | None],
    generation: int,
    now: datetime,
) -> list[Json]:
    """The whole list, with other writers' conditions as they were.

    If nothing has changed the result equals `stored`, whatever the time.
    """
    ours: dict[str, tuple[str, State]] = {"Ready": ("False", state), state.type: ("True", state)}
    ours |= {
        type: (str(source.type == "Ready"), source) for type, source in extra.items() if source
    }

    def condition(type: str, before: Json) -> Json:
        status, source = ours.pop(type)
        changed_at = before.get("lastTransitionTime") if before.get("status") == status else None
        return {
            "type": type,
            "status": status,
            "reason": source.reason,
            "message": truncate(source.message, MAX_MESSAGE_BYTES),
            "observedGeneration": generation,
            "lastTransitionTime": changed_at or timestamp(now),
        }

    # The stored order is kept, so that we never undo the order of a writer who sorts the list.
    conditions = []
    for entry in stored:
        type = str(entry.get("type"))
        if type in ours:
            conditions.append(condition(type, entry))
        elif type not in OWN_TYPES and type not in extra:
            conditions.append(entry)
    return conditions + [condition(type, {}) for type in list(ours)]


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def truncate(text: str, max_bytes: int) -> str:
    """Cut by bytes, as the server counts, and never inside a character."""
    return text.encode(errors="replace")[:max_bytes].decode(errors="ignore")
