"""Does to one object what users and other controllers do, and judges how its operator answers."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from specstatus.check.probe.specimen import MANAGER, Specimen
from specstatus.check.probe.target import ProbeError
from specstatus.check.rules.catalog import Finding, NotJudged
from specstatus.check.rules.history import first_of_each_rule, judge_history, untested_rules
from specstatus.check.rules.kstatus import spoken_of, verdict, wait_accepts
from specstatus.check.rules.reading import (
    as_dict,
    as_list,
    conditions,
    dig,
    generation,
    holds,
    observed_generation,
    wanted_state,
)
from specstatus.check.rules.snapshot import FOREIGN_TYPE, TIMESTAMP
from specstatus.conditions import timestamp
from specstatus.errors import ApiError
from specstatus.resources import Json

_LABEL = "specstatus.example/probed"
_FORGED_REASON = "ForgedByProbe"


@dataclass(frozen=True)
class Patience:
    """In seconds."""

    timeout: float  # for each answer of the operator
    settle: float  # to go on watching once it looks finished
    rest: float  # of silence that count as being at rest


class Probe:
    def __init__(self, specimen: Specimen, patience: Patience, say: Callable[[str], None]) -> None:
        self._specimen = specimen
        self._patience = patience
        self._say = say
        self._history = specimen.history
        self._ready = specimen.history.ready
        self._subresources = specimen.target.subresources
        self._findings: list[Finding] = []
        self._unjudged: dict[str, str] = {}
        self._expects_ready = True

    def run(self, change: Json) -> tuple[list[Finding], list[NotJudged]]:
        self._check_input(change)
        self._judge_creation()
        # Before the change, because many operators write status only when the spec changes.
        self._add_foreign_condition()
        self._say("Applying the change")
        self._settle(self._specimen.write("change", change))
        self._rest()
        self._scale()
        self._judge_ready_claims()  # Up to here, nothing has disturbed the status.
        self._tamper()

        def is_operator(manager: str) -> bool:
            return manager != MANAGER

        findings = first_of_each_rule(self._findings + judge_history(self._history, is_operator))
        unjudged = untested_rules(self._history, is_operator) | self._unjudged
        for finding in findings:
            unjudged.pop(finding.rule, None)
        subject = self._history.subject
        return findings, [NotJudged(rule, subject, reason) for rule, reason in unjudged.items()]

    def _check_input(self, change: Json) -> None:
        created = self._specimen.body
        if not generation(created):
            raise ProbeError(f"A {created['kind']} has no metadata.generation to judge status by.")
        try:
            changed = self._specimen.rehearse(change)
        except ApiError as error:
            raise ProbeError(f"The server refuses the change: {error}") from error
        if wanted_state(changed) == wanted_state(created):
            raise ProbeError("The change leaves the sample's spec as it is. Give another value.")

    def _judge_creation(self) -> None:
        specimen = self._specimen
        if "." not in specimen.target.kind.group:
            self._skip("kstatus has its own rules for built-in kinds.", "finished-before-observed")
        elif verdict(specimen.body) == "Current":
            self._find("finished-before-observed", "kstatus calls the new object Current.", 0)
        timeout = self._patience.timeout
        if not specimen.until(lambda: self._answered(0), timeout, "the operator's first write"):
            raise ProbeError(
                f"Nothing wrote to {specimen.target} in {timeout:g} s. Is the operator running, "
                "does it watch this namespace, and can it write status?"
            )
        self._settle(0)
        if "status" not in self._subresources:
            self._find("status-subresource-missing", "The kind has no status subresource.", 0)
        if observed_generation(specimen.body.get("status")) is None:
            self._find("observed-generation-absent", "The status has no observedGeneration.")
        if self._ready not in conditions(specimen.body):
            self._expects_ready = False
            self._find("ready-absent", f"There is no {self._ready} condition after {timeout:g} s.")

    def _settle(self, since: int) -> None:
        """Wait until the operator has finished with the write at event `since`, and stays so."""
        specimen, deadline = self._specimen, time.monotonic() + self._patience.timeout
        what = f"{self._ready} at generation {generation(specimen.body)}"
        while specimen.until(lambda: self._finished(since), deadline - time.monotonic(), what):
            # A Ready that came too soon is withdrawn in this time.
            specimen.until(lambda: False, self._patience.settle, "second thoughts")
            if self._finished(since):
                return
        body = specimen.body
        if not self._lags(body):
            return
        current = spoken_of(body, self._ready) == generation(body)
        if current and not holds(body, self._ready) and not holds(body, "Stalled"):
            # Flux, for one, moves the status's own number only when the work has ended.
            self._skip("The operator was still at work.", "observed-generation-lags")
        else:
            self._find(
                "observed-generation-lags",
                f"After {self._patience.timeout:g} s, observedGeneration has not reached "
                f"{generation(body)}.",
            )

    def _lags(self, body: Json) -> bool:
        numbers = observed_generation(body.get("status")), spoken_of(body, self._ready)
        return any(number is not None and number < generation(body) for number in numbers)

    def _answered(self, since: int) -> bool:
        later = range(since + 1, len(self._history.moments))
        return any(self._specimen.action(event) is None for event in later)

    def _finished(self, since: int) -> bool:
        body = self._specimen.body
        if self._lags(body) or not self._answered(since):
            return False
        return holds(body, self._ready) or holds(body, "Stalled") or not self._expects_ready

    def _add_foreign_condition(self) -> None:
        self._say("Adding another controller's condition")
        with self._unless_refused("foreign-condition-erased"):
            foreign = {
                "type": FOREIGN_TYPE,
                "status": "True",
                "reason": "Probed",
                "message": "Stands for the condition of another controller.",
                "lastTransitionTime": timestamp(datetime.now(UTC)),
            }
            self._write_conditions("add a condition", lambda entries: [*entries, foreign])

    def _rest(self) -> None:
        specimen, rest = self._specimen, self._patience.rest
        self._say(f"Changing a label, then watching for {rest:g} s at rest")
        event = specimen.write("change a label", {"metadata": {"labels": {_LABEL: "true"}}})
        deadline = time.monotonic() + self._patience.timeout

        def is_written() -> bool:
            return specimen.last_event > event

        while specimen.until(is_written, rest, "writes at rest"):
            event += 1
            before, after = self._history.moments[event - 1 : event + 1]
            if _without_clocks(before.body) == _without_clocks(after.body):
                self._find("writes-at-rest", "This write changed nothing but times.", event)
                return
            if time.monotonic() > deadline:
                if self._finished(0):
                    self._find("writes-at-rest", f"The writes never paused for {rest:g} s.", event)
                else:
                    self._skip("The object never came to rest.", "writes-at-rest")
                return

    def _scale(self) -> None:
        rules = ("replicas-no-default", "selector-missing", "selector-invalid")
        if "scale" not in self._subresources:
            self._skip("The kind has no scale subresource.", *rules)
            return
        self._say("Scaling up by one through /scale")
        specimen = self._specimen
        with self._unless_refused(*rules):
            try:
                scale = specimen.api.get(f"{specimen.target.path}/scale")
            except ApiError as error:
                if error.code == 500 and "spec replicas field" in error.message:
                    self._find("replicas-no-default", f"{error.message}.")
                raise
            self._judge_selector(dig(scale, "status", "selector"))
            with self._unless_refused("observed-generation-lags", doing="the write to /scale"):
                more = {"spec": {"replicas": (dig(scale, "spec", "replicas") or 0) + 1}}
                self._settle(specimen.write("scale", more, "scale"))

    def _judge_selector(self, selector: str | None) -> None:
        if not selector:
            self._skip("There is no selector.", "selector-missing", "selector-invalid")
            if self._finished(0):
                self._find("selector-missing", "/scale shows no selector.")
            return
        target = self._specimen.target
        try:  # The server parses it with the code that an autoscaler uses.
            ours = f"metadata.name={target.name}"
            self._specimen.api.get(target.collection, labelSelector=selector, fieldSelector=ours)
        except ApiError as error:
            if error.code != 400:
                raise
            self._find("selector-invalid", f"The selector {selector!r} does not parse: {error}.")

    def _judge_ready_claims(self) -> None:
        ready, wait = self._ready, f"`kubectl wait --for=condition={self._ready}`"

        def claims(body: Json, number: int) -> bool:
            # kstatus reads the first of these, and kubectl the second.
            numbers = observed_generation(body.get("status")), spoken_of(body, ready)
            return holds(body, ready) and number in numbers

        was_ready_at_a_change = claimed_a_change = False
        for event, (before, moment) in enumerate(pairwise(self._history.moments), 1):
            body, number = moment.body, generation(moment.body)
            if self._specimen.action(event) in ("change", "scale") and holds(body, ready):
                was_ready_at_a_change = True
                if wait_accepts(body, ready):
                    self._find("stale-ready", f"{wait} takes the old True for the new spec.", event)
            if claims(before.body, number) and not holds(body, ready):
                fact = f"{ready} was True for generation {number}, and then was not."
                self._find("ready-withdrawn", fact, event)
            claimed_a_change |= number > 1 and claims(body, number)
        if not was_ready_at_a_change:
            self._skip(f"{ready} was not True when the spec changed.", "stale-ready")
        if not claimed_a_change:
            self._skip(f"{ready} was never claimed for a changed spec.", "ready-withdrawn")

    def _tamper(self) -> None:
        with self._unless_refused("status-not-rebuilt"):
            if self._ready not in conditions(self._specimen.body) or self._forge():
                self._wipe()

    def _forge(self) -> bool:
        self._say(f"Forging {self._ready}")
        lie = {
            "status": "False" if holds(self._specimen.body, self._ready) else "True",
            "reason": _FORGED_REASON,
        }

        def forged(entries: list[Json]) -> list[Json]:
            return [one | lie if dig(one, "type") == self._ready else one for one in entries]

        def is_repaired() -> bool:
            now = conditions(self._specimen.body).get(self._ready, {})
            return any(now.get(key) != value for key, value in lie.items())

        event = self._write_conditions(f"forge {self._ready}", forged)
        return self._expect_repair(is_repaired, f"The forged {self._ready} still stands", event)

    def _wipe(self) -> None:
        self._say("Wiping the status")
        specimen = self._specimen
        before = specimen.body
        event = specimen.write("wipe status", {"status": None}, self._status_endpoint)
        left = as_dict(self._history.moments[event].body.get("status"))
        had = as_dict(before.get("status"))
        lost = {key for key in had if had[key] != left.get(key)}
        if conditions(before).keys() <= {FOREIGN_TYPE}:
            lost.discard("conditions")
        if not lost:
            self._skip("The operator had written no status.", "status-not-rebuilt")
            return

        # Other fields may rightly differ: the world moves on, and some tell of the past.
        def is_rebuilt() -> bool:
            status = as_dict(specimen.body.get("status"))
            back = {key for key in lost if status.get(key) != left.get(key)}
            has_ready = self._ready in conditions(specimen.body)
            if self._ready in conditions(before) and not has_ready:
                return False
            return bool(back) and "observedGeneration" not in lost - back

        self._expect_repair(is_rebuilt, "The wiped status is not back", event)

    def _expect_repair(self, is_repaired: Callable[[], bool], fact: str, event: int) -> bool:
        timeout = self._patience.timeout
        repaired = self._specimen.until(is_repaired, timeout, "the status to be put right")
        if not repaired:
            self._find("status-not-rebuilt", f"{fact} after {timeout:g} s.", event)
        return repaired

    @property
    def _status_endpoint(self) -> str | None:
        return "status" if "status" in self._subresources else None

    def _write_conditions(self, action: str, edit: Callable[[list[Json]], list[Json]]) -> int:
        specimen, deadline = self._specimen, time.monotonic() + self._patience.timeout
        while True:
            patch = {
                "metadata": {"resourceVersion": specimen.body["metadata"]["resourceVersion"]},
                "status": {"conditions": edit(as_list(dig(specimen.body, "status", "conditions")))},
            }
            try:
                return specimen.write(action, patch, self._status_endpoint)
            except ApiError as error:
                if error.code != 409 or time.monotonic() > deadline:
                    raise
                specimen.catch_up()

    @contextmanager
    def _unless_refused(self, *rules: str, doing: str = "the step") -> Iterator[None]:
        """A step that a schema or missing rights forbid leaves its rules unjudged."""
        try:
            yield
        except ApiError as error:
            if error.code in (0, 404):
                raise
            self._skip(f"The server refused {doing}: {error}", *rules)

    def _find(self, rule: str, fact: str, event: int | None = None) -> None:
        event = self._specimen.last_event if event is None else event
        self._findings.append(Finding(rule, self._history.subject, fact, event=event))

    def _skip(self, reason: str, *rules: str) -> None:
        self._unjudged |= dict.fromkeys(rules, reason)


def _without_clocks(body: Json) -> str:
    bookkeeping = dict.fromkeys(("resourceVersion", "generation", "managedFields"))
    text = json.dumps(body | {"metadata": body["metadata"] | bookkeeping}, sort_keys=True)
    return TIMESTAMP.sub("", text)
