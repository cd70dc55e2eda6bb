"""Gets each object's State into its status, in a task, so that no handler waits for it."""

import asyncio
import copy
import math
import time
from dataclasses import dataclass

from specstatus import Json, State
from specstatus.backoff import FREE_ATTEMPTS, NO_ATTEMPTS, Backoff
from specstatus.conditions import SHORTEST_RECHECK
from specstatus.kopf.callbacks import ask
from specstatus.kopf.field_owners import Author, status_of
from specstatus.kopf.options import Options
from specstatus.kopf.shared_status import SharedStatus
from specstatus.kopf.states import Finding
from specstatus.kopf.writer import Outcome, StatusWriter
from specstatus.status import DERIVED_FIELDS

_FIRST_PAUSE = 0.5
_LONGEST_VERDICT_PAUSE = 10
_LONGEST_WRITE_PAUSE = 30
_LONGEST_REPAIR_PAUSE = 60
# If a write of ours is undone sooner than this, another writer is working against us.
_FIGHT_SECONDS = 10


@dataclass
class _Report:
    """On one generation of one object, in one state of its handlers."""

    generation: int
    finding: Finding
    body: Json  # the latest, for as long as the task runs
    first_results: Json | None  # the operator's part of the status, until it has changed once
    task: asyncio.Task[None] | None = None
    is_decided: bool = False  # It is not while the verdict has yet to answer.
    state: State | None = None  # With None, we make no claim.
    stored_at: float | None = None  # None unless our last write still stands
    undone: Backoff = NO_ATTEMPTS  # our writes in a row that somebody soon undid

    def note_undone(self, now: float) -> None:
        if self.stored_at is not None:
            is_fight = now - self.stored_at < _FIGHT_SECONDS
            self.undone = Backoff(self.undone.attempts + 1, now) if is_fight else NO_ATTEMPTS
            self.stored_at = None


class Reporter:
    def __init__(self, writer: StatusWriter, status: SharedStatus, options: Options) -> None:
        self._writer, self.status, self.options = writer, status, options
        self._reports: dict[str, _Report] = {}  # by uid

    def report(self, finding: Finding, event: Json) -> None:
        # kopf puts the next event into the same Body.
        body, generation = copy.deepcopy(dict(event["body"])), event["meta"].get("generation", 0)
        results = {k: v for k, v in status_of(body).items() if k not in DERIVED_FIELDS}
        report = self._reports.get(uid := event["uid"])
        if not report or (report.generation, report.finding) != (generation, finding):
            report = _Report(generation, finding, body, results if self.options.verdict else None)
        elif report.first_results not in (None, results):
            # kopf stores the handlers' results after it has marked the spec as handled.
            report = _Report(generation, finding, body, None)
        # Our own write must not ask the verdict again: it may answer differently.
        elif not report.is_decided or self.status.patch(body, report.state, finding) is None:
            report.finding, report.body = finding, body if report.task else {}
            return
        else:
            report.finding, report.body = finding, body
            report.note_undone(time.monotonic())
        self.suspend(uid)
        self._reports[uid], report.task = report, asyncio.create_task(self._run(report, event))

    def suspend(self, uid: str) -> None:
        """Stop asking and writing, until the next report."""
        if (report := self._reports.pop(uid, None)) and report.task:
            report.task.cancel()

    def forget(self, uid: str) -> None:
        self.suspend(uid)
        self.status.written.pop(uid, None)

    async def close(self) -> None:
        tasks = [report.task for report in self._reports.values() if report.task]
        for uid in list(self._reports):
            self.forget(uid)
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, report: _Report, event: Json) -> None:
        found = report.finding.state
        verdict = self.options.verdict if found is None or found.type == "Ready" else None
        wait, pause = report.undone.pause(time.monotonic(), _LONGEST_REPAIR_PAUSE), _FIRST_PAUSE
        if self._stops_repairing(report):
            wait = math.inf
        while wait < math.inf:
            await asyncio.sleep(wait)
            state, wait = report.finding.state, math.inf
            if verdict:
                state = await ask(verdict, report.body, event, report.state)
                wait = self.options.interval or math.inf
            if state and state.recheck_within is not None:
                wait = min(wait, max(state.recheck_within, SHORTEST_RECHECK))
            report.state, report.is_decided = state, True
            has_failed = await self._write(report, state, event) is Outcome.FAILED
            if has_failed or (verdict and state and state.type != "Ready"):
                longest = _LONGEST_WRITE_PAUSE if has_failed else _LONGEST_VERDICT_PAUSE
                wait, pause = min(wait, pause, longest), min(pause * 2, longest)
            else:
                pause = _FIRST_PAUSE
        report.task, report.body = None, {}

    def _stops_repairing(self, report: _Report) -> bool:
        """Ends a loop: each repair causes an event, on which the operator replaces the list."""
        if report.undone.attempts < FREE_ATTEMPTS:
            return False
        authors = self.status.authors(report.body)
        if not authors.operator_writes_conditions() or authors.conditions_by(Author.HELPER):
            return False
        self.status.warn_once(
            "the operator keeps replacing status.conditions, so report_status has stopped putting "
            "its own back there. Let the operator keep the conditions that it did not write."
        )
        return True

    async def _write(self, report: _Report, state: State | None, event: Json) -> Outcome:
        if time.time() > report.finding.write_before:
            return Outcome.OUTDATED
        try:
            if (patch := self.status.patch(report.body, state, report.finding)) is None:
                return Outcome.STORED
            outcome = await self._writer.write(event["resource"], report.body, patch)
        except Exception:  # Nobody awaits this task, so nobody else would say it.
            event["logger"].exception("Cannot write the status.")
            return Outcome.FAILED
        if outcome is Outcome.STORED:
            if observed := status_of(patch).get("observedGeneration"):
                self.status.written[event["uid"]].observed_generation = observed
            report.stored_at = time.monotonic()
        return outcome
