"""Writes one object's status, and marks failures, recoveries and repairs with Events."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from specstatus.conditions import State
from specstatus.controller.kube.api import MERGE, Superseded
from specstatus.controller.observe.logs import about, log
from specstatus.controller.reconcile.outcome import NOTHING, Outcome
from specstatus.controller.reconcile.repairs import NO_REPAIRS, Repairs
from specstatus.controller.reconcile.services import Services
from specstatus.errors import ApiError
from specstatus.resources import Json, Resource, Status
from specstatus.status import DERIVED_FIELDS, status_patch


@dataclass(slots=True)
class StatusMemory:
    """Losing it costs at most a write or an Event."""

    reported: int | None = None  # A hash of what was last said.
    stored: int | None = None  # And of what the server made of it, which defaults can change.
    unrecovered: str | None = None  # The reason of a failure that no Ready has followed yet.
    repairs: Repairs = NO_REPAIRS


class StatusWriter:
    def __init__(self, services: Services, resource: Resource, memory: StatusMemory) -> None:
        self.resource = resource  # As of our last write.
        self._services = services
        self._memory = memory

    async def write(
        self, state: State, observed: Status | None, conditions: Mapping[str, State | None]
    ) -> Outcome:
        memory, resource = self._memory, self.resource
        metadata, stored = resource.metadata, _plain(resource.status)
        fields = _plain(observed) if observed else {}
        fields = {name: value for name, value in fields.items() if name not in DERIVED_FIELDS}
        versions = {"generation": metadata.generation, "resourceVersion": metadata.resource_version}
        body = {"metadata": versions, "status": stored}
        patch = status_patch(body, state, fields, conditions=conditions)
        report = _hash([metadata.generation, state, fields, conditions])
        if memory.reported is None and (stall := resource.status.condition("Stalled")):
            memory.unrecovered = stall.reason

        outcome = NOTHING
        if patch and report != memory.reported:
            outcome = await self._patch(patch)
            self._announce(state, resource)
        elif patch and _hash(stored) != memory.stored:
            outcome = await self._repair(patch)
        memory.reported = report
        return outcome

    async def _repair(self, patch: Json) -> Outcome:
        memory, events, before = self._memory, self._services.events, self.resource.metadata
        now, longest = time.monotonic(), self._services.timing.contested
        if pause := memory.repairs.pause(now, longest):
            message = "Something keeps overwriting our status fields, so repairs are slowed."
            events.post(before, "Contested", message, warning=True)
            return Outcome(again_after=pause + 0.1)
        outcome = await self._patch(patch)
        if self.resource.metadata.resource_version != before.resource_version:
            memory.repairs = memory.repairs.counted(now, longest)
            events.post(
                before, "StatusRepaired", "Our status fields were changed, and are put back."
            )
        return outcome

    async def _patch(self, patch: Json) -> Outcome:
        self.resource, outcome = await patch_parent(self._services, self.resource, patch, "/status")
        self._memory.stored = _hash(_plain(self.resource.status))
        return outcome

    def _announce(self, state: State, before: Resource) -> None:
        memory, events, metadata = self._memory, self._services.events, before.metadata
        said = before.current_condition("Ready")
        if said is None or said.reason != state.reason:
            level = logging.WARNING if state.failure else logging.INFO
            subject = about(self._services.parents.kind, metadata)
            log.log(level, "%s (%s): %s", state.type, state.reason, state.message, extra=subject)
            if state.failure:
                events.post(metadata, state.reason, state.message, warning=True)
        if state.failure:
            memory.unrecovered = state.reason
        elif state.type == "Ready" and memory.unrecovered:
            events.post(metadata, "Recovered", f"Ready after {memory.unrecovered}.")
            memory.unrecovered = None


async def patch_parent(
    services: Services, resource: Resource, patch: Json, subresource: str = ""
) -> tuple[Resource, Outcome]:
    """Send a patch that carries the resourceVersion. Raises Superseded if the object has moved."""
    parents, key = services.parents, resource.metadata.key
    # Strict, or a field that the schema lacks would be dropped without a word.
    query = {"fieldManager": services.definition.name, "fieldValidation": "Strict"}
    try:
        path = parents.kind.path(*key) + subresource
        answer = await services.api.call("PATCH", path, query, patch, MERGE)
    except ApiError as error:
        # If the object is still there as we read it, a 404 means that the subresource is not.
        if error.code in (404, 409):
            await parents.refresh(services.api, key)
            if parents.cache.version(key) != int(resource.metadata.resource_version):
                raise Superseded from error
        raise
    written = parents.project(answer)
    parents.remember(answer, projected=written)
    return written, Outcome(seen=(((parents, key), int(written.metadata.resource_version)),))


def _plain(status: Status) -> Json:
    plain: Json = msgspec.to_builtins(status, str_keys=True, order="deterministic")
    if type(status).__struct_config__.omit_defaults:  # An omitted field would stay as it was.
        plain = dict.fromkeys(status.__struct_encode_fields__) | plain
    return plain


def _hash(value: object) -> int:
    return hash(repr(value))
