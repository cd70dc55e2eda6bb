"""Does to one object what users and other controllers do, and judges how its operator answers."""

from collections.abc import Iterator

from specstatus.check.probe.claims import judge_claims
from specstatus.check.probe.observer import Observer
from specstatus.check.probe.specimen import MANAGER, Specimen
from specstatus.check.probe.steps import bad_change, spec, status
from specstatus.check.probe.target import ProbeError
from specstatus.check.report import Report
from specstatus.check.rules.catalog import NotJudged, Verdict
from specstatus.check.rules.history import first_of_each_rule, judge_history, untested_rules
from specstatus.check.rules.reading import generation, wanted_state
from specstatus.check.server import brief
from specstatus.errors import ApiError
from specstatus.resources import Json

# One cause draws one finding: each of these goes unsaid beside any of the others.
_EXPLAINED_BY = {
    "never-ready": {
        "ready-absent",
        "ready-withdrawn",
        "observed-generation-lags",
        "change-ignored",
    },
    "ready-before-rollout": {"ready-withdrawn"},
}


def probe(observer: Observer, change: Json, bad: Json | None) -> Report:
    _check_input(observer.specimen, change, bad)
    verdicts = list(_steps(observer, change, bad))
    history = observer.specimen.history
    verdicts += judge_claims(observer)
    verdicts += judge_history(history, _is_operator, strict=False)
    for rule, reason in untested_rules(history, _is_operator).items():
        verdicts += observer.skip(reason, rule)

    report = Report.of(verdicts, observer.ignored)
    found = {finding.rule for finding in report.findings}
    findings = (one for one in report.findings if not found & _EXPLAINED_BY.get(one.rule, set()))
    unjudged: dict[str, NotJudged] = {}
    for entry in report.not_judged:
        if entry.rule not in found:
            unjudged.setdefault(entry.rule, entry)
    return Report(first_of_each_rule(findings), list(unjudged.values()))


def _steps(observer: Observer, change: Json, bad: Json | None) -> Iterator[Verdict]:
    def optional(step: Iterator[Verdict], *rules: str) -> Iterator[Verdict]:
        """A step that a schema or a missing permission forbids leaves its rules unjudged."""
        if all(rule in observer.ignored for rule in rules):
            return
        try:
            yield from step
        except ApiError as error:
            if error.code in (0, 404):
                raise
            yield from observer.skip(f"The server refused the step: {brief(error)}", *rules)

    yield from spec.creation(observer)
    # Before the change, because many operators write status only when the spec changes.
    yield from optional(status.add_foreign_condition(observer), "foreign-condition-erased")
    yield from spec.change(observer, change)
    yield from optional(spec.rest(observer), "writes-at-rest")
    yield from optional(spec.scale(observer), *spec.SCALE_RULES)
    if bad is not None:
        yield from optional(bad_change.bad_change(observer, bad), *bad_change.RULES)
    yield from optional(status.tamper(observer), "status-not-rebuilt")


def _is_operator(manager: str) -> bool:
    return manager != MANAGER


def _check_input(specimen: Specimen, change: Json, bad: Json | None) -> None:
    before = specimen.history.moments[0].body
    if not generation(before):
        raise ProbeError(f"A {before['kind']} has no metadata.generation to judge status by.")
    patches = {"change": change} | ({} if bad is None else {"bad change": _joined(change, bad)})
    for name, patch in patches.items():
        try:
            after = specimen.rehearse(patch)
        except ApiError as error:
            raise ProbeError(f"The server refuses the {name}: {brief(error)}") from error
        if wanted_state(after) == wanted_state(before):
            raise ProbeError(f"The {name} leaves the sample's spec as it is. Give another value.")
        before = after


def _joined(first: Json, second: Json) -> Json:
    """One merge patch that does what these two do."""
    return first | {
        key: _joined(first[key], value)
        if isinstance(value, dict) and isinstance(first.get(key), dict)
        else value
        for key, value in second.items()
    }
