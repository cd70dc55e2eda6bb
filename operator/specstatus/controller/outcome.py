"""How a pass, or one step of it, ends: with an Outcome for the scheduler, or interrupted."""

from collections.abc import Hashable, Set
from typing import NamedTuple

from specstatus.conditions import State, reconciling


class Outcome(NamedTuple):
    result: str = ""  # For the metrics.
    back_off_to: float | None = None  # Try again soon, and then ever less often, up to this.
    again_after: float | None = None  # Look again after about this long.
    faulted: bool = False
    problem: str | None = None  # For /readyz.
    own_writes: Set[Hashable] = frozenset()  # Their events need no further pass.

    def __or__(self, later: "Outcome") -> "Outcome":
        return Outcome(
            later.result or self.result,
            _sooner(self.back_off_to, later.back_off_to),
            _sooner(self.again_after, later.again_after),
            self.faulted or later.faulted,
            self.problem or later.problem,
            self.own_writes,
        )


NOTHING = Outcome()
SUPERSEDED = Outcome("superseded")


class Interrupted(Exception):
    """The pass cannot go on. This is what to report, and when to try again."""

    def __init__(self, state: State, outcome: Outcome = NOTHING, trace: str = "") -> None:
        super().__init__(state.message)
        self.state = state
        self.outcome = outcome
        self.trace = trace  # For the log, if an unexpected exception is the cause.


class Superseded(Interrupted):
    """What the pass was shown is out of date. That is no fault: the next one starts at once."""

    def __init__(self, changed: str = "An object", *, is_progress: bool = False) -> None:
        super().__init__(reconciling("Retrying", f"{changed} changed during this pass."))
        self.changed = changed
        self.is_progress = is_progress  # The next pass sees one more child, so this cannot go on.


def _sooner(one: float | None, other: float | None) -> float | None:
    return other if one is None else one if other is None else min(one, other)
