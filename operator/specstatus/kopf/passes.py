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
from specstatus.kopf import scope, visible_status
from specstatus.kopf.callbacks import stable_text
from specstatus.kopf.field_owners import status_of
from specstatus.kopf.record import Attempt, RecordStorage, digest
from specstatus.kopf.reporter import Reporter
from specstatus.kopf.states import Finding, Judge

# No write starts this close to a retry, since kopf before 1.42 could then call the handler twice.
_SECONDS_BEFORE_RETRY = 0.1


class Pass:
    def __init__(
        self, reporter: Reporter, handlers: list[Any], diffbase: object, progress: Any
    ) -> None:
        self._reporter, self._handlers, self._progress_storage = reporter, handlers, progress
        self._ignored = reporter.options.ignored_paths
        self._storage = RecordStorage(diffbase, progress)
        self._progress: dict[str, Json] = {}  # of each handler and subhandler that kopf asked for
        self._selected: list[str] = []
        self._has_called = False
        self._event: Json | None = None
        self._finding: Finding | None = None

    def old_essence(self, essence: Json | None, body: kopf.Body) -> Json | None:
        self._authors = self._reporter.status.authors(body)
        # An earlier release let kopf store our fields too.
        self._old = essence and visible_status.without_ours(essence, self._authors, keep_list=False)
        return self._old

    def new_essence(self, essence: Json, body: kopf.Body) -> Json:
        had_list = "conditions" in status_of(self._old or {})
        return visible_status.without_ours(essence, self._authors, keep_list=had_list)

    def begin(self, cause: Any) -> None:
        """The cause holds the handlers' arguments. Timers and daemons keep the whole body."""
        keep_list = self._authors.operator_writes_conditions()
        visible: Any = visible_status.without_ours(cause.body, self._authors, keep_list=keep_list)
        self._cause, cause.body = cause, kopf.Body(visible)
        self._stored = self._storage.read(cause.body, cause.old, self._ignored)
        # Up to 0.2.0 a failure set this too, and the success of the same field handler cleared it.
        owing = filter(None, map(self._registered, self._stored.still_owed()))
        if not self._stored.uid and not all(map(scope.gets_whole_spec, owing)):
            self._stored.unhandled_since = None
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
        visible_status.put_back(self._authors, self._cause.patch)
        if self._unfinished():
            self._save()
        else:
            self._end_cycle()

    def _note_outcome(self, name: str) -> None:
        progress, handler = self._progress[name], self._registered(name)
        if handler is None:  # A subhandler from a registry of the author's own.
            return
        is_same_spec = digest(self._cause.old, self._ignored) == self._spec
        is_owing = any(self._has_function_of(handler, each) for each in self._record.still_owed())
        if (
            is_owing
            and is_same_spec
            and self._purpose != "delete"
            and scope.acts_on_changes(handler)
        ):
            return  # It was not asked about the edit on which it failed.
        if progress.get("success"):
            self._note_success(name, handler)
        else:
            attempt = Attempt(self._purpose, _message(progress), bool(progress.get("failure")))
            self._record.note_attempt(name, attempt)

    def _note_success(self, name: str, handler: Any) -> None:
        record = self._record
        if handler.id == name and scope.gets_whole_spec(handler):
            for earlier in list(record.attempts):  # Its function may have failed under another id.
                is_redone = self._has_function_of(handler, earlier)
                if is_redone and self._registered(earlier).id not in self._selected:
                    record.attempts[name] = record.attempts.pop(earlier)
        is_for_spec = self._purpose == "spec" or name in record.still_owed()
        record.note_success(name, self._seen_by(name), declared=self._progress)

        if not scope.concerns_spec(handler):
            return
        if is_for_spec or scope.applies_present_spec(handler, self._handlers):
            record.lacks_evidence = False
        if is_for_spec and scope.gets_whole_spec(handler):
            record.unhandled_since = None
        if self._purpose == "spec":
            record.missed = [
                each for each in record.missed if not scope.covers(handler, self._registered(each))
            ]

    def _registered(self, name: str) -> Any:
        return scope.registered_for(name, self._handlers)

    def _has_function_of(self, handler: Any, name: str) -> bool:
        return scope.is_same_function(handler, self._registered(name))

    def _seen_by(self, name: str) -> str:
        return digest(scope.part_for(self._registered(name), self._cause.new), self._ignored)

    def _missed(self) -> list[str]:
        """The handlers that have not seen this spec, if no more of them are going to run."""
        earlier = (
            name
            for name, seen in self._record.succeeded.items()
            if seen not in (self._spec, self._seen_by(name))
        )
        return sorted({*self._record.missed, *earlier})

    def _is_whole_change_selected(self) -> bool:
        """Whether each field that has changed is in the field of one of the selected handlers."""
        fields = [self._registered(name).field for name in self._selected]
        if None in fields or (fields and self._cause.old is None):
            return True
        covered = [*self._ignored, *fields]
        return digest(self._cause.old, covered) == digest(self._cause.new, covered)

    def _unfinished(self) -> list[str]:
        progress = {handler: self._progress[handler] for handler in self._selected}
        return [h for h, p in progress.items() if not p.get("success") and not p.get("failure")]

    def _end_cycle(self) -> None:
        cause, record = self._cause, self._record
        before = digest(cause.old, self._ignored)
        if record.unhandled_since == self._spec:  # The change is undone.
            record.unhandled_since = None
        elif not self._is_whole_change_selected():
            record.unhandled_since = record.unhandled_since or before
        if self._selected:  # Only then does kopf forget which of the handlers have finished.
            record.lacks_evidence |= before != self._spec and not record.succeeded
            record.missed, record.succeeded = self._missed(), {}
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
        is_restored = self._record.uid not in ("", self._cause.body.metadata.uid)
        state = judge.state(self._missed())
        self._finding = Finding(state, judge.handlers_are_done(), is_restored, write_before)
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
