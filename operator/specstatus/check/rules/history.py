"""One object's watch events, and the rules that each write of its operator must keep."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from specstatus.check.rules.catalog import Finding
from specstatus.check.rules.reading import (
    conditions,
    dig,
    generation,
    observed_generation,
    wanted_state,
)
from specstatus.check.rules.snapshot import faults_of_status, rules_that_apply
from specstatus.check.rules.writers import writer_of
from specstatus.conditions import OWN_TYPES
from specstatus.resources import Json

# Stamps count whole seconds, so a quick flip rightly keeps its stamp. The rest is for watch delay.
_SURELY_LATER = 2.0

# An event that put a rule to the test, the rule, and how it was broken. None: it was kept.
_Trial = tuple[int, str, str | None]

# Why a rule that no event put to the test went unjudged.
_NEEDS = {
    **dict.fromkeys(
        ("observed-generation-lags", "observed-generation-ahead"),
        "The operator wrote no observedGeneration.",
    ),
    **dict.fromkeys(
        ("conditions-contradict", "condition-malformed", "condition-incomplete"),
        "The operator wrote no conditions.",
    ),
    "observed-generation-went-back": "The operator did not set observedGeneration twice.",
    "transition-time-moved": "No write of the operator left a dated condition's status as it was.",
    "transition-time-stuck": "No dated condition flipped late enough to need a new time.",
    "foreign-condition-erased": "The operator wrote no status beside a foreign condition.",
}


@dataclass(frozen=True)
class Moment:
    """One watch event. A writer is None if that part did not change, or if nobody can tell."""

    body: Json
    at: float  # seconds
    gap: bool
    status_changed: bool = False
    writer: str | None = None  # of the status
    spec_writer: str | None = None
    annotation_writer: str | None = None


@dataclass
class History:
    """The events of one uid. `ready` is the type of its summary condition."""

    ready: str = "Ready"
    moments: list[Moment] = field(default_factory=list)

    def add(self, body: Json, at: float, gap: bool = False, suspect: str | None = None) -> None:
        """Append an event.

        `gap` says that events may have been missed before it. `suspect` is taken for the writer
        where managedFields name none, as after a removal.
        """
        if gap or not self.moments:
            self.moments.append(Moment(body, at, gap))
            return
        before = self.moments[-1].body

        def writer(*path: str) -> str | None:
            changed = dig(before, *path) != dig(body, *path)
            return (writer_of(before, body, *path) or suspect) if changed else None

        spec_writers = map(writer, wanted_state(before) | wanted_state(body))
        self.moments.append(
            Moment(
                body,
                at,
                gap,
                status_changed=before.get("status") != body.get("status"),
                writer=writer("status"),
                spec_writer=next(filter(None, spec_writers), None),
                annotation_writer=writer("metadata", "annotations"),
            )
        )

    @property
    def subject(self) -> str:
        body = self.moments[0].body
        return f"{body.get('kind', 'object')}/{body['metadata']['name']}"


def judge_history(history: History, is_operator: Callable[[str], bool]) -> list[Finding]:
    """Each rule that the operator broke, at the first event that shows it."""
    return first_of_each_rule(
        Finding(rule, history.subject, fact, event=event)
        for event, rule, fact in _trials(history, is_operator)
        if fact
    )


def untested_rules(history: History, is_operator: Callable[[str], bool]) -> dict[str, str]:
    """The rules that the operator had no occasion to break, and why."""
    tested = {rule for _, rule, _ in _trials(history, is_operator)}
    return {rule: reason for rule, reason in _NEEDS.items() if rule not in tested}


def _trials(history: History, is_operator: Callable[[str], bool]) -> Iterator[_Trial]:
    def is_own(writer: str | None) -> bool:
        return writer is not None and is_operator(writer)

    own = [is_own(moment.writer) for moment in history.moments]
    return chain(
        _faulty_statuses(history, own),
        _generations_going_back(history, own),
        _wrong_transition_times(history, own),
        _erased_conditions(history, own),
        _writes_outside_status(history, is_own),
    )


def first_of_each_rule(findings: Iterable[Finding]) -> list[Finding]:
    first: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.event or 0):
        first.setdefault(finding.rule, finding)
    return list(first.values())


def _steps(history: History) -> Iterator[tuple[int, Json, Moment]]:
    """Each event with the body before it, which is empty where it is not known."""
    before: Json = {}
    for event, moment in enumerate(history.moments):
        yield event, {} if moment.gap else before, moment
        before = moment.body


def _faulty_statuses(history: History, own: list[bool]) -> Iterator[_Trial]:
    inherited: list[tuple[str, str]] = []  # Left by another writer, and at most carried along.
    for event, moment in enumerate(history.moments):
        faults = list(faults_of_status(moment.body, history.ready))
        if own[event]:
            inherited = [fault for fault in inherited if fault in faults]
            yield from ((event, *fault) for fault in faults if fault not in inherited)
            yield from ((event, rule, None) for rule in rules_that_apply(moment.body))
        elif moment.status_changed or moment.gap:
            inherited = faults


def _generations_going_back(history: History, own: list[bool]) -> Iterator[_Trial]:
    highest = None
    for event, before, moment in _steps(history):
        observed = observed_generation(moment.body.get("status"))
        carried_along = observed == observed_generation(before.get("status"))
        if not own[event] or observed is None or carried_along:
            continue
        if highest is not None:
            fact = f"observedGeneration went from {highest} back to {observed}."
            yield event, "observed-generation-went-back", fact if observed < highest else None
        if observed <= generation(moment.body):
            highest = observed


def _wrong_transition_times(history: History, own: list[bool]) -> Iterator[_Trial]:
    stamped_at: dict[str, float] = {}  # Only of stamps that the operator set and nobody touched.
    spec_changed_at = float("-inf")
    for event, before, moment in _steps(history):
        if before and generation(before) != generation(moment.body):
            spec_changed_at = moment.at
        earlier = conditions(before)
        for type, condition in conditions(moment.body).items():
            old = earlier.get(type, {})
            stamp, old_stamp = condition.get("lastTransitionTime"), old.get("lastTransitionTime")
            flipped = condition.get("status") != old.get("status")
            if not own[event]:
                if flipped or stamp != old_stamp:
                    stamped_at.pop(type, None)
                continue
            if type in stamped_at and stamp and old_stamp:
                if not flipped:
                    fact = f"{type} stayed {old.get('status')}, yet its lastTransitionTime moved."
                    yield event, "transition-time-moved", fact if stamp != old_stamp else None
                elif stamp != old_stamp:
                    yield event, "transition-time-stuck", None
                # The spec change dates the flip. The write does not: it may have been held up.
                elif spec_changed_at - stamped_at[type] > _SURELY_LATER:
                    fact = f"{type} flipped, yet its lastTransitionTime stayed {stamp}."
                    yield event, "transition-time-stuck", fact
            if stamp != old_stamp:
                stamped_at[type] = moment.at


def _erased_conditions(history: History, own: list[bool]) -> Iterator[_Trial]:
    operators_types = {history.ready, *OWN_TYPES}
    authors: dict[str, str] = {}
    for event, before, moment in _steps(history):
        earlier, present = conditions(before), conditions(moment.body)
        added = present.keys() - earlier.keys()
        if own[event]:
            operators_types |= added
            for type in sorted((earlier.keys() & authors) - operators_types):
                fact = f"The condition {type}, which {authors[type]} wrote, is gone."
                yield event, "foreign-condition-erased", None if type in present else fact
        elif moment.writer is not None:
            authors |= dict.fromkeys(added, moment.writer)


def _writes_outside_status(
    history: History, is_own: Callable[[str | None], bool]
) -> Iterator[_Trial]:
    for event, before, moment in _steps(history):
        if is_own(moment.spec_writer):
            yield event, "spec-written", f"{moment.spec_writer} changed the spec."
        if is_own(moment.annotation_writer):
            old, new = (body["metadata"].get("annotations", {}) for body in (before, moment.body))
            keys = ", ".join(key for key in old | new if old.get(key) != new.get(key))
            yield event, "state-in-annotations", f"{moment.annotation_writer} wrote {keys}."
