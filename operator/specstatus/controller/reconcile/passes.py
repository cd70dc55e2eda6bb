"""The state of one pass over one object. It is closed when the author's function ends."""

import asyncio
import traceback
from collections.abc import Coroutine, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.kube.api import Superseded
from specstatus.controller.observe.logs import about
from specstatus.controller.outcome import NOTHING, Outcome
from specstatus.controller.reconcile.context import Services
from specstatus.controller.reconcile.memory import ChildSlot, Memory, ReadSlot
from specstatus.controller.reconcile.redaction import Redactor
from specstatus.controller.watch.store import Store
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Json, Key, Kind, Resource

T = TypeVar("T")

# However many calls the author starts together, only so many are at the server at once.
CALLS_AT_ONCE = 8


class Interrupted(Exception):
    """The pass cannot go on. This is what to report, and when to try again."""

    def __init__(self, state: State, outcome: Outcome = NOTHING, trace: str = "") -> None:
        super().__init__(state.message)
        self.state = state
        self.outcome = outcome
        self.trace = trace  # For the log, if an unexpected exception is the cause.


@dataclass(eq=False)
class _Call:
    name: str
    task: asyncio.Task[Any] | None = None  # None until it is awaited.


class Pass:
    def __init__(self, services: Services, parent: Resource, memory: Memory) -> None:
        self.services = services
        self.parent = parent  # As of our last write to it.
        self.memory = memory
        self.redactor = Redactor()
        # Each child that a call has named, with its obstacle.
        self.children: dict[ChildSlot, State | None] = {}
        self.deleted: set[ChildSlot] = set()
        self.served: dict[str, bool] = {}  # What the pass was told of optional kinds.
        self.reads: set[ReadSlot] = set()
        self.reported: State | None = None
        self.status_error: ApiError | None = None  # If the last write of a status failed.
        # Why calls on the writer have failed. The author may have discarded the exceptions.
        self.failure: Interrupted | None = None
        self.is_superseded = False
        self._outcome = NOTHING
        self._seen: dict[Hashable, int] = {}
        self._versions_shown: dict[tuple[str, Key], str | None] = {}
        self._unfinished: list[_Call] = []
        self._turns = asyncio.Semaphore(CALLS_AT_ONCE)
        self._is_closed = False

    @property
    def subject(self) -> Json:
        """The `extra` of a log record."""
        return about(self.services.parents.kind, self.parent.metadata)

    @property
    def is_finalizing(self) -> bool:
        """The parent is being deleted, and our finalizer still holds it."""
        metadata, ours = self.parent.metadata, self.services.definition.finalizer
        return bool(metadata.deletion_timestamp) and ours in metadata.finalizers

    @property
    def obstacle(self) -> State | None:
        obstacles = [state for state in self.children.values() if state]
        if trouble := self.trouble_with_calls():
            obstacles.append(trouble.state)
        return min(obstacles, key=lambda state: state.type != "Stalled", default=None)

    def trouble_with_calls(self) -> Interrupted | None:
        """What to report if a call has failed, or if one besides the caller's is unfinished."""
        if self.is_superseded:
            return Interrupted(reconciling("Retrying", "An object changed during this pass."))
        if self.failure or not self._unfinished:
            return self.failure
        current = asyncio.current_task()
        others = (call for call in self._unfinished if call.task is not current)
        return next((self._unfinished_call(call) for call in others), None)

    def note(self, outcome: Outcome) -> None:
        self._outcome |= outcome

    def note_seen(self, store: Store[Any], key: Key, version: int) -> None:
        """This version is taken into account, so its event need not start another pass."""
        self._seen[store, key] = version

    def outcome(self) -> Outcome:
        return self._outcome._replace(seen=self._seen)

    def note_shown(self, store: Store[Any], key: Key, version: str | None) -> None:
        """The author got this version of an object, or with None heard that it is absent."""
        if (store.kind.qualified, key) not in self._versions_shown:
            self._versions_shown[store.kind.qualified, key] = version
            self.note_seen(store, key, int(version or 0))

    def note_written(self, kind: Kind, key: Key, version: str | None) -> None:
        if (kind.qualified, key) in self._versions_shown:
            self._versions_shown[kind.qualified, key] = version

    def has_shown_another(self, kind: Kind, key: Key, version: str | None) -> bool:
        """If so, the author's write to this object rests on something that is no longer true."""
        return self._versions_shown.get((kind.qualified, key), version) != version

    def track(self, name: str, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """A call on the writer. It counts from now, so a forgotten `await` is noticed too."""
        self._unfinished.append(call := _Call(name))
        return self._run(call, work)

    @contextmanager
    def calling(self, name: str) -> Iterator[None]:
        """Around each call on the writer. A failure is recorded, and then raised to the author."""
        if self._is_closed:
            raise UsageError(f"writer.{name} was called after its pass had ended.")
        if self.is_superseded:
            raise Superseded
        try:
            yield
        except Superseded:
            self.is_superseded = True
            raise
        except Exception as error:
            if error is not self.status_error:
                self.failure = self.failure or self.explain(error)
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
        outcome = Outcome(back_off_to=self.services.timing.recheck, faulted=True)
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
                    return await work
        except asyncio.CancelledError:
            self.failure = self.failure or self._unfinished_call(call)
            raise
        finally:
            self._unfinished.remove(call)
            work.close()  # In case it never began.

    def _unfinished_call(self, call: _Call) -> Interrupted:
        message = f"A call of writer.{call.name} did not finish: it was cancelled, or not awaited."
        outcome = Outcome(back_off_to=self.services.timing.retry, faulted=True)
        return Interrupted(reconciling("Unfinished", message, failure=True), outcome)
