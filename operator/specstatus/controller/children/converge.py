"""Asks `decide` and does what it says. If the child has changed meanwhile, it asks again."""

import time
from typing import NamedTuple, Protocol

from specstatus.conditions import State, stalled
from specstatus.controller.children.apply import FieldInUse, write_child
from specstatus.controller.children.decision import (
    Accept,
    AwaitCollector,
    ChildMemory,
    Decision,
    Leave,
    Situation,
    Write,
    decide,
)
from specstatus.controller.children.matching import Match, obstacle_in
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

    async def delete_leftover(self, child: Child) -> None: ...


class Result(NamedTuple):
    obstacle: State | None
    outcome: Outcome = NOTHING
    event: tuple[str, str] | None = None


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
            decision = decide(requests.manifest, child, memory, situation)
            return await _carry_out(decision, requests, memory, timing, caller)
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


async def _carry_out(
    decision: Decision, requests: ChildRequests, memory: ChildMemory, timing: Timing, caller: Caller
) -> Result:
    match decision:
        case Accept():
            return _accept(requests, memory, timing)
        case Write():
            before = requests.version
            await caller.before_write(before, confirm_parent=decision.confirm_parent)
            await write_child(requests, decision, memory)
            if decision.longest_pause:
                memory.repairs = memory.repairs.counted(time.monotonic(), decision.longest_pause)
            event = decision.event if requests.version != before else None
            return _accept(requests, memory, timing)._replace(event=event)
        case AwaitCollector():
            memory.waiting_since = memory.waiting_since or time.monotonic()
            if decision.delete and requests.child:
                await caller.delete_leftover(requests.child)
            return Result(decision.obstacle, decision.outcome)
        case Leave():
            return Result(decision.obstacle, decision.outcome)


def _accept(requests: ChildRequests, memory: ChildMemory, timing: Timing) -> Result:
    """The server has had this manifest, and this is what it made of it."""
    manifest, child = requests.manifest, requests.child
    assert child
    obstacle = obstacle_in(manifest, child)
    memory.match, memory.foreign_fields = Match.of(manifest, child), child.foreign_fields
    memory.was_unacceptable, memory.waiting_since = obstacle is not None, None
    memory.is_ttl_forced = child.has_ttl and manifest.ttl is not None
    if child.has_ttl:
        warn_once(
            f"Admission or another writer gives a {manifest.kind.name} {manifest.traits.ttl_field}."
            " Once that has deleted it, it will run again if a pass still names it."
        )
    return Result(obstacle, Outcome(back_off_to=timing.recheck) if obstacle else NOTHING)
