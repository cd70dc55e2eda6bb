"""Does to one object what users and other controllers do, and judges how its operator answers."""

from collections.abc import Iterator
from itertools import pairwise

from specstatus.check.probe.local_operator import LocalOperator
from specstatus.check.probe.observer import Observer
from specstatus.check.probe.readiness import claims, turns_ready
from specstatus.check.probe.specimen import MANAGER, Specimen
from specstatus.check.probe.steps import bad_change, spec, status
from specstatus.check.probe.target import NoStatusError, ProbeError
from specstatus.check.report import Report
from specstatus.check.rules.catalog import Finding, Judgement, NotJudged
from specstatus.check.rules.dropped_writes import dropped_writes
from specstatus.check.rules.fields import generation, wanted_state
from specstatus.check.rules.history import first_of_each_rule, judge_history, untested_rules
from specstatus.check.server import brief
from specstatus.errors import ApiError
from specstatus.plain_json import merged
from specstatus.resources import Json

_DROPPED = "status-write-dropped"
# Each says that something did not appear in the status, which a dropped write may explain.
_NEED_EVERY_WRITE = {
    "ready-absent",
    "never-ready",
    "change-ignored",
    "observed-generation-absent",
    "observed-generation-lags",
    "bad-change-unexplained",
    "bad-change-not-recovered",
    "status-not-rebuilt",
}
# One cause gets one finding. A rule here is left out if one in its set was found too.
_EXPLAINED_BY = {
    "never-ready": {
        "ready-absent",
        "ready-withdrawn",
        "observed-generation-lags",
        "change-ignored",
    },
    "ready-before-rollout": {"ready-withdrawn"},
}


def probe(
    observer: Observer, change: Json, bad: Json | None, local: LocalOperator | None
) -> Report:
    """Create the object, drive it and delete it. `local` is the operator that --run started."""
    try:
        judgements = _drive(observer, change, bad)
    except NoStatusError:
        report = Report.of(_judge_writes(observer, local), observer.ignored)
        if not report.exit_code(strict=False):
            raise
        reason = "The server stored no status of the operator."
        return Report(first_of_each_rule(report.findings), observer.skip(reason, "all"))
    # After the deletion, since the operator's clean-up may write status too.
    judgements += _judge_writes(observer, local)
    return _one_finding_for_each_cause(Report.of(judgements, observer.ignored))


def _drive(observer: Observer, change: Json, bad: Json | None) -> list[Judgement]:
    with observer.children, observer.specimen:
        _check_input(observer.specimen, change, bad)
        judgements = list(_steps(observer, change, bad))
        observer.children.close()  # Their deletion is no part of the timeline.
    history = observer.specimen.history
    judgements += _judge_claims(observer)
    judgements += judge_history(history, _is_operator, strict=False)
    for rule, reason in untested_rules(history, _is_operator).items():
        judgements += observer.skip(reason, rule)
    return judgements


def _judge_writes(observer: Observer, local: LocalOperator | None) -> Iterator[Judgement]:
    specimen = observer.specimen
    if local is None:
        yield from observer.skip("Only with --run can the probe see the requests.", _DROPPED)
        return
    has_subresource = bool(specimen.target.status_subresource)
    found = list(dropped_writes(local.writes_to(specimen.target), _is_operator, has_subresource))
    lost = [one for one in found if has_subresource and not one.is_repeated]
    if named := lost or found:
        facts = " ".join(dict.fromkeys(one.fact for one in named))
        event = specimen.event_at(named[0].write.stored)
        yield Finding(_DROPPED, specimen.history.subject, facts, event=event, downgraded=not lost)
    if local.has_unlogged_writes:
        yield from observer.skip("The server could not log a request in YAML.", _DROPPED)


def _one_finding_for_each_cause(report: Report) -> Report:
    if any(one.rule == _DROPPED and one.severity == "error" for one in report.findings):
        reason = "A dropped status write may be why this failed. Fix that, and probe again."
        uncertain = [one for one in report.findings if one.rule in _NEED_EVERY_WRITE]
        report = Report(
            [one for one in report.findings if one not in uncertain],
            [NotJudged(one.rule, one.subject, reason) for one in uncertain] + report.not_judged,
        )
    found = {finding.rule for finding in report.findings}
    findings = (one for one in report.findings if not found & _EXPLAINED_BY.get(one.rule, set()))
    unjudged: dict[str, NotJudged] = {}
    for entry in report.not_judged:
        if entry.rule not in found:
            unjudged.setdefault(entry.rule, entry)
    return Report(first_of_each_rule(findings), list(unjudged.values()))


def _steps(observer: Observer, change: Json, bad: Json | None) -> Iterator[Judgement]:
    def optional(step: Iterator[Judgement], *rules: str) -> Iterator[Judgement]:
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
    patches = {"change": change} | ({} if bad is None else {"bad change": merged(change, bad)})
    for name, patch in patches.items():
        try:
            after = specimen.dry_run(patch)
        except ApiError as error:
            raise ProbeError(f"The server refuses the {name}: {brief(error)}") from error
        if wanted_state(after) == wanted_state(before):
            raise ProbeError(f"The {name} leaves the sample's spec as it is. Give another value.")
        before = after


def _judge_claims(observer: Observer) -> Iterator[Judgement]:
    """Each time that the object said it was ready, up to the first forgery."""
    ready, specimen = observer.ready, observer.specimen
    was_ready = was_ready_at_a_change = claimed_a_change = is_claimed = False
    bad_generation = None  # It has rules of its own.
    for event, (before, moment) in enumerate(pairwise(specimen.history.moments), 1):
        body, number = moment.body, generation(moment.body)
        action = specimen.action(event) or ""
        if action.startswith((status.FORGE, status.WIPE)):
            break
        if action == bad_change.ACTION:
            bad_generation = number
        if number == bad_generation:
            continue
        if action in ("change", "scale") and ready.holds(body):
            was_ready_at_a_change = True
            if ready.wait_returns(body):
                fact = f"`kubectl wait` for {ready.name} returns before the operator has looked."
                yield observer.find("stale-ready", fact, event)
        is_claimed &= number == generation(before.body)
        if (is_claimed or claims(ready, before.body, number)) and not ready.holds(body):
            fact = f"{ready.name} held for generation {number}, and then did not."
            yield observer.find("ready-withdrawn", fact, event)
        is_claimed = (is_claimed and ready.holds(body)) or turns_ready(ready, before.body, body)
        was_ready |= ready.holds(body)
        claimed_a_change |= number > 1 and (is_claimed or claims(ready, body, number))

    if not was_ready:
        rules = ("stale-ready", "ready-withdrawn", "ready-before-rollout")
        yield from observer.skip("The object was never ready.", *rules)
    if not was_ready_at_a_change:
        yield from observer.skip("The object was not ready when its spec changed.", "stale-ready")
    if not claimed_a_change:
        yield from observer.skip("No changed spec was ever called ready.", "ready-withdrawn")
    if observer.children.hidden:
        yield from observer.skip(spec.hidden_children(observer), "ready-before-rollout")
    if not any(child.is_judged for child in observer.children.events):
        reason = "The object owns no Deployment, StatefulSet or DaemonSet."
        yield from observer.skip(reason, "ready-before-rollout")
