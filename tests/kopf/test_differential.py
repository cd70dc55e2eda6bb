"""Generated operators, with and without the call, meet the same events in the same order.

Every call of a handler must be the same in both, and every verdict as docs/kopf.md defines it.
Each kind has the preferred version v2, and the call names v1. Some operators' handlers name no
version, and so serve v2. --storm-seed chooses the operators and the events.
"""

import json
import random
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for
from tests.kopf.support import RECORD, Group, conditions, documented_version, free_form_version

pytestmark = pytest.mark.slow

SOURCE = Path(__file__).with_name("gated_operator.py")
OPERATORS, STEPS, RESTART_AT = 10, 44, 28
LAST_HANDLED = "kopf.zalando.org/last-handled-configuration"
OUTCOMES = ["success"] * 15 + ["temporary"] * 4 + ["permanent"]


def generate_operator(dice):
    handlers = dice.sample(["password", "apply", "refuser", "paint", "parts"], dice.randint(1, 3))
    return {
        "handlers": handlers + [h for h in ("resume", "watch", "clean") if dice.random() < 0.4],
        "field": dice.choice(["spec", "spec.colour"]),
        "watches": dice.choice(["status.conditions", "status.observedGeneration"]),
        "writes": dice.choice([None, "Ready", "Synced"]),
        "guard": dice.random() < 0.3,
        "names_version": dice.random() < 0.5,
    }


class Contract:
    """What the status must say, worked out from the lines of gated_operator.py alone."""

    def __init__(self, operator):
        self.operator, self.lines_read = operator, 0
        self.last_handled, self.called = None, set()  # The handlers of this cycle.
        self.in_deletion = {}  # The outcomes by handler. kopf also calls on.field handlers then.
        self.forget(has_evidence=True)

    def forget(self, has_evidence=False):
        self.failures = {}  # by handler: its outcome, and whether it owes work on a spec change
        self.finished, self.missed = {}, set()
        self.has_evidence, self.before_unhandled = has_evidence, []  # It holds at most one spec.

    def read(self, lines):
        for at, line in enumerate(lines[self.lines_read :], self.lines_read):
            if "end" in line:
                self.missed = self._missed(line["end"])
                self.has_evidence &= bool(self.finished) or self.last_handled == line["end"]
                self._mark_as_handled(line["end"])
                self.finished, self.called = {}, set()
            elif "outcome" in line:
                self._note(lines[at - 1]["call"], lines[at - 1], line["outcome"])
            elif "parent" in line:
                self._note(line["parent"], line, "success")
        self.lines_read = len(lines)

    def _part_for(self, handler, spec):
        if handler == "paint" and self.operator["field"] == "spec.colour":
            return spec["colour"]
        return None if handler == "watch" else spec

    def _missed(self, spec):
        earlier = (h for h, seen in self.finished.items() if seen != self._part_for(h, spec))
        return self.missed | set(earlier)

    def _mark_as_handled(self, spec):
        """kopf does so whether or not it has called a handler for each field that has changed."""
        old, self.last_handled = self.last_handled, spec
        if old == spec:
            return
        handlers, is_asked = set(self.operator["handlers"]), bool(self.called)
        if old:
            is_asked = handlers & {"apply", "refuser", "parts"} or "resume" in self.called
            changed = {f"spec.{name}" for name in spec if spec[name] != old[name]}
            if "paint" in handlers:
                is_asked = is_asked or self.operator["field"] == "spec"
                is_asked = is_asked or changed == {self.operator["field"]}
        if self.before_unhandled == [spec]:
            self.before_unhandled = []
        elif not is_asked:
            self.before_unhandled = self.before_unhandled or [old]

    def _note(self, handler, call, outcome):
        self._mark_as_handled(call["last_handled"])
        self.called.add(handler)
        if call.get("arguments", [None])[0] == "delete":
            self.in_deletion[handler] = outcome
        is_new_spec = call["last_handled"] != call["spec"]
        _, was_for_spec = self.failures.get(handler, (None, False))
        if handler == "refuser" and was_for_spec and not is_new_spec:  # It takes `old`.
            return
        is_for_spec = is_new_spec or was_for_spec
        self.failures.pop(handler, None)
        self.finished.pop(handler, None)
        if outcome != "success":
            self.failures[handler] = outcome, is_for_spec
            return
        self.finished[handler] = self._part_for(handler, call["spec"])
        if handler == "watch":
            return
        has_whole_spec = self.finished[handler] == call["spec"]
        self.has_evidence |= is_for_spec or handler.startswith(("apply", "parts"))
        if is_new_spec:
            self.missed = set() if has_whole_spec else self.missed - {handler}
        if is_for_spec and has_whole_spec:
            self.before_unhandled = []

    def verdict_in_deletion(self):
        for outcome, reason in (("permanent", "HandlerFailed"), ("temporary", "HandlerRetrying")):
            if handlers := {h for h, found in self.in_deletion.items() if found == outcome}:
                return reason, handlers
        return "Deleting", set()

    def verdict(self, spec, last_handled, will_retry):
        """The reason, or None for no claim, and the handlers that the message must name."""
        self._mark_as_handled(last_handled)
        failed = {
            handler
            for handler, (outcome, is_for_spec) in self.failures.items()
            if outcome == "permanent" or (is_for_spec and not will_retry(handler))
        }
        if failed:
            return "HandlerFailed", failed
        if retrying := set(filter(will_retry, self.failures)):
            return "HandlerRetrying", retrying
        if (missed := self._missed(spec)) or self.before_unhandled:
            return "SpecNotHandled", missed
        return "Handled" if self.has_evidence else None, set()


class Pair:
    """One object under the operator with the call, and its twin under the one without."""

    def __init__(self, groups, plural, operator, dice):
        self.operator, self.dice, self.contract = operator, dice, Contract(operator)
        self.specs = [{"size": 0, "colour": 0, "groups": 0}]
        self.things = [group.create(plural, **self.specs[0]) for group in groups]
        self.verdicts, self.events = set(), []
        self.call = self.idle = None

    def settle(self):
        """Waits until a handler is at its gate or kopf is idle, and compares the two."""
        (self.call, self.idle), _ = [
            wait_for(lambda t=thing: standstill(t), "a handler or rest") for thing in self.things
        ]
        ours, twins = ([line | {"version": 0} for line in lines(thing)] for thing in self.things)
        assert ours == twins
        self.contract.read(ours)
        if self.idle and not self.idle.get("is_gone"):
            self._await_verdict()

    def _await_verdict(self):
        body = self.things[0].get()
        spec, generation = body["spec"], body["metadata"]["generation"]
        last = json.loads(body["metadata"].get("annotations", {}).get(LAST_HANDLED, "{}"))

        def will_retry(handler):
            progress = (
                body["metadata"].get("annotations", {}).get(f"kopf.zalando.org/{handler}", "")
            )
            if '"stopped"' in progress:
                return False
            field = self.operator["field"] if handler == "paint" else None
            is_same = {"spec": last.get("spec") == spec}
            is_same["spec.colour"] = last.get("spec", {}).get("colour") == spec["colour"]
            return self.idle["is_retrying"] and not is_same.get(field)

        if "deletionTimestamp" in body["metadata"]:
            reason, handlers = self.contract.verdict_in_deletion()
        else:
            reason, handlers = self.contract.verdict(spec, last.get("spec"), will_retry)
        if reason:
            self.verdicts.add((generation, reason))
        self.events.append(f"expect {reason} {handlers}")

        def is_reported():
            found = summary(latest := self.things[0].get())
            if reason is None:
                is_observed = latest.get("status", {}).get("observedGeneration") == generation
                return not found and (is_observed or self.operator["guard"])
            is_right = (found.get("observedGeneration"), found.get("reason")) == (
                generation,
                reason,
            )
            return is_right and all(handler in found["message"] for handler in handlers)

        wait_for(is_reported, reason or "no claim")
        if not self.operator["guard"] and (
            not self.idle["is_retrying"] or last.get("spec") != spec
        ):
            is_observed = self.things[0].get()["status"].get("observedGeneration") == generation
            assert is_observed != self.idle["is_retrying"]
        # Old kopf can sleep through a change that comes while it reads the one before.
        wait_for(lambda: standstill(self.things[0]), "kopf to see the status")

    def step(self, may_edit=True):
        roll = self.dice.random() if may_edit else 1
        if self.call:
            # Nothing has changed the object under the handler.
            assert self.things[0].get()["metadata"]["resourceVersion"] == self.call["version"]
            if roll < 0.15:
                self._edit()
            self._open_gate()
        elif self.idle["is_retrying"] and roll > 0.5:
            self._end_delay()
        elif not may_edit:
            return
        elif roll < 0.15:
            self.events.append(f"label {(value := self.dice.choice(['a', None]))}")
            for thing in self.things:
                thing.label(tier=value)
        elif roll > 0.6 and self.contract.failures and not self._has_progress():
            self._remove_record()
        else:
            self._edit()

    def _has_progress(self):
        """A failure that kopf still remembers would come back into the record."""
        return '"retries"' in str(self.things[0].get()["metadata"]["annotations"])

    def _edit(self):
        spec = self.specs[-1] | {self.dice.choice(list(self.specs[0])): len(self.specs)}
        is_undone = len(self.specs) > 1 and self.dice.random() < 0.35
        self.specs.append(self.specs[-2] if is_undone else spec)
        self.events.append(f"edit {self.specs[-1]}")
        for thing in self.things:
            thing.edit(**self.specs[-1])

    def _open_gate(self):
        outcome = "success" if self.call["call"] == "watch" else self.dice.choice(OUTCOMES)
        self.events.append(f"{self.call['call']} {outcome}")
        line = len(lines(self.things[0])) - 1
        for thing in self.things:
            thing.order(**{str(line): outcome})
        for thing in self.things:
            wait_for(lambda t=thing: len(lines(t)) > line + 1, "the handler to return")

    def _end_delay(self):
        self.events.append("end of the delay")
        for thing in self.things:
            thing.end_delay()

    def _remove_record(self):
        self.events.append("record removed")
        self.things[0].api.merge(self.things[0].path, {"metadata": {"annotations": {RECORD: None}}})
        self.contract.forget()

    def check_history(self):
        """No version has said anything else in between."""
        said = [summary(body) for body in self.things[0].history()]
        assert {(c["observedGeneration"], c["reason"]) for c in said if c} == self.verdicts


def lines(thing):
    path = thing.group.folder / f"{thing.name}.calls"
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def standstill(thing):
    """The call that waits at its gate, or else kopf's note that it is idle."""
    if (so_far := lines(thing)) and "call" in so_far[-1]:
        return so_far[-1], None
    path = thing.group.folder / f"{thing.name}.idle"
    idle = json.loads(path.read_text()) if path.exists() else {}
    if not (body := thing.api.find(thing.path)):
        return None, {"is_gone": True, "is_retrying": False}
    return idle.get("version") == body["metadata"]["resourceVersion"] and (None, idle)


def summary(body):
    """Our condition that has the reason."""
    found = conditions(body)
    ours = found.get("Handled") or found.get("Ready", {})
    return ours if "observedGeneration" in ours and ours["status"] != "Unknown" else {}


@pytest.fixture
def twin(sandbox, tmp_path_factory):
    group = Group(sandbox, tmp_path_factory.mktemp("twin"))
    yield group
    group.close()


@pytest.mark.timeout(900)
def test_the_call_changes_no_call_of_a_handler_and_every_verdict_is_true(request, group, twin):
    seed = request.config.getoption("--storm-seed")
    seed = str(random.randrange(10**6)) if seed == "random" else seed
    print(f"--storm-seed={seed}")
    dice = random.Random(seed)
    operators = {f"kind{number}s": generate_operator(dice) for number in range(OPERATORS)}
    for plural in operators:
        version = dice.choice([documented_version, free_form_version])()
        group.install(plural, version)
        # The default for observedGeneration comes with the call.
        version["schema"]["openAPIV3Schema"]["properties"]["status"].pop("default", None)
        twin.install(plural, version)
        for side in (group, twin):
            side.add_version(plural)

    def start():
        for side, without in ((group, ""), (twin, "1")):
            side.kill()
            for note in side.folder.glob("*.idle"):
                note.unlink()
            side.start(SOURCE, OPERATORS=json.dumps(operators), WITHOUT=without)

    def for_each(action, **arguments):
        for pair in pairs:
            try:
                action(pair, **arguments)
            except (AssertionError, TimeoutError):
                print(pair.operator, *pair.events, pair.things[0].get(), sep="\n")
                raise

    def finish_calls():
        while any(pair.call for pair in pairs):
            for_each(Pair.step, may_edit=False)
            for_each(Pair.settle)

    start()
    pairs = [Pair((group, twin), *operator, dice) for operator in operators.items()]
    for_each(Pair.settle)
    for step in range(STEPS):
        if step == RESTART_AT:
            finish_calls()
            start()
        else:
            for_each(Pair.step)
        for_each(Pair.settle)
        for pair in pairs:  # The server forgets old versions after a while.
            pair.things[0].history()
    finish_calls()
    for_each(Pair.check_history)

    for pair in pairs:
        for thing in pair.things:
            thing.api.delete(thing.path)
    for_each(Pair.settle)
    finish_calls()
    reasons = {reason for pair in pairs for _, reason in pair.verdicts}
    assert reasons >= {"Handled", "HandlerRetrying", "HandlerFailed", "SpecNotHandled"}
    assert "Traceback" not in group.log()
    print(
        sum("call" in line for pair in pairs for line in lines(pair.things[0])), "calls,", end=" "
    )
    print(sum(len(pair.verdicts) for pair in pairs), "verdicts")
