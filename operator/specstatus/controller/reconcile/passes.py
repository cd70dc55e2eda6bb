"""The state of one pass over one object. It is closed when the author's function ends.

Trouble travels in two ways. A child that does not match is an obstacle: a State that the call
returns. All else is an `Interrupted`, which the call raises. The pass records both, since the
author may discard either.
"""

import asyncio
import traceback
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.kube.refusals import refusal
from specstatus.controller.observe.logs import about
from specstatus.controller.outcome import NOTHING, Interrupted, Outcome, Superseded
from specstatus.controller.reconcile.context import ChildSlot, Context, Memory, ReadSlot
from specstatus.controller.reconcile.redaction import Redactor
from specstatus.controller.reconcile.seen_versions import SeenVersions
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Json, Resource

T = TypeVar("T")

# However many calls the author starts together, only so many are at the server at once.
CALLS_AT_ONCE = 8


@dataclass(eq=False)
class _Call:
    name: str
    task: asyncio.Task[Any] | None = None  # None until it is awaited.


class Pass:
    def __init__(self, context: Context, parent: Resource, memory: Memory) -> None:
        self.context = context
        self.parent = parent  # As of our last write to it.
        self.memory = memory
        self.redactor = Redactor()
        self.seen = SeenVersions()
        # Whoever changed the spec may just have changed what we read, and its watch may be behind.
        is_new_spec = parent.status.observed_generation != parent.metadata.generation
        self.reads_live = is_new_spec or memory.must_read_live
        self.reads: set[ReadSlot] = set()
        self.served: dict[str, bool] = {}  # What the pass was told of optional kinds.
        self.named: set[ChildSlot] = set()  # Applied or created, and not deleted since.
        self.pruned: set[ChildSlot] = set()
        self.obstacles: dict[ChildSlot, State] = {}
        self.failure: Interrupted | None = None  # Why a call on the writer has failed.
        self.reported: State | None = None
        self.outcome = NOTHING
        self._unfinished: list[_Call] = []
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._is_closed = False

    @property
    def subject(self) -> Json:
        """The `extra` of a log record."""
        return about(self.context.parents.kind, self.parent.metadata)

    @property
    def is_finalizing(self) -> bool:
        """The parent is being deleted, and our finalizer still holds it."""
        metadata = self.parent.metadata
        is_deleted = bool(metadata.deletion_timestamp)
        return is_deleted and self.context.definition.finalizer in metadata.finalizers

    @property
    def obstacle(self) -> State | None:
        obstacles = list(self.obstacles.values())
        if trouble := self.trouble_with_calls():
            obstacles.append(trouble.state)
        return min(obstacles, key=lambda state: state.type != "Stalled", default=None)

    def trouble_with_calls(self) -> Interrupted | None:
        """What to report if a call has failed, or if one besides the caller's is unfinished."""
        if self.failure or not self._unfinished:
            return self.failure
        current = asyncio.current_task()
        others = (call for call in self._unfinished if call.task is not current)
        return next((self._unfinished_call(call) for call in others), None)

    def note(self, outcome: Outcome) -> None:
        if outcome is not NOTHING:
            self.outcome |= outcome

    def post_event(self, reason: str, message: str, *, warning: bool = False) -> None:
        self.context.events.post(self.parent.metadata, reason, message, warning=warning)

    def track(self, name: str, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """A call on the writer. It counts from now, so a forgotten `await` is noticed too."""
        self._unfinished.append(call := _Call(name))
        return self._run(call, work)

    @contextmanager
    def calling(self, name: str) -> Iterator[None]:
        """Around each call on the writer. A failure is recorded, and then raised to the author."""
        if self._is_closed:
            raise UsageError(f"writer.{name} was called after its pass had ended.")
        if isinstance(self.failure, Superseded):
            raise self.failure.with_traceback(None)
        try:
            yield
        except Exception as error:
            if self.failure is None or isinstance(error, Superseded):
                self.failure = self.explain(error)
            raise

    def close(self) -> None:
        """Stop the calls that are under way, and refuse later ones."""
        if self._is_closed:
            return
        self._is_closed = True
        for call in self._unfinished:
            self.failure = self.failure or self._unfinished_call(call)
            if call.task:
                call.task.cancel()

    def explain(self, error: BaseException) -> Interrupted:
        """What to report about any exception."""
        if isinstance(error, Interrupted):
            return error
        outcome = Outcome(back_off_to=self.context.timing.recheck, faulted=True)
        if isinstance(error, UsageError):
            return Interrupted(stalled("InternalError", str(error)), outcome)
        message = f"The operator failed with {type(error).__name__}. Its log has the traceback."
        trace = "".join(traceback.format_exception(error))
        return Interrupted(stalled("InternalError", message), outcome, trace)

    async def _run(self, call: _Call, work: Coroutine[Any, Any, T]) -> T:
        call.task = asyncio.current_task()
        try:
            async with self._turns:
                with self.calling(call.name):
                    try:
                        return await work
                    except ApiError as error:  # From a read. A refused write is an obstacle.
                        state, outcome = refusal(error, self.context.timing, "Unreadable")
                        raise Interrupted(state, outcome) from None
        except asyncio.CancelledError:
            self.failure = self.failure or self._unfinished_call(call)
            raise
        finally:
            self._unfinished.remove(call)
            work.close()  # In case it never began.

    def _unfinished_call(self, call: _Call) -> Interrupted:
        message = f"A call of writer.{call.name} did not finish: it was cancelled, or not awaited."
        outcome = Outcome(back_off_to=self.context.timing.retry, faulted=True)
        return Interrupted(reconciling("Unfinished", message, failure=True), outcome)
