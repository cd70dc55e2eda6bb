"""Takes many cases through their moves at once, on the same processes."""

import time
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from specstatus.sandbox import wait_for
from tests.generated import checks
from tests.generated.cases import (
    HAND_OVER,
    RELEASE_WATCHES,
    REST,
    Case,
    HoldWatch,
    SetGate,
    is_shared,
)
from tests.generated.checks import Fault
from tests.generated.subjects import Subject

# A wrong state is a fault once it has outlasted so many looks with no pass. We count looks and
# not seconds, because on a busy machine they slow down as the operator does.
PATIENCE = 30


class Failure(NamedTuple):
    fault: Fault
    case: Case  # Up to the check that failed.

    def __str__(self):
        return f"{self.fault}\n{self.case}"


class Batch:
    def __init__(self, sandbox, operators, cases, patience=PATIENCE):
        self._sandbox, self._operators, self._patience = sandbox, operators, patience
        self._subjects = [Subject(sandbox.api, case) for case in cases]
        self._plan = [move if is_shared(move) else None for move in cases[0].moves]
        self._moves_made = 0
        self._gates = {}
        self._failures = {}
        self._mark = sandbox.audit.mark()

    def run(self, with_fresh_process=True):
        """Returns a Failure or None for each case."""
        for subject in self._subjects:
            subject.create()
        self._rest()
        for number, shared in enumerate(self._plan):
            if self._needs_standby(number):
                self._operators.start_standby()
            self._moves_made = number + 1
            if shared:
                self._make_shared_move(shared)
            else:
                self._make_own_moves(number)
        if with_fresh_process:
            self._check_fresh_process()
        self._clean_up()
        return [self._failures.get(subject) for subject in self._subjects]

    @property
    def _sound(self):
        return [subject for subject in self._subjects if subject not in self._failures]

    def _needs_standby(self, number):
        """From the start of a scene that has one, so that it knows the state before the scene."""
        scene = self._plan[number : self._plan.index(REST, number)]
        return any(move == HAND_OVER or getattr(move, "process", "") == "standby" for move in scene)

    def _make_shared_move(self, move):
        if isinstance(move, HoldWatch):
            getattr(self._operators, move.process).hold_watch(move.watch, move.kind)
        elif move == HAND_OVER:
            self._operators.hand_over()
            self._operators.settle()
        elif move == RELEASE_WATCHES:
            self._release_watches()
            self._operators.settle()
        else:
            self._gates.clear()
            self._send_gates()
            self._operators.settle()
            self._release_watches()
            self._rest()

    def _release_watches(self):
        for process in self._operators.running:
            process.proxy.heal()

    def _make_own_moves(self, number):
        for subject in self._sound:
            move = subject.case.moves[number]
            if isinstance(move, SetGate):
                self._gates[subject.namespace] = move.closed
            elif move:
                subject.make(move)
        self._send_gates()
        self._operators.settle()

    def _send_gates(self):
        for process in self._operators.running:
            process.close_gates(self._gates)

    def _rest(self):
        self._wait_for_true_states()
        writes = checks.operators_writes(self._sandbox.audit, self._mark)
        for subject in self._sound:
            subject.end_restore()
            self._fail(subject, checks.wrong_deletion(subject, writes[subject.namespace]))
            subject.record_what_is_asked(is_at_rest=True)

    def _wait_for_true_states(self):
        quiet_looks, passes = Counter(), self._operators.settle()
        for looks_left in reversed(range(2 * self._patience)):
            objects = checks.stored_objects(self._sandbox.api)
            before, passes = passes, self._operators.settle()
            is_at_rest = True
            for subject in self._sound:
                namespace = subject.namespace
                fault = checks.replaced_key(subject, objects[namespace])
                fault = fault or checks.wrong_state(subject, objects[namespace])
                is_quiet = passes.get(namespace) == before.get(namespace)
                quiet_looks[subject] = quiet_looks[subject] + 1 if is_quiet else 0
                if not fault and not is_quiet:
                    fault = Fault(checks.RESTLESS, f"it has had {passes[namespace]}")
                if quiet_looks[subject] >= self._patience or not looks_left:
                    self._fail(subject, fault)
                elif fault:
                    is_at_rest = False
            if is_at_rest:
                return
            time.sleep(0.1)

    def _check_fresh_process(self):
        self._operators.close()
        mark = self._sandbox.audit.mark()
        self._operators.start_afresh()
        namespaces = {each.namespace for each in self._sound}
        wait_for(lambda: namespaces <= self._operators.passes().keys(), "a pass for each", 120)
        for process in self._operators.working:
            process.wait_until_idle()
        writes = checks.operators_writes(self._sandbox.audit, mark)
        for subject in self._sound:
            self._fail(subject, checks.fresh_write(writes[subject.namespace]))

    def _fail(self, subject, fault):
        if fault:
            case = replace(subject.case, moves=subject.case.moves[: self._moves_made])
            self._failures[subject] = Failure(fault, case)
            print(time.strftime("%X"), subject.namespace, fault)
            subject.remove_parent()

    def _clean_up(self):
        for subject in self._sound:
            subject.remove_parent()
        self._operators.settle()
        for subject in self._subjects:
            subject.remove()
