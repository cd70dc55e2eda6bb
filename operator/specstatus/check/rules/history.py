"""One object's watch events, and the rules that each write of its operator must keep."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from specstatus.check.rules.catalog import KOPF_ANNOTATIONS_FIX, Finding
from specstatus.check.rules.fields import (
    conditions,
    dig,
    generation,
    holds,
    leaves,
    observed_generation,
    wanted_state,
)
from specstatus.check.rules.snapshot import faults_of_status, is_outdated, rules_that_apply
from specstatus.check.rules.writers import writer_of
from specstatus.conditions import OWN_TYPES
from specstatus.resources import Json
from specstatus.terminal import first_few

# Stamps count whole seconds, so a quick flip rightly keeps its stamp. The rest is for watch delay.
_SURELY_LATER = 2.0
# With a prefix of the author's own, kopf still uses these names.
_KOPF_ANNOTATION = re.compile(r"kopf\.zalando\.org/.*|.*/(kopf-managed|last-handled-configuration)")

# An event that put a rule to the test, the rule, and how it was broken. None: it was kept.
_Trial = tuple[int, str, str | None]

NO_CONDITIONS = "The operator wrote no conditions."

# Why a rule that no event put to the test went unjudged.
_NEEDS = {
    "observed-generation-lags": "Neither the status nor its summary had an observedGeneration.",
    "observed-generation-ahead": "The operator wrote no observedGeneration.",
    "conditions-contradict": NO_CONDITIONS,
    "condition-malformed": NO_CONDITIONS,
    "condition-incomplete": NO_CONDITIONS,
    "observed-generation-went-back": "The operator did not set observedGeneration twice.",
    "transition-time-moved": "No write of the operator left a dated condition's status as it was.",
    "transition-time-stuck": "No dated condition flipped late enough to need a new time.",
    "foreign-condition-erased": "The operator wrote no status beside a foreign condition.",
}
# If the first rule was not judged, its reason also explains the others.
_FOLLOWS = {
    "observed-generation-ahead": ("observed-generation-went-back",),
    "condition-malformed": (
        "transition-time-moved",
        "transition-time-stuck",
        "foreign-condition-erased",
    ),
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
    defaulted: frozenset[str] = frozenset()  # The fields of the spec that the server filled in.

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


def judge_history(
    history: History, is_operator: Callable[[str], bool], strict: bool = True
) -> list[Finding]:
    """Each rule that the operator broke, at the first event that shows it.

    Unless `strict`, an operator may do as Flux does, and leave an earlier generation's Ready
    beside Reconciling.
    """
    findings = list(_writes_outside_status(history, is_operator))
    for event, rule, fact in _trials(history, is_operator):
        body = history.moments[event].body
        downgraded = (
            not strict and rule == "conditions-contradict" and is_outdated(body, history.ready)
        )
        if fact and not (downgraded and not holds(body, "Stalled")):
            findings.append(
                Finding(rule, history.subject, fact, event=event, downgraded=downgraded)
            )
    return first_of_each_rule(findings)


def untested_rules(history: History, is_operator: Callable[[str], bool]) -> dict[str, str]:
    """The rules that the operator had no occasion to break, and why."""
    tested = {rule for _, rule, _ in _trials(history, is_operator)}
    untested = {rule: reason for rule, reason in _NEEDS.items() if rule not in tested}
    for cause, effects in _FOLLOWS.items():
        if cause in untested:
            untested |= dict.fromkeys(untested.keys() & effects, untested[cause])
    return untested


def _trials(history: History, is_operator: Callable[[str], bool]) -> Iterator[_Trial]:
    own = [moment.writer is not None and is_operator(moment.writer) for moment in history.moments]
    return chain(
        _faulty_statuses(history, own),
        _generations_going_back(history, own),
        _wrong_transition_times(history, own),
        _erased_conditions(history, own),
    )


def first_of_each_rule(findings: Iterable[Finding]) -> list[Finding]:
    """A rule's first error, or else its first warning, in the order of the events."""
    first: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: (finding.downgraded, finding.event or 0)):
        first.setdefault(finding.rule, finding)
    return sorted(first.values(), key=lambda finding: finding.event or 0)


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
            yield from (
                (event, rule, None) for rule in rules_that_apply(moment.body, history.ready)
            )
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
                # We time the flip from the spec change, because the write may have been delayed.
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
    history: History, is_operator: Callable[[str], bool]
) -> Iterator[Finding]:
    not_the_users = set(history.defaulted)
    for event, before, moment in _steps(history):
        if moment.spec_writer is not None:
            old, new = (dict(leaves(wanted_state(body))) for body in (before, moment.body))
            changed = [path for path in old | new if old.get(path) != new.get(path)]
            if is_operator(moment.spec_writer):
                # The API conventions allow a controller to fill in what the user left unset.
                lost = [path for path in changed if path in old and path not in not_the_users]
                did = f"overwrote {first_few(lost)}" if lost else f"filled in {first_few(changed)}"
                fact = f"{moment.spec_writer} {did if changed else 'changed the spec'}."
                yield Finding(
                    "spec-written", history.subject, fact, event=event, downgraded=not lost
                )
                not_the_users.update(changed)
            else:
                not_the_users.difference_update(changed)
        if moment.annotation_writer is not None and is_operator(moment.annotation_writer):
            old, new = (body["metadata"].get("annotations", {}) for body in (before, moment.body))
            keys = [key for key in old | new if old.get(key) != new.get(key)]
            fact = f"{moment.annotation_writer} wrote {first_few(keys)}."
            fix = KOPF_ANNOTATIONS_FIX if any(map(_KOPF_ANNOTATION.fullmatch, keys)) else None
            yield Finding("state-in-annotations", history.subject, fact, event=event, own_fix=fix)
