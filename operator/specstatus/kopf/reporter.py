"""Gets each object's State into its status, in a task, so that no handler waits for it."""

import asyncio
import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import kopf

from specstatus import Json, State, reconciling, stalled
from specstatus.conditions import SHORTEST_RECHECK
from specstatus.kopf.calling import call
from specstatus.kopf.guest import Guest
from specstatus.kopf.messages import stable_text
from specstatus.kopf.options import Options
from specstatus.kopf.writer import Outcome, StatusWriter

_FIRST_PAUSE = 0.5
_LONGEST_VERDICT_PAUSE = 10
_LONGEST_WRITE_PAUSE = 30
_LONGEST_REPAIR_PAUSE = 60
# If a write of ours is undone sooner than this, another writer is working against us.
_FIGHT_SECONDS = 10
_MAX_REPAIRS_IN_A_ROW = 3


@dataclass
class _Report:
    """On one generation of one object, in one state of its handlers."""

    generation: int
    of_handlers: State
    handlers_are_done: bool
    body: Json  # the latest, for as long as the task runs
    state: State | None = None  # None until the verdict has answered
    stored_at: float = -math.inf
    is_undone: bool = False  # the status was changed after our last write
    repairs: int = 0  # in a row, each soon undone
    pause_until: float = -math.inf


class Reporter:
    def __init__(self, writer: StatusWriter, guest: Guest, options: Options) -> None:
        self._writer, self._guest, self._options = writer, guest, options
        self._reports: dict[str | None, tuple[_Report, asyncio.Task[None]]] = {}  # by uid

    def report(
        self,
        body: kopf.Body,
        of_handlers: State,
        handlers_are_done: bool,
        arguments: dict[str, Any],
    ) -> None:
        self._guest.start_tracking(body)
        # kopf puts the next event into the same Body.
        snapshot, generation = copy.deepcopy(dict(body)), body.metadata.get("generation", 0)
        report = _Report(generation, of_handlers, handlers_are_done, snapshot)
        if known := self._reports.get(body.metadata.uid):
            last, task = known
            subject = (last.generation, last.of_handlers, last.handlers_are_done)
            if subject == (generation, of_handlers, handlers_are_done):
                # Our own write must not ask the verdict again: it may answer differently.
                if last.state is None or self._patch(last, snapshot, last.state) is None:
                    if not task.done():
                        last.body = snapshot
                    return
                report, last.body = last, snapshot
                _pause_if_undone_again(report)
            task.cancel()
        self._reports[body.metadata.uid] = report, asyncio.create_task(self._run(report, arguments))

    def forget(self, body: kopf.Body) -> None:
        self._guest.forget(body)
        if known := self._reports.pop(body.metadata.uid, None):
            known[1].cancel()

    async def close(self) -> None:
        tasks = [task for _, task in self._reports.values()]
        self._reports.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, report: _Report, arguments: dict[str, Any]) -> None:
        if self._stops_repairing(report):
            return
        if (wait := report.pause_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        verdict = self._options.verdict if report.of_handlers.type == "Ready" else None
        interval = self._options.interval or math.inf
        pause = _FIRST_PAUSE
        while True:
            state = await _ask(verdict, report, arguments) if verdict else report.of_handlers
            report.state = state
            has_failed = await self._write(report, state, arguments) is Outcome.FAILED
            wait = interval if verdict else math.inf
            if state.recheck_within is not None:
                wait = min(wait, max(state.recheck_within, SHORTEST_RECHECK))
            if has_failed or (verdict and state.type != "Ready"):
                longest = _LONGEST_WRITE_PAUSE if has_failed else _LONGEST_VERDICT_PAUSE
                wait, pause = min(wait, pause, longest), min(pause * 2, longest)
            else:
                pause = _FIRST_PAUSE
            if wait == math.inf:
                report.body = {}
                return
            await asyncio.sleep(wait)

    def _stops_repairing(self, report: _Report) -> bool:
        """Ends a loop: each repair causes an event, on which the operator replaces the list."""
        if report.repairs < _MAX_REPAIRS_IN_A_ROW or not report.is_undone:
            return False
        if not self._guest.is_dropped_by_operator(report.body):
            return False
        self._guest.warn_once(
            "the operator keeps replacing status.conditions, so report_status has stopped putting "
            "its own back there. Let the operator keep the conditions that it did not write."
        )
        return True

    async def _write(self, report: _Report, state: State, arguments: dict[str, Any]) -> Outcome:
        body = report.body
        try:
            if (patch := self._patch(report, body, state)) is None:
                return Outcome.STORED
            outcome = await self._writer.write(arguments["resource"], body, patch)
        except Exception:  # Nobody awaits this task, so nobody else would say it.
            arguments["logger"].exception("Cannot write the status.")
            return Outcome.FAILED
        if outcome is Outcome.STORED:
            self._guest.note_stored(body, patch)
            report.repairs += report.is_undone
            report.stored_at, report.is_undone = time.monotonic(), False
        return outcome

    def _patch(self, report: _Report, body: Json, state: State) -> Json | None:
        return self._guest.patch(body, state, handlers_are_done=report.handlers_are_done)


def _pause_if_undone_again(report: _Report) -> None:
    if report.is_undone or report.stored_at == -math.inf:
        return
    report.is_undone, now = True, time.monotonic()
    if now - report.stored_at > _FIGHT_SECONDS:
        report.repairs = 0
    elif report.repairs:
        doubled = _FIRST_PAUSE * 2 ** min(report.repairs - 1, 10)
        report.pause_until = now + min(doubled, _LONGEST_REPAIR_PAUSE)


async def _ask(verdict: Callable[..., Any], report: _Report, of_event: dict[str, Any]) -> State:
    body = kopf.Body(cast(kopf.RawBody, copy.deepcopy(report.body)))
    arguments = {name: value for name, value in of_event.items() if name != "patch"} | {
        "body": body,
        "spec": body.spec,
        "status": body.status,
        "meta": body.metadata,
        "labels": body.metadata.labels,
        "annotations": body.metadata.annotations,
    }
    try:
        answer = await call(verdict, arguments)
    except kopf.PermanentError as error:
        return stalled("VerdictFailed", stable_text(str(error)))
    except kopf.TemporaryError as error:
        return reconciling("VerdictRetrying", stable_text(str(error)), failure=True)
    except Exception as error:
        if not report.state or report.state.reason != "VerdictRetrying":
            of_event["logger"].exception("The verdict failed, and will be asked again.")
        message = stable_text(f"{type(error).__name__}: {error}")
        return reconciling("VerdictRetrying", message, failure=True)
    if isinstance(answer, State):
        return answer
    return stalled("VerdictFailed", f"The verdict returned a {type(answer).__name__}, not a State.")
