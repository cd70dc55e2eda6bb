"""Gets each object's State into its status, in a task, so that no handler waits for it."""

import asyncio
import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import kopf

from specstatus import Json, State, reconciling, stalled, status_patch
from specstatus.kopf.calling import call
from specstatus.kopf.writer import StatusWriter

_FIRST_PAUSE = 0.5
_LONGEST_VERDICT_PAUSE = 10
_LONGEST_WRITE_PAUSE = 30


@dataclass
class _Report:
    """On one generation of one object, in one state of its handlers."""

    generation: int
    of_handlers: State
    body: Json  # the latest, for as long as the task runs
    state: State | None = None  # None until the verdict has answered


class Reporter:
    def __init__(self, writer: StatusWriter, verdict: Callable[..., Any] | None) -> None:
        self._writer = writer
        self._verdict = verdict
        self._reports: dict[str | None, tuple[_Report, asyncio.Task[None]]] = {}  # by uid

    def report(self, body: kopf.Body, of_handlers: State, arguments: dict[str, Any]) -> None:
        # kopf puts the next event into the same Body.
        snapshot, generation = copy.deepcopy(dict(body)), body.metadata.get("generation", 0)
        if known := self._reports.get(body.metadata.uid):
            report, task = known
            is_same = (report.generation, report.of_handlers) == (generation, of_handlers)
            # Not to ask the verdict on the echo of our own write: it may never say the same twice.
            if is_same and (report.state is None or status_patch(snapshot, report.state) is None):
                if not task.done():
                    report.body = snapshot
                return
            task.cancel()
        report = _Report(generation, of_handlers, snapshot)
        self._reports[body.metadata.uid] = report, asyncio.create_task(self._run(report, arguments))

    def forget(self, body: kopf.Body) -> None:
        if known := self._reports.pop(body.metadata.uid, None):
            known[1].cancel()

    async def close(self) -> None:
        tasks = [task for _, task in self._reports.values()]
        self._reports.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, report: _Report, arguments: dict[str, Any]) -> None:
        verdict = self._verdict if report.of_handlers.type == "Ready" else None
        pause = _FIRST_PAUSE
        while True:
            state = await _ask(verdict, report, arguments) if verdict else report.of_handlers
            report.state = state
            try:
                is_written = await self._writer.write(arguments["resource"], report.body, state)
            except Exception:  # Nobody awaits this task, so nobody else would say it.
                arguments["logger"].exception("Cannot write the status.")
                is_written = False
            if is_written and (not verdict or state.type == "Ready"):
                report.body = {}
                return
            longest = _LONGEST_VERDICT_PAUSE if is_written else _LONGEST_WRITE_PAUSE
            await asyncio.sleep(min(pause, longest, state.recheck_within or longest))
            pause = min(pause * 2, longest)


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
        return stalled("VerdictFailed", str(error))
    except kopf.TemporaryError as error:
        return reconciling("VerdictRetrying", str(error), failure=True)
    except Exception as error:
        if not report.state or report.state.reason != "VerdictRetrying":
            of_event["logger"].exception("The verdict failed, and will be asked again.")
        return reconciling("VerdictRetrying", f"{type(error).__name__}: {error}", failure=True)
    if isinstance(answer, State):
        return answer
    return stalled("VerdictFailed", f"The verdict returned a {type(answer).__name__}, not a State.")
