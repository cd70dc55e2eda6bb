"""A pass's calls on its children. They never touch an object that is not ours."""

import time
from typing import Any

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.children.decision import (
    AwaitCollector,
    ChildMemory,
    Decision,
    Keep,
    Leave,
    Situation,
    Write,
    decide,
)
from specstatus.controller.children.manifest import Manifest, complete
from specstatus.controller.children.matching import Match, is_owned, obstacle_in
from specstatus.controller.children.pod_evidence import with_pod_evidence
from specstatus.controller.kube.api import Superseded, is_addressable
from specstatus.controller.kube.refusals import missing_owner_permission
from specstatus.controller.outcome import NOTHING, Outcome, refusal
from specstatus.controller.reconcile.child_requests import ChildRequests, delete_child
from specstatus.controller.reconcile.child_write import FieldInUse, write_child
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.reconcile.serving import obstacle_if_absent
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.owned import Owned
from specstatus.errors import ApiError, UsageError
from specstatus.resources import Json

_TRIES = 3

# The obstacle that remains, and when to look again.
_Result = tuple[State | None, Outcome]


async def apply_child(
    this_pass: Pass, owned: Owned, given: Json, *, create_only: bool = False
) -> tuple[Any, State | None]:
    """Returns the child if we have one, and the obstacle that keeps it from matching."""
    services = this_pass.services
    manifest = _complete(this_pass, owned, given)._replace(create_only=create_only)
    slot = owned, manifest.key
    if slot in this_pass.children and slot not in this_pass.deleted:
        raise UsageError(f"{manifest.title} is applied twice in one pass. Give each its own name.")
    this_pass.deleted.discard(slot)
    this_pass.children[slot] = absent = obstacle_if_absent(this_pass, manifest.kind)
    if absent:
        return None, absent
    memory, evidence = this_pass.memory.of_child(slot)
    requests = ChildRequests(services, owned, manifest)
    if manifest.traits.holds_secrets and requests.child:
        this_pass.redactor.learn({"data": getattr(requests.child.object, "data", None)})

    obstacle, outcome = await _Convergence(this_pass, owned, requests, memory).run()
    obstacle = this_pass.children[slot] = obstacle and this_pass.redactor.state(obstacle)
    this_pass.note_seen(owned.store, manifest.key, requests.cached_version)
    child = requests.child
    is_ours = child and (obstacle is None or is_owned(child.metadata, manifest.parent))
    ours = child.object if child and is_ours else None
    ours, recheck = await with_pod_evidence(services.api, ours, services.timing, evidence)
    this_pass.note(outcome | recheck)
    return ours, obstacle


def _complete(this_pass: Pass, owned: Owned, given: Json) -> Manifest:
    services, kind = this_pass.services, owned.store.kind
    if not isinstance(given, dict):
        raise UsageError(f"The manifest of a {kind.name} is a dict, not {type(given).__name__}.")
    if traits_of(kind).holds_secrets:
        this_pass.redactor.learn(given)
    parent, manager = this_pass.parent.metadata, services.definition.name
    return complete(given, kind, services.parents.kind, parent, manager, services.mirrored_labels)


class _Convergence:
    """Asks `decide` and does what it says. If the child has changed meanwhile, it asks again."""

    def __init__(
        self, this_pass: Pass, owned: Owned, requests: ChildRequests, memory: ChildMemory
    ) -> None:
        self._pass = this_pass
        self._services = this_pass.services
        self._owned = owned
        self._requests = requests
        self._manifest = requests.manifest
        self._memory = memory

    async def run(self) -> _Result:
        manifest, requests, timing = self._manifest, self._requests, self._services.timing
        may_write_in_deletion = manifest.create_only and self._pass.is_finalizing
        if manifest.parent.deletion_timestamp and not may_write_in_deletion:
            return reconciling("Deleting", self._why_not_written()), NOTHING
        if not is_addressable(manifest.key):
            return stalled("ChildRejected", f"{manifest.title!r} has no valid name."), NOTHING
        conflicts: list[str | None] = []
        while len(conflicts) < _TRIES:
            try:
                if conflicts or self._needs_live_read():
                    await requests.read()
                decision = decide(manifest, requests.child, self._memory, self._situation())
                return await self._carry_out(decision)
            except FieldInUse as field:
                message = (
                    f"A part of {manifest.title} has left the manifest, but somebody else has set"
                    f" {field} inside it. Remove that value, or put the part back."
                )
                return stalled("FieldInUse", message), Outcome(back_off_to=timing.recheck)
            except ApiError as error:
                conflicts.append(requests.version)
                # A conflict that recurs on an unchanged child is admission's answer, not a race.
                if error.code != 409 or conflicts.count(conflicts[0]) == _TRIES:
                    problem = missing_owner_permission(error, manifest.parent_kind, manifest.kind)
                    return refusal(error, timing, "ChildRejected", problem)
        raise Superseded

    def _why_not_written(self) -> str:
        title = self._manifest.title
        if self._pass.is_finalizing:
            return f"{title} was not written, since apply does not write in finalize. create does."
        return f"{title} is no longer written."

    def _needs_live_read(self) -> bool:
        """The watch shows neither another's object, nor a child that has lost its labels."""
        may_be_hidden = self._requests.child is None and not self._is_first_pass()
        return may_be_hidden or self._has_changed_since_read()

    def _is_first_pass(self) -> bool:
        return self._pass.parent.status.observed_generation < 0 and self._memory.match is None

    def _has_changed_since_read(self) -> bool:
        manifest = self._manifest
        return self._pass.has_shown_another(manifest.kind, manifest.key, self._requests.version)

    def _situation(self) -> Situation:
        parent = self._pass.parent
        ready = parent.current_condition("Ready")
        has_parents_name = self._manifest.key == parent.metadata.key
        return Situation(
            now=time.monotonic(),
            timing=self._services.timing,
            is_first_pass=self._is_first_pass(),
            was_ready=ready is not None and ready.status == "True",
            is_only_child=has_parents_name and len(self._services.owned) == 1,
        )

    async def _carry_out(self, decision: Decision) -> _Result:
        match decision:
            case Keep():
                return self._accept()
            case Write():
                await self._write(decision)
                return self._accept()
            case AwaitCollector():
                self._memory.waiting_since = self._memory.waiting_since or time.monotonic()
                if decision.delete:
                    await self._delete_leftover()
                return decision.obstacle, decision.outcome
            case Leave():
                return decision.obstacle, decision.outcome

    async def _write(self, write: Write) -> None:
        manifest, requests, memory = self._manifest, self._requests, self._memory
        if self._has_changed_since_read():
            raise Superseded
        if write.confirm_parent:
            await self._services.confirm(manifest.parent)
        before = requests.version
        await write_child(requests, write, memory)
        self._pass.note_written(manifest.kind, manifest.key, requests.version)
        if write.longest_pause:
            memory.repairs = memory.repairs.counted(time.monotonic(), write.longest_pause)
        if write.event and requests.version != before:
            self._services.events.post(manifest.parent, *write.event)

    async def _delete_leftover(self) -> None:
        child, parent = self._requests.child, self._manifest.parent
        assert child
        await self._services.confirm(parent)  # So the earlier owner is certainly gone.
        await delete_child(self._services, self._owned, child.metadata, parent)

    def _accept(self) -> _Result:
        """The server has had this manifest, and this is what it made of it."""
        child, memory = self._requests.child, self._memory
        assert child
        obstacle = obstacle_in(self._manifest, child)
        memory.match, memory.foreign_fields = Match.of(self._manifest, child), child.foreign_fields
        memory.was_unacceptable, memory.waiting_since = obstacle is not None, None
        return obstacle, Outcome(back_off_to=self._services.timing.recheck) if obstacle else NOTHING
