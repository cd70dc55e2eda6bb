"""Runs one pass over one object. Whatever the author's code does, the status says what happened."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from specstatus.backoff import NO_ATTEMPTS, Backoff
from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.observe.logs import log
from specstatus.controller.outcome import SUPERSEDED, Interrupted, Outcome, Superseded
from specstatus.controller.reconcile.context import Context, Memory
from specstatus.controller.reconcile.deletion import tend_unnamed_children
from specstatus.controller.reconcile.parent import set_finalizer
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.reconcile.status import (
    StatusUnwritten,
    report_unwritten_status,
    write_status,
)
from specstatus.controller.reconcile.writer import Writer
from specstatus.controller.watch.projections import Unreadable
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Key, Resource

_AuthorsFunction = Callable[[Any, Any], Awaitable[Any]]


class Reconciler:
    def __init__(self, context: Context, recheck_discovery: Callable[[], None]) -> None:
        self.context = context
        self._recheck_discovery = recheck_discovery
        self._memories: dict[Key, Memory] = {}

    async def run(self, parent: Resource) -> Outcome:
        key, uid = parent.metadata.key, parent.metadata.uid
        memory = self._memories.get(key)
        if memory is None or memory.uid != uid:
            self.forget(key)
            memory = self._memories[key] = Memory(uid)
        if memory.superseded_generation != parent.metadata.generation:
            memory.superseded = NO_ATTEMPTS
        if pause := memory.superseded.pause(time.monotonic(), self.context.timing.contested):
            return SUPERSEDED._replace(again_after=pause)
        if memory.parent_version != parent.metadata.resource_version:
            memory.gathered.clear()  # It may have been in another shard since.
        this_pass = Pass(self.context, parent, memory)
        try:
            await self._run(this_pass)
        except Superseded as superseded:
            return await _after_superseded(this_pass, superseded)
        except Exception as error:  # Not even a report of the failure could be written.
            _take_note_of(this_pass, this_pass.explain(error))
        finally:
            memory.parent_version = this_pass.parent.metadata.resource_version
            if this_pass.reads:
                memory.reads |= this_pass.reads
        memory.superseded, memory.must_read_live = NO_ATTEMPTS, False
        _forget_what_was_not_used(this_pass)
        result = "error" if this_pass.outcome.faulted else ""
        outcome = this_pass.outcome | Outcome(result, again_after=self.context.definition.resync)
        return outcome._replace(own_writes=this_pass.seen.own_writes)

    def forget(self, key: Key) -> None:
        if memory := self._memories.pop(key, None):
            for referenced, read in memory.reads:
                referenced.release(read, key)

    def forget_children(self) -> None:
        """While another process led, they may have changed in ways that we did not follow."""
        for memory in self._memories.values():
            memory.children.clear()

    def dependent_on_optional_kinds(self) -> list[Key]:
        return [key for key, memory in self._memories.items() if memory.depends_on_optional]

    async def _run(self, this_pass: Pass) -> None:
        try:
            await _run_and_report(this_pass)
        except StatusUnwritten as unwritten:
            if unwritten.error.code == 404:  # The CRD may have lost its status subresource.
                self._recheck_discovery()
            await report_unwritten_status(this_pass, unwritten.error)
        else:
            this_pass.memory.status.failing = None


async def _after_superseded(this_pass: Pass, superseded: Superseded) -> Outcome:
    """The next pass starts at once, unless this keeps happening."""
    if superseded.is_progress:
        return SUPERSEDED
    memory, now = this_pass.memory, time.monotonic()
    memory.superseded = Backoff(memory.superseded.attempts + 1, now)
    memory.superseded_generation = this_pass.parent.metadata.generation
    pause = memory.superseded.pause(now, this_pass.context.timing.contested)
    if not pause:
        return SUPERSEDED
    message = f"{superseded.changed} keeps changing before a pass can finish, so passes are slowed."
    with suppress(Interrupted):
        await write_status(this_pass, reconciling("Contested", message, failure=True))
    return SUPERSEDED._replace(again_after=pause)


async def _run_and_report(this_pass: Pass) -> None:
    try:
        await _run_steps(this_pass)
    except (StatusUnwritten, Superseded):
        raise
    except Exception as error:
        interruption = this_pass.explain(error)
        _take_note_of(this_pass, interruption)
        await write_status(this_pass, interruption.state)


async def _run_steps(this_pass: Pass) -> None:
    context, parent = this_pass.context, this_pass.parent
    definition = context.definition
    if isinstance(parent, Unreadable):
        with suppress(ApiError):  # A CRD that is fixed makes it readable, with no event.
            await context.parents.refresh(context.api, parent.metadata.key)
        message = (
            f"The operator cannot read this object: {parent.error}."
            " Correct it, or check that the installed CRD is this operator's, with its defaults."
        )
        raise Interrupted(
            stalled("Unreadable", message), Outcome(back_off_to=context.timing.recheck)
        )
    if definition.finalize is None:
        await _reconcile(this_pass)
    elif not parent.metadata.deletion_timestamp:
        await set_finalizer(this_pass, present=True)
        await _reconcile(this_pass)
    elif this_pass.is_finalizing:
        await _finalize(this_pass, definition.finalize)
    else:
        await write_status(this_pass, reconciling("Deleting", "Waiting for other finalizers."))


async def _reconcile(this_pass: Pass) -> None:
    await _call(this_pass, "reconcile", this_pass.context.definition.reconcile)
    reported, failure = this_pass.reported, this_pass.failure
    if failure and (reported is None or reported.type == "Ready"):
        raise failure
    if failure:  # The author has caught it, and has reported it in other words.
        _take_note_of(this_pass, failure)
    if reported is None:
        raise UsageError("reconcile returned without calling write_status.")
    if reported.type == "Ready" and (obstacle := this_pass.obstacle):  # It came after the status.
        raise Interrupted(obstacle)
    await tend_unnamed_children(this_pass)


async def _finalize(this_pass: Pass, finalize: _AuthorsFunction) -> None:
    state, timing = await _call(this_pass, "finalize", finalize), this_pass.context.timing
    if this_pass.failure and state is None:
        raise this_pass.failure
    if state is None:
        await set_finalizer(this_pass, present=False)
        # If other finalizers still hold the object, the next pass says so.
        this_pass.note(Outcome("reconciling", again_after=0))
        return
    if not isinstance(state, State):
        raise UsageError("finalize must return None, or a State that says why not.")
    if state.recheck_within is None:
        longest = timing.recheck if state.type == "Stalled" else timing.retry
        this_pass.note(Outcome(back_off_to=longest))
    await write_status(this_pass, state)


async def _call(this_pass: Pass, name: str, function: _AuthorsFunction) -> Any:
    """The author's code has a task of its own, so nothing that it does can cancel ours."""
    seconds, timing = this_pass.context.definition.timeout, this_pass.context.timing
    task = asyncio.create_task(_result_or_error(this_pass, name, function))
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        this_pass.close()
        if is_cut_short := not task.done():
            task.cancel()
            await asyncio.wait([task])  # It must never run twice at once for one object.
    if isinstance(this_pass.failure, Superseded):
        raise this_pass.failure
    if is_cut_short:
        message = f"{name} took longer than {seconds:g} s, and was cancelled."
        outcome = Outcome(back_off_to=timing.retry, faulted=True)
        raise Interrupted(reconciling("TimedOut", message, failure=True), outcome)

    result, error = (None, asyncio.CancelledError()) if task.cancelled() else task.result()
    # A TaskGroup wraps the writer's own exceptions, which keep their meaning.
    causes = _leaves(error)
    if error and not all(isinstance(cause, Interrupted | UsageError) for cause in causes):
        raise this_pass.explain(error)
    if causes:
        raise causes[0]
    return result


async def _result_or_error(
    this_pass: Pass, name: str, function: _AuthorsFunction
) -> tuple[Any, BaseException | None]:
    try:
        running = function(this_pass.parent, Writer(this_pass))
        if not inspect.isawaitable(running):
            raise UsageError(f"{name} returned nothing to await. Declare it with async def.")
        return await running, None
    except BaseException as error:  # Even sys.exit() concerns only this object.
        return None, error
    finally:
        this_pass.close()


def _leaves(error: BaseException | None) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in _leaves(member)]
    return [error] if error else []


def _take_note_of(this_pass: Pass, interruption: Interrupted) -> None:
    this_pass.note(interruption.outcome)
    if interruption.trace:
        trace = this_pass.redactor.text(interruption.trace).rstrip()
        has_finalize = this_pass.context.definition.finalize is not None
        name = "finalize" if has_finalize and this_pass.is_finalizing else "reconcile"
        log.error("%s failed", name, extra=this_pass.subject | {"traceback": trace})


def _forget_what_was_not_used(this_pass: Pass) -> None:
    memory = this_pass.memory
    if unread := memory.reads - this_pass.reads:
        memory.reads -= unread
        for referenced, asked in unread:
            referenced.release(asked, this_pass.parent.metadata.key)
    for owned, key in memory.children.keys() - this_pass.named:
        if owned.store.cache.get(key) is None:
            del memory.children[owned, key]
