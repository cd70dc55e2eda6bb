"""What the record means for an object on which no handler is due."""

from dataclasses import dataclass, field
from typing import Any

import kopf

from specstatus import State
from specstatus.kopf.reasons import Reason
from specstatus.kopf.record import NO_SPEC, Record
from specstatus.kopf.scope import acts_on_changes, registered_for

_NO_HANDLER_MATCHES = (
    "No handler matches a field that has changed in the spec. If a timer, a daemon or another "
    "handler applies it, name the field in ignore_fields= of report_status. Otherwise give the "
    "operator a handler for it, or put the whole spec back as it was before that change."
)
_NO_HANDLER_SUCCEEDED = (
    "kopf counts this spec as handled, but no handler has succeeded on it. If the object is a copy "
    "of another, create it again without kopf's annotations."
)


@dataclass(frozen=True)
class Finding:
    state: State | None  # None if there is no evidence either way.
    handlers_are_done: bool  # None will run again for this spec, unless something new happens.
    is_restored: bool  # The record is that of an earlier object with this name.
    write_before: float = field(compare=False)  # by the wall clock, as kopf's delays are


@dataclass(frozen=True)
class Judge:
    record: Record
    purpose: str  # what kopf would call a handler for, in the words of Attempt.cause
    handlers: list[Any]  # all that are registered for the kind
    delayed: list[str]  # those that kopf will retry
    removal_command: str

    def handlers_are_done(self) -> bool:
        return not self.delayed and self.purpose == "other"

    def state(self, missed: list[str]) -> State | None:
        if failure := self._failure():
            return failure
        if self.purpose == "delete":
            return Reason.DELETING.saying("The object is being deleted.")
        if self.delayed:
            return Reason.HANDLING.saying("A handler will be tried again.")
        if self.purpose == "spec":
            return Reason.HANDLING.saying("The filters of every handler leave this object out.")
        if missed:
            problem = (
                f"{', '.join(missed)} finished on an earlier spec, and kopf has marked this one as "
                "handled. An update clears this if its handler gets the whole spec, or the same "
                "field, and succeeds."
            )
            return Reason.SPEC_NOT_HANDLED.saying(self._with_command(problem))
        if since := self.record.unhandled_since:
            problem = _NO_HANDLER_SUCCEEDED if since == NO_SPEC else _NO_HANDLER_MATCHES
            return Reason.SPEC_NOT_HANDLED.saying(self._with_command(problem))
        if self.record.lacks_evidence:
            return None
        return Reason.HANDLED.saying("No handler raised an error.")

    def _failure(self) -> State | None:
        failed, retrying, advice = [], [], []
        for name, attempt in sorted(self.record.attempts.items()):
            handler = registered_for(name, self.handlers)
            is_relevant = self.purpose != "delete" or attempt.cause == "delete"
            if not (handler and attempt.message and is_relevant):
                continue
            quoted = f"{name}: {attempt.message}"
            if not attempt.final and handler.id in self.delayed:
                retrying.append(quoted)
            elif attempt.final or attempt.cause == "spec":
                failed.append(quoted)
                if all(h.reason == kopf.Reason.CREATE for h in self.handlers if h.id == handler.id):
                    advice.append(
                        f"kopf will not run {name} again, unless the object is recreated."
                    )
                elif not attempt.final:
                    advice.append(f"kopf will not retry {name}, since its change no longer stands.")
                elif attempt.cause == "spec" and acts_on_changes(handler):
                    advice.append(
                        f"{name} takes diff or old, so only an edit of the spec retries it."
                    )
        message = "; ".join(failed)
        if advice:
            message = self._with_command(f"{message.rstrip('.')}. {' '.join(advice)}")
        if failed:
            return Reason.HANDLER_FAILED.saying(message)
        if retrying:
            return Reason.HANDLER_RETRYING.saying("; ".join(retrying))
        return None

    def _with_command(self, problem: str) -> str:
        return f"{problem} If all is as the spec asks, run: {self.removal_command}"
