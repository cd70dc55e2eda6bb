"""Carries out the decision on one child, and never touches an object that is not ours."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.kube.api import Superseded, is_addressable
from specstatus.controller.kube.refusals import missing_owner_permission
from specstatus.controller.reconcile import ownership
from specstatus.controller.reconcile.child_requests import ChildRequests, delete_child
from specstatus.controller.reconcile.decision import (
    Action,
    Match,
    alteration,
    decide,
    first_step,
    has_drifted,
    is_owned,
)
from specstatus.controller.reconcile.manifest import Manifest
from specstatus.controller.reconcile.outcome import NOTHING, Outcome, refusal
from specstatus.controller.reconcile.repairs import NO_REPAIRS, Repairs
from specstatus.controller.reconcile.services import Services
from specstatus.controller.watch.indexes import Owned
from specstatus.controller.watch.projections import Child
from specstatus.errors import ApiError
from specstatus.resources import Json, Resource

_TRIES = 3

Verdict = tuple[State | None, Outcome]


@dataclass(slots=True)
class ChildMemory:
    """What we remember of a child between passes. Losing it costs at most a write or an Event."""

    match: Match | None = None
    foreign_fields: bytes = b""  # At the time of the match.
    altered: bool = False  # By admission, in a way that we cannot accept.
    repairs: Repairs = NO_REPAIRS
    waiting_since: float | None = None  # For the garbage collector.
    hopeless: int | None = None  # A refusal that removing others' fields did not cure.


class ChildResult(NamedTuple):
    child: Any
    obstacle: State | None
    outcome: Outcome


class ChildWriter:
    def __init__(
        self,
        services: Services,
        owned: Owned,
        parent: Resource,
        manifest: Manifest,
        memory: ChildMemory,
    ) -> None:
        self._services = services
        self._owned = owned
        self._parent = parent
        self._manifest = manifest
        self._memory = memory
        self._requests = ChildRequests(services, owned, manifest)
        self._is_first = parent.status.observed_generation < 0 and memory.match is None

    async def apply(self) -> ChildResult:
        obstacle, outcome = await self._converge()
        child, seen = self._requests.child, (self._owned.store, self._manifest.key)
        ours = child.object if child and is_owned(child.metadata, self._parent.metadata) else None
        return ChildResult(ours, obstacle, outcome._replace(seen=((seen, self._requests.version),)))

    async def _converge(self) -> Verdict:
        manifest, requests = self._manifest, self._requests
        if manifest.parent.deletion_timestamp:
            return reconciling("Deleting", f"{manifest.title} is no longer written."), NOTHING
        if not is_addressable(manifest.key):
            return stalled("ChildRejected", f"{manifest.title!r} has no valid name."), NOTHING
        conflicts: list[dict[str, str]] = []
        while len(conflicts) < _TRIES:
            try:
                # The watch shows neither another's object, nor a child that has lost its labels.
                if conflicts or (requests.child is None and not self._is_first):
                    await requests.read()
                return await self._act(decide(manifest, requests.child, self._memory.match))
            except ApiError as error:
                conflicts.append(requests.precondition())
                # A conflict that recurs on an unchanged child is admission's answer, not a race.
                if error.code != 409 or conflicts.count(conflicts[0]) == _TRIES:
                    problem = missing_owner_permission(error, manifest.parent_kind, manifest.kind)
                    return refusal(error, self._services.timing, "ChildRejected", problem)
        raise Superseded

    async def _act(self, action: Action) -> Verdict:
        title, timing, child = self._manifest.title, self._services.timing, self._requests.child
        match action:
            case Action.NOTHING:
                return self._accept()
            case Action.WAIT_FOR_DELETION:
                state = reconciling("WaitingForName", f"{title} is being deleted.")
                return state, Outcome(back_off_to=timing.soon)
            case Action.WAIT_FOR_COLLECTOR:
                assert child
                return await self._wait_for_collector(child)
            case Action.REFUSE:
                message = f"{title} exists and is not ours. Delete it, or use another name."
                return stalled("NameTaken", message), Outcome(back_off_to=timing.recheck)
            case Action.ADOPT:
                await self._services.confirm(self._manifest.parent)
                await self._write(claim=True)
                self._event("Adopted", f"{title} had our labels and no owner.")
                return self._accept()
            case Action.CREATE | Action.UPDATE:
                return await self._create_or_update(child)

    async def _create_or_update(self, child: Child | None) -> Verdict:
        manifest, memory, timing = self._manifest, self._memory, self._services.timing
        is_repeat = memory.match is not None and memory.match.fingerprint == manifest.fingerprint
        insisting = child is not None and is_repeat and memory.altered
        drifted = not insisting and self._has_drifted(child)
        longest = timing.recheck if insisting else timing.contested
        if (drifted or insisting) and (pause := memory.repairs.pause(time.monotonic(), longest)):
            state = child and self._unacceptable(child) if insisting else None
            return state or self._contested(), Outcome(again_after=pause + 0.1)
        if drifted or (child is None and not self._is_first):
            await self._services.confirm(manifest.parent)

        before = self._requests.precondition()
        if child and child.outline and child.foreign_fields and drifted:
            await self._take_over_what_came_with_the_drift(child)
        await self._write(claim=child is not None and not child.outline and not insisting)
        if drifted or insisting:
            memory.repairs = memory.repairs.counted(time.monotonic(), longest)
        if drifted and self._requests.precondition() != before:
            what = "changed" if child else "deleted"
            self._event("DriftRepaired", f"{manifest.title} was {what}, and is put back.")
        return self._accept()

    def _has_drifted(self, child: Child | None) -> bool:
        manifest, last = self._manifest, self._memory.match
        ready = self._parent.current_condition("Ready")
        was_ready = ready is not None and ready.status == "True"
        if child:
            return has_drifted(manifest, child, last, was_ready)
        if last:
            return last.fingerprint == manifest.fingerprint
        # Among several children, it may be one that an earlier release did not make.
        is_only_child = len(self._services.owned) == 1 and manifest.key == manifest.parent.key
        return was_ready and is_only_child

    def _accept(self) -> Verdict:
        """The server has had this manifest, and this is what it made of it."""
        child, memory = self._requests.child, self._memory
        assert child
        obstacle = self._unacceptable(child)
        memory.match, memory.foreign_fields = Match.of(self._manifest, child), child.foreign_fields
        memory.altered, memory.waiting_since = obstacle is not None, None
        return obstacle, Outcome(back_off_to=self._services.timing.recheck) if obstacle else NOTHING

    def _unacceptable(self, child: Child) -> State | None:
        title = self._manifest.title
        if child.object is None:
            return stalled("Unreadable", f"{title} does not fit its model. The log has the cause.")
        if change := alteration(self._manifest, child):
            return stalled("ChildAltered", f"Admission changes {title}: {change}.")
        return None

    async def _write(self, *, claim: bool) -> None:
        requests, manager = self._requests, self._services.definition.name
        if claim:
            live, preview = await requests.body(), await requests.preview()
            entries = ownership.without_co_owners(live, preview, manager)
            await requests.patch_metadata(managedFields=entries)
        try:
            if requests.child and (step := first_step(self._manifest, requests.child)):
                await requests.apply(step)
            await requests.apply()
        except ApiError as error:
            if error.code != 422 or not await self._displace_what_excludes_ours(error):
                raise
        # An apply cannot remove a label that somebody else set, and it would hide the child.
        labels = requests.child.metadata.labels if requests.child else {}
        if any(value is None and key in labels for key, value in self._manifest.mirrored.items()):
            await requests.patch_metadata(labels=self._manifest.mirrored)

    async def _take_over_what_came_with_the_drift(self, child: Child) -> None:
        memory, manager = self._memory, self._services.definition.name
        before = msgspec.json.decode(memory.foreign_fields or b"{}") if memory.match else None
        lost_hash = bool(memory.match and memory.match.has_hash and child.manifest_hash is None)
        live, manifest = await self._requests.body(), self._manifest
        if added := ownership.added_with_drift(
            live, manager, manifest, before, lost_hash=lost_hash
        ):
            await self._take_over(live, added)

    async def _displace_what_excludes_ours(self, error: ApiError) -> bool:
        """Such as their httpGet beside our tcpSocket. If that does not help, nothing changes."""
        requests, manager = self._requests, self._services.definition.name
        if not requests.child or not requests.child.outline or not error.fields:
            return False
        refused = hash((Match.of(self._manifest, requests.child), requests.child.foreign_fields))
        if refused == self._memory.hopeless:
            return False
        live = await requests.body()
        if suspects := ownership.excluding_ours(live, manager, self._manifest, error.fields):
            await self._take_over(live, suspects)
            try:
                await requests.apply()
            except ApiError as again:
                await self._hand_back(live)
                if again.code != 422:
                    raise
            else:
                return True
        self._memory.hopeless = refused
        return False

    async def _take_over(self, live: Json, fields: Json) -> None:
        entries = ownership.with_ours(live, self._services.definition.name, fields)
        await self._requests.patch_metadata(managedFields=entries)

    async def _hand_back(self, live: Json) -> None:
        await self._requests.read()  # Its own controller may have written its status meanwhile.
        await self._requests.patch_metadata(managedFields=live["metadata"]["managedFields"])

    async def _wait_for_collector(self, child: Child) -> Verdict:
        services, memory, now = self._services, self._memory, time.monotonic()
        memory.waiting_since = memory.waiting_since or now
        is_overdue = now - memory.waiting_since > services.timing.collector
        # The garbage collector can miss an owner whose name was reused at once.
        if is_overdue and len(child.metadata.owner_references) == 1:
            await services.confirm(self._manifest.parent)  # So the earlier owner is certainly gone.
            await delete_child(services, self._owned, child.metadata)
        parent = self._manifest.parent_kind.name
        message = f"{self._manifest.title} belongs to an earlier {parent} of this name."
        return reconciling("WaitingForName", message), Outcome(back_off_to=services.timing.soon)

    def _contested(self) -> State:
        manifest = self._manifest
        namespace, name = manifest.key
        where = f" -n {namespace}" if namespace else ""
        message = (
            f"Something keeps undoing our changes to {manifest.title}, so repairs are slowed."
            f" To see what: kubectl get {manifest.kind.qualified} {name}{where}"
            " -o yaml --show-managed-fields"
        )
        return reconciling("Contested", message, failure=True)

    def _event(self, reason: str, message: str) -> None:
        self._services.events.post(self._manifest.parent, reason, message)
