"""The reasons that the helper writes, each with its state."""

from dataclasses import replace
from enum import Enum

from specstatus import State, ready, reconciling, stalled


class Reason(Enum):
    HANDLED = ready("Handled", "")
    HANDLING = reconciling("Handling", "")
    DELETING = reconciling("Deleting", "")
    HANDLER_RETRYING = reconciling("HandlerRetrying", "", failure=True)
    VERDICT_RETRYING = reconciling("VerdictRetrying", "", failure=True)
    HANDLER_FAILED = stalled("HandlerFailed", "")
    SPEC_NOT_HANDLED = stalled("SpecNotHandled", "")
    VERDICT_FAILED = stalled("VerdictFailed", "")
    # Only in our single condition, whose status is then Unknown.
    NO_EVIDENCE = reconciling("NoEvidence", "Nothing shows whether the spec was applied.")
    # It is no longer written, but objects still have it from earlier releases.
    HANDLED_EARLIER = ready("HandledEarlier", "")

    def saying(self, message: str) -> State:
        return replace(self.value, message=message)
