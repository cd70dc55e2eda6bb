"""The two writes that a reconcile may make: its child, and its own status."""

import logging
import time
from datetime import UTC, datetime
from typing import Generic

import msgspec

from specstatus.conditions import State, next_conditions
from specstatus.controller.observe.logs import about, log
from specstatus.controller.reconcile.attempt import Attempt, Superseded
from specstatus.controller.reconcile.children import Applied, ChildT, ChildWriter
from specstatus.controller.settings import MERGE
from specstatus.errors import ApiError
from specstatus.resources import Json, Status


class Writer(Generic[ChildT]):
    """Handed to `reconcile`. Neither method writes when there is nothing to change."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._obstacle: State | None = None

    async def apply_child(self, desired: Json) -> Applied[ChildT]:
        """Create, update, repair or adopt the child.

        `desired` is its manifest. The kind, name, owner and identifying labels are added.
        """
        applied = await ChildWriter[ChildT](self._attempt, desired).apply()
        self._obstacle = applied.obstacle
        return applied

    async def write_status(self, state: State, observed: Status | None = None) -> None:
        """Write the state, observedGeneration and the fields of `observed` in one request."""
        if self._obstacle and state.type == "Ready":
            raise ValueError(f"Cannot be Ready past an obstacle: {self._obstacle.reason}")
        attempt = self._attempt
        resource, memory = attempt.resource, attempt.memory
        stored, generation = resource.status, resource.metadata.generation
        conditions = next_conditions(stored.conditions, state, {}, generation, datetime.now(UTC))
        wanted = msgspec.structs.replace(
            observed or stored, observed_generation=generation, conditions=tuple(conditions)
        )
        report = generation, state, msgspec.structs.replace(wanted, conditions=())
        attempt.state = state
        if state.recheck_within:
            attempt.retry(state.recheck_within)
        if memory.reported is None and (stall := stored.condition("Stalled")):
            memory.unrecovered = stall.reason

        if wanted != stored and report == memory.reported:
            await self._repair(wanted)
        elif wanted != stored:
            await self._patch(wanted)
            self._announce(state)
        memory.reported = report

    async def _repair(self, wanted: Status) -> None:
        attempt, now = self._attempt, time.monotonic()
        if pause := attempt.memory.pause_before_repair(now, attempt.services.timing.contested):
            attempt.retry(pause)
            message = "Something keeps overwriting our status fields, so repairs are slowed."
            attempt.event("Contested", message, warning=True)
        else:
            await self._patch(wanted)
            attempt.memory.count_repair(now)
            attempt.event("StatusRepaired", "Our status fields were changed, and are put back.")

    async def _patch(self, status: Status) -> None:
        attempt, services = self._attempt, self._attempt.services
        metadata, parents = attempt.resource.metadata, services.parents
        try:
            answer = await services.api.call(
                "PATCH",
                f"{parents.kind.path(*metadata.key)}/status",
                # Strict, or a field that the schema lacks would be dropped without a word.
                {"fieldManager": services.name, "fieldValidation": "Strict"},
                # /status ignores a uid, so only this keeps an old status off a re-created object.
                {"metadata": {"resourceVersion": metadata.resource_version}, "status": status},
                MERGE,
            )
        except ApiError as error:
            # If the object is still there as we read it, a 404 means that the subresource is not.
            if error.code in (404, 409):
                await parents.refresh(services.api, metadata.key)
                if parents.cache.version(metadata.key) != attempt.parent_version:
                    raise Superseded from error
            raise
        parents.remember(answer)
        attempt.parent_version = int(answer["metadata"]["resourceVersion"])

    def _announce(self, state: State) -> None:
        attempt, memory = self._attempt, self._attempt.memory
        before = attempt.resource.current_condition("Ready")
        if before is None or before.reason != state.reason:
            level = logging.WARNING if state.failure else logging.INFO
            subject = about(attempt.services.parents.kind, attempt.resource.metadata)
            log.log(level, "%s (%s): %s", state.type, state.reason, state.message, extra=subject)
            if state.failure:
                attempt.event(state.reason, state.message, warning=True)
        if state.failure:
            memory.unrecovered = state.reason
        elif state.type == "Ready" and memory.unrecovered:
            attempt.event("Recovered", f"Ready after {memory.unrecovered}.")
            memory.unrecovered = None
