"""Brings the child in line with its manifest, and never touches an object that is not ours."""

import time
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from specstatus.conditions import State, reconciling, stalled
from specstatus.controller.kube.refusals import missing_owner_right, missing_right
from specstatus.controller.reconcile import ownership
from specstatus.controller.reconcile.attempt import Attempt, Superseded
from specstatus.controller.settings import APPLY, MANAGED_BY, MERGE, name_label
from specstatus.errors import ApiError
from specstatus.resources import Json, Metadata, Object

ChildT = TypeVar("ChildT", bound=Object)

# An apply with this resourceVersion creates, or conflicts. A POST would do that too, but it leaves
# a second owner on every field, after which no apply can remove one.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}
_TRIES = 3


@dataclass(frozen=True, slots=True)
class Applied(Generic[ChildT]):
    """If there is no `obstacle`, `child` exists and matches the manifest.

    If there is one, report it. `child` is then as it was left, or None if we have none.
    """

    child: ChildT | None
    obstacle: State | None = None


@dataclass(frozen=True, slots=True)
class Child(Generic[ChildT]):
    object: ChildT
    fingerprint: int | None

    @classmethod
    def from_body(cls, body: Json, model: type[ChildT], manager: str) -> "Child[ChildT]":
        return cls(msgspec.convert(body, model), ownership.fingerprint_owned(body, manager))


class ChildWriter(Generic[ChildT]):
    def __init__(self, attempt: Attempt, desired: Json) -> None:
        self._attempt = attempt
        self._services = services = attempt.services
        self._parent = parent = attempt.resource.metadata
        self._kind = services.children.kind
        self._title = f"{self._kind.name} {parent.name}"
        self._path = self._kind.path(*parent.key)
        self._identity = {MANAGED_BY: services.name, name_label(services.parents.kind): parent.name}
        # A shard finds its children by these. None where the parent lacks the label.
        self._mirrored = {key: parent.labels.get(key) for key in services.mirrored_labels}
        self._manifest = self._complete(desired)
        self._fingerprint = ownership.fingerprint_manifest(self._manifest)
        self._child: Child[ChildT] | None = services.children.cache.get(parent.key)

    async def apply(self) -> Applied[ChildT]:
        if self._parent.deletion_timestamp:
            return self._result(reconciling("Deleting", f"{self._title} is no longer written."))
        is_new = self._attempt.resource.status.observed_generation < 0
        is_new = is_new and self._attempt.memory.manifest is None
        conflicts: list[dict[str, str]] = []
        while len(conflicts) < _TRIES:
            try:
                # The watch cannot see a stranger, or a child that has lost its labels.
                if conflicts or (self._child is None and not is_new):
                    await self._read()
                return self._result(await self._converge(is_new))
            except ApiError as error:
                conflicts.append(self._precondition())
                # A conflict that recurs on an unchanged child is admission's answer, not a race.
                if error.code != 409 or conflicts.count(conflicts[0]) == _TRIES:
                    return self._result(self._refused(error))
        raise Superseded

    async def _converge(self, is_new: bool) -> State | None:
        child, memory = self._child, self._attempt.memory
        if child and (obstacle := await self._in_the_way(child.object.metadata)):
            return obstacle
        if child and self._matches(child):
            memory.manifest, memory.stored = self._fingerprint, child.fingerprint
            return None

        adopting = child is not None and not self._is_ours(child.object.metadata)
        repairing = self._has_drifted()
        longest = self._services.timing.contested
        if repairing and (pause := memory.pause_before_repair(time.monotonic(), longest)):
            self._attempt.retry(pause)
            return self._contested()
        # The parent's deletion comes on another watch than its effects on the child, maybe later.
        if adopting or repairing or (child is None and not is_new):
            await self._confirm_parent()

        await self._write(claim=adopting or (child is not None and child.fingerprint is None))
        if repairing:
            memory.count_repair(time.monotonic())
            what = "changed" if child else "deleted"
            self._attempt.event("DriftRepaired", f"{self._title} was {what}, and is put back.")
        elif adopting:
            self._attempt.event("Adopted", f"{self._title} had our labels and no owner.")
        return None

    def _is_ours(self, child: Metadata) -> bool:
        return any(owner.uid == self._parent.uid for owner in child.owner_references)

    async def _in_the_way(self, child: Metadata) -> State | None:
        kind, timing = self._services.parents.kind, self._services.timing
        if child.deletion_timestamp:
            self._attempt.retry(timing.soon)
            return reconciling("WaitingForName", f"{self._title} is being deleted.")
        adoptable = not child.owner_references and self._identity.items() <= child.labels.items()
        if self._is_ours(child) or adoptable:
            return None
        if any(
            (owner.api_version.partition("/")[0], owner.kind, owner.name)
            == (kind.group, kind.name, self._parent.name)
            for owner in child.owner_references
        ):
            self._attempt.retry(timing.soon)
            waited = time.monotonic() - self._attempt.memory.first_seen
            if waited > timing.collector and len(child.owner_references) == 1:
                await self._collect()
            message = f"{self._title} belongs to an earlier {kind.name} of this name."
            return reconciling("WaitingForName", message)
        self._attempt.retry(timing.recheck)
        message = f"{self._title} exists and is not ours. Delete it, or use another name."
        return stalled("NameTaken", message)

    async def _collect(self) -> None:
        """Do the garbage collector's job. It can miss an owner whose name was reused at once."""
        await self._confirm_parent()  # If we hold the name, the earlier owner is certainly gone.
        body = {"preconditions": self._precondition(), "propagationPolicy": "Background"}
        try:
            await self._services.api.call("DELETE", self._path, body=body)
        except ApiError as error:
            if error.code != 404:
                raise

    def _matches(self, child: Child[ChildT]) -> bool:
        memory = self._attempt.memory
        as_written = (self._fingerprint, child.fingerprint) == (memory.manifest, memory.stored)
        return (
            (child.fingerprint == self._fingerprint or as_written)
            and self._is_ours(child.object.metadata)
            and self._is_watched(child.object.metadata)
        )

    def _is_watched(self, child: Metadata) -> bool:
        wanted = {**self._identity, **self._mirrored}
        return all(child.labels.get(key) == value for key, value in wanted.items())

    def _has_drifted(self) -> bool:
        """Whether the child once matched this very manifest."""
        if self._attempt.memory.manifest is not None:
            return self._attempt.memory.manifest == self._fingerprint
        labels = self._child.object.metadata.labels if self._child else None
        if labels and any(labels.get(key) != value for key, value in self._mirrored.items()):
            return False  # It comes from another shard.
        ready = self._attempt.resource.current_condition("Ready")
        return ready is not None and ready.status == "True"

    async def _confirm_parent(self) -> None:
        live = await self._services.parents.refresh(self._services.api, self._parent.key)
        seen = self._parent
        if live is None or seen != msgspec.structs.replace(
            live.metadata, resource_version=seen.resource_version
        ):
            raise Superseded

    async def _read(self) -> None:
        children, key = self._services.children, self._parent.key
        try:
            self._take(await self._services.api.call("GET", self._path))
        except ApiError as error:
            if error.code != 404:
                raise
            self._child = None
            if children.cache.get(key):
                await children.refresh(self._services.api, key)

    async def _write(self, *, claim: bool) -> None:
        if claim:
            live = await self._services.api.call("GET", self._path)
            preview = await self._send_manifest(dryRun="All")
            await self._patch_metadata(
                managedFields=ownership.without_co_owners(live, preview, self._services.name)
            )
        child = self._take(await self._send_manifest())
        # An apply cannot remove a label that somebody else set, and it would hide the child.
        if not self._is_watched(child.object.metadata):
            child = await self._patch_metadata(labels=self._mirrored)
        memory = self._attempt.memory
        memory.manifest, memory.stored = self._fingerprint, child.fingerprint

    async def _send_manifest(self, **query: str) -> Json:
        body = {**self._manifest, "metadata": self._manifest["metadata"] | self._precondition()}
        query |= {"fieldManager": self._services.name, "force": "true"}
        return await self._services.api.call("PATCH", self._path, query, body, APPLY)

    async def _patch_metadata(self, **fields: object) -> Child[ChildT]:
        body = {"metadata": fields | self._precondition()}
        query = {"fieldManager": self._services.name}
        return self._take(await self._services.api.call("PATCH", self._path, query, body, MERGE))

    def _precondition(self) -> dict[str, str]:
        if self._child is None:
            return _ONLY_IF_ABSENT
        metadata = self._child.object.metadata
        return {"uid": metadata.uid, "resourceVersion": metadata.resource_version}

    def _take(self, body: Json) -> Child[ChildT]:
        """Work from this answer, and let no later reconcile work from anything older."""
        children = self._services.children
        self._child = child = children.project(body)
        metadata = child.object.metadata
        if self._is_watched(metadata):
            self._attempt.child_version = int(metadata.resource_version)
            children.cache.put(metadata.key, self._attempt.child_version, child, time.monotonic())
        return child

    def _complete(self, desired: Json) -> Json:
        parent, kind = self._parent, self._services.parents.kind
        metadata = desired.get("metadata", {})
        mirrored = {key: value for key, value in self._mirrored.items() if value is not None}
        owner = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "name": parent.name,
            "uid": parent.uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }
        return {
            **desired,
            "apiVersion": self._kind.api_version,
            "kind": self._kind.name,
            "metadata": {
                **metadata,
                "name": parent.name,
                "namespace": parent.namespace,
                "labels": {**metadata.get("labels", {}), **mirrored, **self._identity},
                "ownerReferences": [owner],
            },
        }

    def _result(self, obstacle: State | None) -> Applied[ChildT]:
        child = self._child.object if self._child else None
        return Applied(child if child and self._is_ours(child.metadata) else None, obstacle)

    def _contested(self) -> State:
        message = (
            f"Something keeps undoing our changes to {self._title}, so repairs are slowed. To see"
            f" what: kubectl get {self._kind.qualified} {self._parent.name}"
            f" -n {self._parent.namespace} -o yaml --show-managed-fields"
        )
        return reconciling("Contested", message, failure=True)

    def _refused(self, error: ApiError) -> State:
        attempt, timing = self._attempt, self._services.timing
        attempt.problem = missing_right(error) or missing_owner_right(
            error, self._services.parents.kind, self._kind
        )
        passing = error.passing or error.code == 409
        attempt.faulted = passing or attempt.problem is not None
        attempt.retry(timing.retry if attempt.faulted else timing.recheck)
        if passing:
            return reconciling("Retrying", error.message, failure=True)
        if attempt.problem:
            return stalled("Forbidden", error.message)
        if "because it is being terminated" in error.message:
            return reconciling("Deleting", error.message)
        if "exceeded quota" in error.message:
            return stalled("QuotaExceeded", error.message)
        return stalled("ChildRejected", error.message)
