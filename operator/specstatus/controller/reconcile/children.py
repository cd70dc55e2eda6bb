"""A pass's `apply` and `create`. They never touch an object that is not ours."""

import time
from dataclasses import dataclass
from typing import Any

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.children.converge import Result, converge
from specstatus.controller.children.decision import ChildMemory, Situation
from specstatus.controller.children.manifest import Manifest, complete
from specstatus.controller.children.marks import is_owned, wrong_label
from specstatus.controller.children.pod_evidence import with_pod_evidence
from specstatus.controller.children.projection import Child
from specstatus.controller.children.requests import ChildRequests
from specstatus.controller.kube.api import is_addressable
from specstatus.controller.outcome import Superseded
from specstatus.controller.reconcile.deletion import delete_and_refresh
from specstatus.controller.reconcile.passes import Pass
from specstatus.controller.reconcile.reads import obstacle_if_absent
from specstatus.controller.traits import traits_of
from specstatus.controller.watch.owned_children import OwnedChildren
from specstatus.errors import UsageError
from specstatus.resources import Json


async def apply_child(
    this_pass: Pass,
    owned: OwnedChildren,
    given: Json,
    *,
    keep: bool | None,
    create_only: bool = False,
) -> tuple[Any, State | None]:
    """Returns the child if we have one, and the obstacle that keeps it from matching."""
    context = this_pass.context
    manifest = _complete(this_pass, owned, given, keep)._replace(create_only=create_only)
    slot = owned, manifest.key
    if slot in this_pass.named:
        raise UsageError(f"{manifest.title} is applied twice in one pass. Name it only once.")
    if slot in this_pass.pruned:
        this_pass.memory.prunes_too_early = True
    this_pass.named.add(slot)
    this_pass.obstacles.pop(slot, None)  # It was deleted since, in order to be made anew.
    if absent := obstacle_if_absent(this_pass, manifest.kind):
        this_pass.obstacles[slot] = absent
        return None, absent

    memory, evidence = this_pass.memory.of_child(slot)
    child, (obstacle, outcome) = await _ChildCall(this_pass, owned, manifest).run(memory)
    if obstacle:
        obstacle = this_pass.obstacles[slot] = this_pass.redactor.state(obstacle)
    is_ours = child and (obstacle is None or is_owned(child, manifest.parent))
    ours = child.object if child and is_ours else None
    ours, recheck = await with_pod_evidence(context.api, ours, context.timing, evidence)
    this_pass.note(outcome)
    this_pass.note(recheck)
    return ours, obstacle


def _complete(this_pass: Pass, owned: OwnedChildren, given: Json, keep: bool | None) -> Manifest:
    context, kind = this_pass.context, owned.store.kind
    if not isinstance(given, dict):
        raise UsageError(f"The manifest of a {kind.name} is a dict, not {type(given).__name__}.")
    if not isinstance(keep, bool | None):
        raise UsageError(f"keep is True, False or None; not {keep!r}.")
    if traits_of(kind).holds_secrets:
        this_pass.redactor.learn(given)
    parent, manager = this_pass.parent.metadata, context.definition.name
    manifest = complete(given, kind, context.parents.kind, parent, manager, context.mirrored_labels)
    return manifest.as_kept() if keep else manifest._replace(keep=keep)


@dataclass
class _ChildCall:
    """Joins the work on one child to the pass and to the caches."""

    this_pass: Pass
    owned: OwnedChildren
    manifest: Manifest

    async def run(self, memory: ChildMemory) -> tuple[Child | None, Result]:
        manifest, context, seen = self.manifest, self.this_pass.context, self.this_pass.seen
        cached = self.owned.store.cache.get(manifest.key)
        if manifest.traits.holds_secrets and cached:
            self.this_pass.redactor.learn({"data": getattr(cached.object, "data", None)})
        if obstacle := self._why_not_written():
            return cached, Result(obstacle)

        requests = ChildRequests(context.api, manifest, cached, self._take_answer)
        situation = self._situation(memory)
        # The watch shows neither another's object, nor a child that has lost its labels.
        may_be_hidden = cached is None and not situation.is_first_pass
        is_behind = not seen.holds(manifest.kind, manifest.key, requests.version)
        result = await converge(
            requests, memory, situation, self, read_first=may_be_hidden or is_behind
        )
        if cached and not requests.child:
            await context.refresh(manifest.kind, manifest.key)
        seen.note(manifest.kind, manifest.key, requests.version)
        return requests.child, result

    async def before_write(self, version: int, *, confirm_parent: bool) -> None:
        manifest, context = self.manifest, self.this_pass.context
        if confirm_parent:
            await context.confirm(manifest.parent)
        if not self.this_pass.seen.holds(manifest.kind, manifest.key, version):
            await context.refresh(manifest.kind, manifest.key)
            raise Superseded(manifest.title)

    def before_content(self, child: Child | None) -> None:
        """A pass that took the child for absent may have made up a new password for it."""
        manifest = self.manifest
        if child and self.this_pass.seen.has_missed(manifest.kind, manifest.key):
            is_among_children = self.owned.find(manifest.key, manifest.parent) is not None
            raise Superseded(manifest.title, is_progress=is_among_children)

    def post_event(self, reason: str, message: str) -> None:
        self.this_pass.post_event(reason, message)

    async def delete_leftover(self, child: Child) -> None:
        # So the earlier owner is certainly gone.
        await self.this_pass.context.confirm(self.manifest.parent)
        await delete_and_refresh(self.this_pass, self.manifest.kind, child.metadata)

    def _take_answer(self, body: Json, replaced: int | None) -> Child:
        """Let no later pass work from anything older."""
        kind, key, store = self.manifest.kind, self.manifest.key, self.owned.store
        child, stores = store.project(body), self.this_pass.context.stores_of(kind)
        if replaced is not None and replaced != child.version:
            is_only_news = all(each.cache.version(key) >= replaced for each in stores)
            self.this_pass.seen.note_written(kind, key, child.version, is_only_news=is_only_news)
        for each in stores:
            if each is not store:
                each.remember(body)
            elif not wrong_label(self.manifest, child.metadata):
                store.remember(body, projected=child)
        return child

    def _why_not_written(self) -> State | None:
        manifest = self.manifest
        if self.this_pass.is_finalizing:
            if not manifest.create_only:
                reason = "since apply does not write in finalize. create does"
                return reconciling("Deleting", f"{manifest.title} was not written, {reason}.")
        elif manifest.parent.deletion_timestamp:
            return reconciling("Deleting", f"{manifest.title} is no longer written.")
        if not is_addressable(manifest.key):
            return stalled("ChildRejected", f"{manifest.title!r} has no valid name.")
        return None

    def _situation(self, memory: ChildMemory) -> Situation:
        parent, context = self.this_pass.parent, self.this_pass.context
        ready = parent.current_condition("Ready")
        return Situation(
            now=time.monotonic(),
            timing=context.timing,
            is_first_pass=parent.status.observed_generation < 0 and memory.match is None,
            was_ready=ready is not None and ready.status == "True",
            is_only_child=self.manifest.key == parent.metadata.key and len(context.owned) == 1,
        )
