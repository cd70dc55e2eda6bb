"""One pass of kopf over one version of an object.

kopf compares the object's essence (all but its status and system fields) with the last handled
one, selects handlers, calls some, and sends their progress in one patch. The record goes into that
same patch. The status is reported only from a pass that leaves no handler due, and the write
carries this version's resourceVersion. So it cannot land under a handler.
"""

import copy
import math
import time
from datetime import UTC, datetime
from typing import Any

import kopf

from specstatus import Json
from specstatus.kopf import hiding
from specstatus.kopf.authors import status_of
from specstatus.kopf.callbacks import stable_text
from specstatus.kopf.record import Attempt, RecordStorage, digest, registered_for
from specstatus.kopf.reporter import Reporter
from specstatus.kopf.states import Finding, Judge

# No write starts this close to a retry, since kopf before 1.42 could then call the handler twice.
_SECONDS_BEFORE_RETRY = 0.1


class Pass:
    def __init__(
        self, reporter: Reporter, handlers: list[Any], diffbase: object, progress: Any
    ) -> None:
        self._reporter, self._handlers, self._progress_storage = reporter, handlers, progress
        self._ignored = reporter.options.ignore_fields
        self._storage = RecordStorage(diffbase, progress)
        self._progress: dict[str, Json] = {}  # of each handler and subhandler that kopf asked for
        self._selected: list[str] = []
        self._has_called = False
        self._event: Json | None = None
        self._finding: Finding | None = None

    def old_essence(self, essence: Json | None, body: kopf.Body) -> Json | None:
        self._authors = self._reporter.status.authors(body)
        # An earlier release let kopf store our fields too.
        self._old = essence and hiding.without_ours(essence, self._authors, keep_list=False)
        return self._old

    def new_essence(self, essence: Json, body: kopf.Body) -> Json:
        had_list = "conditions" in status_of(self._old or {})
        return hiding.without_ours(essence, self._authors, keep_list=had_list)

    def begin(self, cause: Any) -> None:
        """The cause holds the handlers' arguments. Timers and daemons keep the whole body."""
        keep_list = self._authors.operator_writes_conditions()
        visible: Any = hiding.without_ours(cause.body, self._authors, keep_list=keep_list)
        self._cause, cause.body = cause, kopf.Body(visible)
        self._stored = self._storage.read(cause.body, cause.old, self._ignored)
        self._record = copy.deepcopy(self._stored)
        self._spec = digest(cause.new, self._ignored)
        self._purpose = "spec" if digest(cause.old) != digest(cause.new) else "other"
        if cause.body.metadata.deletion_timestamp:
            self._purpose = "delete"

    def note_event(self, arguments: Json) -> None:
        """The object has passed the filters of report_status."""
        self._event = arguments
        self._send()

    def note_match(self, matches: bool) -> None:
        if self._cause.reason == kopf.Reason.GONE:
            self._reporter.forget(self._cause.body.metadata.uid)
        elif not matches or self._cause.reason in (kopf.Reason.NOOP, kopf.Reason.FREE):
            self._report()

    def note_selected(self, handlers: list[str]) -> None:
        self._selected = handlers
        for handler in handlers:
            progress = self._progress_storage.fetch(key=handler, body=self._cause.body) or {}
            self._progress[handler] = progress
            if progress.get("message") and handler not in self._record.attempts:
                self._note_outcome(handler)  # It failed before there was a record.
        if not (unfinished := self._unfinished()):
            self._end_cycle()
        elif (retry_at := min(_due_at(self._progress[h]) for h in unfinished)) > time.time():
            self._report(write_before=retry_at - _SECONDS_BEFORE_RETRY)
        else:
            self._reporter.suspend(self._cause.body.metadata.uid)

    def note_fetched(self, handler: str, progress: Json) -> None:
        self._progress[handler] = progress

    def note_stored(self, handler: str, progress: Json) -> None:
        before, self._progress[handler] = self._progress.get(handler, {}), progress
        # kopf also stores the progress of handlers that it has not called. `retries` counts calls.
        if (progress.get("retries") or 0) > (before.get("retries") or 0):
            self._note_outcome(handler)
            self._has_called |= handler in self._selected

    def note_flushed(self) -> None:
        if not self._has_called:  # Only subhandlers have returned so far.
            return
        self._has_called = False
        hiding.put_back(self._authors, self._cause.patch)
        if self._unfinished():
            self._save()
        else:
            self._end_cycle()

    def _note_outcome(self, handler: str) -> None:
        progress = self._progress[handler]
        if progress.get("success"):
            for name in [name for name in self._record.attempts if self._redoes(handler, name)]:
                self._record.attempts[handler] = self._record.attempts.pop(name)
            self._record.note_success(handler, self._purpose, self._spec, declared=self._progress)
        else:
            attempt = Attempt(self._purpose, _message(progress), bool(progress.get("failure")))
            self._record.note_attempt(handler, attempt)

    def _redoes(self, handler: str, earlier: str) -> bool:
        """Whether it gives the whole spec to the function that failed under another id."""
        new, old = (registered_for(name, self._handlers) for name in (handler, earlier))
        if not new or not old or new.id != handler or old.id in self._selected:
            return False
        return (new.fn, new.param) == (old.fn, old.param) and new.field in (None, ("spec",))

    def _unfinished(self) -> list[str]:
        progress = {handler: self._progress[handler] for handler in self._selected}
        return [h for h, p in progress.items() if not p.get("success") and not p.get("failure")]

    def _end_cycle(self) -> None:
        cause, record = self._cause, self._record
        record.end_cycle(digest(cause.old, self._ignored), self._spec, bool(self._selected))
        record.last_handled = digest(cause.new)
        # If kopf's patch changes nothing, no further pass comes in which we could report.
        is_over = cause.reason == kopf.Reason.RESUME or (cause.deleted and not self._selected)
        if is_over and record == self._stored:
            self._report()
        else:
            self._save()

    def _save(self) -> None:
        if self._record != self._stored:
            self._storage.write(self._record, self._cause.body, self._cause.patch)

    def _report(self, write_before: float = math.inf) -> None:
        command = self._storage.removal_command(self._cause.resource, self._cause.body)
        judge = Judge(self._record, self._purpose, self._handlers, self._unfinished(), command)
        self._finding = Finding(judge.state(self._spec), judge.handlers_are_done(), write_before)
        self._send()

    def _send(self) -> None:
        """Which of the two comes first depends on the version of kopf."""
        if self._event and self._finding:
            self._reporter.report(self._finding, self._event)


def _due_at(progress: Json) -> float:
    if not progress.get("delayed"):
        return 0
    moment = datetime.fromisoformat(progress["delayed"])
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _message(progress: Json) -> str:
    # kopf stores str(exception). That is "None" for the one by which a parent awaits subhandlers.
    message = progress.get("message")
    if message == "None" and progress.get("subrefs") and not progress.get("failure"):
        return ""
    return stable_text(message) if message and message != "None" else "(no message)"
