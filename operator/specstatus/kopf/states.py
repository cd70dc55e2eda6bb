"""What the handlers' record means for the object."""

from specstatus import State, ready, reconciling, stalled
from specstatus.kopf.record import Attempt
from specstatus.kopf.situation import Situation


def handlers_state(situation: Situation) -> State:
    record = situation.record
    failures = {
        handler: attempt
        for handler, attempt in sorted(record.attempts.items())
        if attempt.message and _still_holds(attempt, situation)
    }
    if final := {handler: attempt for handler, attempt in failures.items() if attempt.final}:
        return stalled("HandlerFailed", _quote(final))
    if failures:
        return reconciling("HandlerRetrying", _quote(failures), failure=True)
    if situation.is_deleted:
        return reconciling("Deleting", "The object is being deleted.")
    if situation.is_unrecorded:
        # kopf gives no sign when it passes over an object.
        return reconciling(
            "Handling", "Waiting for the handlers. If this lasts, their filters leave it out."
        )
    if situation.base is not None:
        return reconciling("Handling", "The handlers are running.")
    if record.handled != situation.spec:
        return stalled(
            "SpecNotHandled",
            "No handler matches the last change of the spec, so it has had no effect. "
            "Undo the change, or give the operator a handler for it.",
        )
    if record.inherited:
        return ready("HandledEarlier", "kopf handled this spec before outcomes were recorded.")
    return ready("Handled", "Every handler has succeeded.")


def _still_holds(attempt: Attempt, situation: Situation) -> bool:
    if situation.is_deleted:
        return attempt.cause == "delete"
    if attempt.cause == "metadata" and not attempt.final and situation.cause == "resume":
        return False  # The label was put back, so kopf will not try again.
    return situation.record.spec == situation.spec


def _quote(attempts: dict[str, Attempt]) -> str:
    return "; ".join(f"{handler}: {attempt.message}" for handler, attempt in attempts.items())
