"""What a pass, or one step of it, returns to the scheduler."""

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.kube.refusals import (
    is_kind_being_removed,
    is_owner_kind_unknown,
    is_transient,
    missing_permission,
)
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError


class Outcome(NamedTuple):
    result: str = ""  # For the metrics.
    back_off_to: float | None = None  # Try again soon, and then ever less often, up to this.
    again_after: float | None = None  # Look again after about this long.
    faulted: bool = False
    problem: str | None = None  # For /readyz.
    # The versions that the whole pass has taken into account.
    seen: Mapping[Hashable, int] = MappingProxyType({})

    def __or__(self, later: "Outcome") -> "Outcome":
        return Outcome(
            later.result or self.result,
            _sooner(self.back_off_to, later.back_off_to),
            _sooner(self.again_after, later.again_after),
            self.faulted or later.faulted,
            self.problem or later.problem,
            self.seen,
        )


NOTHING = Outcome()
SUPERSEDED = Outcome("superseded")


def refusal(
    error: ApiError, timing: Timing, reason: str, problem: str | None = None
) -> tuple[State, Outcome]:
    """How to report a failed request. `reason` is for one that the server will always refuse."""
    if is_owner_kind_unknown(error):
        return reconciling("WaitingForKind", error.message), Outcome(back_off_to=timing.soon)
    if is_kind_being_removed(error):
        message = "The CRD of a kind that this object needs is being deleted."
        return reconciling("WaitingForKind", message), Outcome(back_off_to=timing.soon)
    problem = problem or missing_permission(error)
    fault = Outcome(back_off_to=timing.retry, faulted=True, problem=problem)
    if is_transient(error) or error.code in (409, 410):  # A conflict, or a list that took too long.
        return reconciling("Retrying", error.message, failure=True), fault
    if problem:
        return stalled("Forbidden", error.message), fault
    waiting = Outcome(back_off_to=timing.recheck)
    if "because it is being terminated" in error.message:
        return reconciling("Deleting", error.message), waiting
    return stalled(
        "QuotaExceeded" if "exceeded quota" in error.message else reason, error.message
    ), waiting


def _sooner(one: float | None, other: float | None) -> float | None:
    return other if one is None else one if other is None else min(one, other)
