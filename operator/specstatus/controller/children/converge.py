"""Asks `decide` and does what it says. If the child has changed meanwhile, it asks again."""

import time
from typing import NamedTuple, Protocol

from specstatus.conditions import State, stalled
from specstatus.controller.children.apply import FieldInUse, write_content
from specstatus.controller.children.decision import (
    Accept,
    AwaitCollector,
    ChildMemory,
    Leave,
    SetMarks,
    Situation,
    Write,
    decide,
    marks_to_set,
    obstacle_in,
)
from specstatus.controller.children.marks import has_leftovers, marks_patch, wrong_mark
from specstatus.controller.children.matching import Match
from specstatus.controller.children.projection import Child
from specstatus.controller.children.requests import ChildRequests
from specstatus.controller.kube.refusals import missing_owner_permission, refusal
from specstatus.controller.observe.logs import warn_once
from specstatus.controller.outcome import NOTHING, Outcome, Superseded
from specstatus.controller.settings import Timing
from specstatus.errors import ApiError

_TRIES = 3


class Caller(Protocol):
    """What only the caller can do, since it knows the parent and what was read of the child."""

    async def before_write(self, version: int, *, confirm_parent: bool) -> None:
        """Raises Superseded if this version of the child must not be written."""

    def before_content(self, child: Child | None) -> None:
        """Raises Superseded if the child exists, and was missing from the pass's `children`."""

    def post_event(self, reason: str, message: str) -> None: ...

    async def delete_leftover(self, child: Child) -> None: ...


class Result(NamedTuple):
    obstacle: State | None
    outcome: Outcome = NOTHING


async def converge(
    requests: ChildRequests,
    memory: ChildMemory,
    situation: Situation,
    caller: Caller,
    *,
    read_first: bool,
) -> Result:
    """Afterwards `requests.child` is the child as we left it."""
    manifest, timing = requests.manifest, situation.timing
    conflicts: list[int] = []
    while len(conflicts) < _TRIES:
        try:
            if conflicts or read_first:
                await requests.read()
            child = requests.child
            stays_kept = manifest.keep is None and child and child.kept_for == manifest.parent.name
            requests.manifest = manifest.as_kept() if stays_kept else manifest
            return await _take_steps(requests, memory, situation, caller)
        except FieldInUse as field:
            message = (
                f"A part of {manifest.title} has left the manifest, but somebody else has set"
                f" {field} inside it. Remove that value, or put the part back."
            )
            return Result(stalled("FieldInUse", message), Outcome(back_off_to=timing.recheck))
        except ApiError as error:
            conflicts.append(requests.version)
            # A conflict that recurs on an unchanged child is admission's answer, not a race.
            if error.code != 409 or conflicts.count(conflicts[0]) == _TRIES:
                problem = missing_owner_permission(error, manifest.parent_kind, manifest.kind)
                return Result(*refusal(error, timing, "ChildRejected", problem))
    raise Superseded(manifest.title)


async def _take_steps(
    requests: ChildRequests, memory: ChildMemory, situation: Situation, caller: Caller
) -> Result:
    """First the marks, and then the content."""
    manifest, timing = requests.manifest, situation.timing
    match decision := decide(manifest, requests.child, memory, situation):
        case SetMarks():
            if obstacle := await _set_marks(decision, requests, memory, caller):
                return Result(obstacle, Outcome(back_off_to=timing.recheck))
            return await _take_steps(requests, memory, situation, caller)
        case Accept():
            caller.before_content(requests.child)
            return _accept(requests, memory, timing)
        case Write():
            caller.before_content(requests.child)
            before = requests.version
            await caller.before_write(before, confirm_parent=decision.confirm_parent)
            await write_content(requests, decision, memory)
            _note_write(decision, memory, caller, has_changed=requests.version != before)
            # Admission may give a new Job a TTL, or take a label from a new child.
            assert requests.child
            if marks := marks_to_set(manifest, requests.child, memory, timing):
                await _set_marks(marks._replace(event=None), requests, memory, caller)
            return _accept(requests, memory, timing)
        case AwaitCollector():
            memory.waiting_since = memory.waiting_since or time.monotonic()
            if decision.delete and requests.child:
                await caller.delete_leftover(requests.child)
            return Result(decision.obstacle, decision.outcome)
        case Leave():
            return Result(decision.obstacle, decision.outcome)


async def _set_marks(
    decision: SetMarks, requests: ChildRequests, memory: ChildMemory, caller: Caller
) -> State | None:
    """Returns an obstacle if admission has undone one of them."""
    manifest = requests.manifest
    assert requests.child
    patch = marks_patch(manifest, requests.child, await requests.body())
    # An owner that is gone would make the garbage collector delete the child.
    await caller.before_write(requests.version, confirm_parent=True)
    await requests.merge(patch)
    memory.are_leftovers_forced = has_leftovers(manifest, requests.child)
    memory.was_unacceptable = wrong_mark(manifest, requests.child) is not None
    _note_write(decision, memory, caller, has_changed=not memory.was_unacceptable)
    return obstacle_in(manifest, requests.child) if memory.was_unacceptable else None


def _note_write(
    decision: SetMarks | Write, memory: ChildMemory, caller: Caller, *, has_changed: bool
) -> None:
    if decision.longest_pause:
        memory.repairs = memory.repairs.counted(time.monotonic(), decision.longest_pause)
    if decision.event and has_changed:
        caller.post_event(*decision.event)


def _accept(requests: ChildRequests, memory: ChildMemory, timing: Timing) -> Result:
    """The server has had this manifest, and this is what it made of it."""
    manifest, child = requests.manifest, requests.child
    assert child
    obstacle = obstacle_in(manifest, child)
    memory.match, memory.foreign_fields = Match.of(manifest, child), child.foreign_fields
    memory.was_unacceptable, memory.waiting_since = obstacle is not None, None
    memory.are_leftovers_forced = has_leftovers(manifest, child)
    if child.has_ttl:
        warn_once(
            f"Admission or another writer gives a {manifest.kind.name} {manifest.traits.ttl_field}."
            " Once that has deleted it, it will run again if a pass still names it."
        )
    return Result(obstacle, Outcome(back_off_to=timing.recheck) if obstacle else NOTHING)
