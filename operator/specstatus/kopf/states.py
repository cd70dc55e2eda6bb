"""What the record means for an object on which no handler is due."""

from dataclasses import dataclass, field
from typing import Any

import kopf

from specstatus import State, ready, reconciling, stalled
from specstatus.kopf.record import NO_SPEC, Record, registered_for

_NO_HANDLER_MATCHES = (
    "No handler matches the last change of the spec. If a timer, a daemon or another kind's "
    "handler applies it, name the field in ignore_fields= of report_status. Otherwise undo the "
    "change, or give the operator a handler for it."
)
_NO_HANDLER_SUCCEEDED = (
    "kopf counts this spec as handled, but no handler has succeeded on it. If the object is a copy "
    "of another, create it again without kopf's annotations."
)


@dataclass(frozen=True)
class Finding:
    state: State
    handlers_are_done: bool  # None will run again for this spec, unless something new happens.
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

    def state(self, spec: str) -> State:
        if failure := self._failure():
            return failure
        if self.purpose == "delete":
            return reconciling("Deleting", "The object is being deleted.")
        if self.delayed:
            return reconciling("Handling", "A handler will be tried again.")
        if self.purpose == "spec":
            return reconciling("Handling", "The filters of every handler leave this object out.")
        if missed := self.record.missed_by(spec):
            problem = (
                f"{', '.join(missed)} finished on an earlier spec, and kopf has marked this one as "
                "handled. The next update of the spec that succeeds clears this."
            )
            return stalled("SpecNotHandled", self._with_command(problem))
        if since := self.record.unhandled_since:
            problem = _NO_HANDLER_SUCCEEDED if since == NO_SPEC else _NO_HANDLER_MATCHES
            return stalled("SpecNotHandled", self._with_command(problem))
        if self.record.inherited:
            return ready("HandledEarlier", "kopf handled this spec before outcomes were recorded.")
        return ready("Handled", "No handler raised an error.")

    def _failure(self) -> State | None:
        failed, retrying, advice = [], [], []
        for name, attempt in sorted(self.record.attempts.items()):
            parent = getattr(registered_for(name, self.handlers), "id", None)
            is_relevant = self.purpose != "delete" or attempt.cause == "delete"
            if not (parent and attempt.message and is_relevant):
                continue
            quoted = f"{name}: {attempt.message}"
            if not attempt.final and parent in self.delayed:
                retrying.append(quoted)
            elif attempt.final or attempt.cause == "spec":
                failed.append(quoted)
                if all(h.reason == kopf.Reason.CREATE for h in self.handlers if h.id == parent):
                    advice.append(
                        f"kopf will not run {name} again, unless the object is recreated."
                    )
                elif not attempt.final:
                    advice.append(f"kopf will not retry {name}, since its change no longer stands.")
        message = "; ".join(failed)
        if advice:
            message = self._with_command(f"{message.rstrip('.')}. {' '.join(advice)}")
        if failed:
            return stalled("HandlerFailed", message)
        if retrying:
            return reconciling("HandlerRetrying", "; ".join(retrying), failure=True)
        return None

    def _with_command(self, problem: str) -> str:
        return f"{problem} If all is as the spec asks, run: {self.removal_command}"
