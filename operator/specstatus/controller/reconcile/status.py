"""Writes one object's status, and marks failures, recoveries and repairs with Events."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from specstatus.conditions import SHORTEST_RECHECK, State, ready, reconciling, stalled
from specstatus.controller.kube import refusals
from specstatus.controller.observe.logs import log, warn_once
from specstatus.controller.outcome import Interrupted, Outcome
from specstatus.controller.reconcile.parent import patch_parent
from specstatus.controller.reconcile.passes import Pass
from specstatus.errors import ApiError, UsageError
from specstatus.plain_json import to_plain
from specstatus.resources import Json, Resource, Status
from specstatus.status import DERIVED_FIELDS, status_patch

# The author's own words are redacted from this length. Below it, counts and names would suffer.
_SHORTEST_IN_OWN_WORDS = 6


class StatusUnwritten(Interrupted):
    def __init__(self, error: ApiError, longest_pause: float) -> None:
        state = reconciling("Retrying", "A status could not be written.")
        super().__init__(state, Outcome(back_off_to=longest_pause, faulted=True))
        self.error = error


async def write_authors_status(
    this_pass: Pass, state: State, observed: Status | None, conditions: Mapping[str, State]
) -> None:
    declared = this_pass.context.definition.conditions
    if not all(isinstance(each, State) for each in (state, *conditions.values())):
        raise UsageError("write_status takes States, from ready(), reconciling() or stalled().")
    if undeclared := conditions.keys() - declared:
        raise UsageError(f"The condition {min(undeclared)} is not declared. Add it to conditions.")
    if state.type == "Ready" and (trouble := this_pass.trouble_with_calls()):
        raise trouble
    if state.type == "Ready" and (obstacle := this_pass.obstacle):
        raise UsageError(f"Ready is not allowed while there is an obstacle: {obstacle.reason}")
    if observed and observed.conditions not in ((), this_pass.parent.status.conditions):
        warn_once("write_status ignores the conditions in `observed`. Pass conditions=.")
    await write_status(this_pass, state, observed, dict.fromkeys(declared) | dict(conditions))
    for said in (state, *conditions.values()):
        # Its cause may be outside the cluster, and then no event tells when it is gone.
        if said.type == "Reconciling" and said.failure and said.recheck_within is None:
            this_pass.note(Outcome(back_off_to=this_pass.context.timing.reported_failure))


def post_authors_event(this_pass: Pass, reason: str, message: str, warning: bool) -> None:
    # A State checks the reason, and turns any message into text.
    said = this_pass.redactor.state(ready(reason, message), _SHORTEST_IN_OWN_WORDS)
    this_pass.post_event(reason, said.message, warning=warning)


async def write_status(
    this_pass: Pass,
    state: State,
    observed: Status | None = None,
    conditions: Mapping[str, State | None] | None = None,
) -> None:
    """Fields and conditions that are not given stay as they are, with their old generation."""

    def redacted(said: State) -> State:
        return this_pass.redactor.state(said, _SHORTEST_IN_OWN_WORDS)

    state = redacted(state)
    conditions = {type: said and redacted(said) for type, said in (conditions or {}).items()}
    try:
        await _write(this_pass, state, observed, conditions)
    except ApiError as error:
        raise StatusUnwritten(error, this_pass.context.timing.recheck) from None
    this_pass.reported = state
    this_pass.note(Outcome(state.type.lower()))
    for said in (state, *conditions.values()):
        if said and said.recheck_within is not None:
            this_pass.note(Outcome(again_after=max(said.recheck_within, SHORTEST_RECHECK)))


async def _write(
    this_pass: Pass, state: State, observed: Status | None, conditions: Mapping[str, State | None]
) -> None:
    memory, before = this_pass.memory.status, this_pass.parent
    fields = _plain(observed) if observed else {}
    fields = {name: value for name, value in fields.items() if name not in DERIVED_FIELDS}

    def build_patch(parent: Resource) -> Json | None:
        metadata = parent.metadata
        versions = {"generation": metadata.generation, "resourceVersion": metadata.resource_version}
        body = {"metadata": versions, "status": _plain(parent.status)}
        return status_patch(body, state, fields, conditions=conditions)

    def make_patch(parent: Resource) -> Json | None:
        return first_patch if parent is before else build_patch(parent)

    first_patch = build_patch(before)
    # A timer is no part of the status, and may differ in each pass.
    said = [
        each and (each.type, each.reason, each.message) for each in (state, *conditions.values())
    ]
    report = _hash([before.metadata.generation, said, fields])
    if memory.reported is None and (stall := before.status.condition("Stalled")):
        memory.unrecovered = stall.reason
    if first_patch and report != memory.reported:
        await _patch(this_pass, make_patch)
        _announce(this_pass, state, before)
    elif first_patch and _hash(_plain(before.status)) != memory.stored:
        await _repair(this_pass, make_patch)
    memory.reported = report


async def _repair(this_pass: Pass, make_patch: Callable[[Resource], Json | None]) -> None:
    memory, before = this_pass.memory.status, this_pass.parent.metadata
    now, longest = time.monotonic(), this_pass.context.timing.contested
    if pause := memory.repairs.pause(now, longest):
        message = "Something keeps overwriting our status fields, so repairs are slowed."
        this_pass.post_event("Contested", message, warning=True)
        this_pass.note(Outcome(again_after=pause))
        return
    await _patch(this_pass, make_patch)
    if this_pass.parent.metadata.resource_version != before.resource_version:
        memory.repairs = memory.repairs.counted(now, longest)
        this_pass.post_event("StatusRepaired", "Our status fields were changed, and are put back.")


async def _patch(this_pass: Pass, make_patch: Callable[[Resource], Json | None]) -> None:
    await patch_parent(this_pass, make_patch, "/status")
    this_pass.memory.status.stored = _hash(_plain(this_pass.parent.status))


def _announce(this_pass: Pass, state: State, before: Resource) -> None:
    memory = this_pass.memory.status
    said = before.current_condition("Ready")
    if said is None or said.reason != state.reason:
        level = logging.WARNING if state.failure else logging.INFO
        log.log(
            level, "%s (%s): %s", state.type, state.reason, state.message, extra=this_pass.subject
        )
        if state.failure:
            this_pass.post_event(state.reason, state.message, warning=True)
    if state.failure:
        memory.unrecovered = state.reason
    elif state.type == "Ready" and memory.unrecovered:
        this_pass.post_event("Recovered", f"Ready after {memory.unrecovered}.")
        memory.unrecovered = None


async def report_unwritten_status(this_pass: Pass, error: ApiError) -> None:
    """The fault is this object's own, unless every other object would meet it too."""
    memory, timing, now = this_pass.memory.status, this_pass.context.timing, time.monotonic()
    if lacking := refusals.unknown_fields(error):
        message = cause = (
            f"The installed CRD lacks {lacking}, so it is from another release than the operator."
            " Apply this release's CRD, or run the release that the CRD is from."
        )
    else:
        message, cause = map(this_pass.redactor.text, (error.message, refusals.advise(error)))
    since, logged = memory.failing or (now, "")
    memory.failing = since, cause
    is_lasting = refusals.is_server_wide(error) and now - since > timing.retry
    concerns_all = is_lasting or lacking or refusals.missing_permission(error)
    problem = f"Cannot write a status. {cause}"
    if cause != logged and not concerns_all and not refusals.is_server_wide(error):
        log.warning("%s", problem, extra=this_pass.subject)
    is_refused = (
        not refusals.is_transient(error)
        and not refusals.missing_permission(error)
        and error.code != 404
    )
    if is_refused:  # A shorter one may get through, and withdraw an old Ready.
        with suppress(StatusUnwritten):
            await write_status(this_pass, stalled("StatusRejected", message[:300]))
    longest = timing.recheck if is_refused else timing.retry
    this_pass.note(
        Outcome(back_off_to=longest, faulted=True, problem=problem if concerns_all else None)
    )


def _plain(status: Status) -> Json:
    plain: Json = to_plain(status)
    if type(status).__struct_config__.omit_defaults:  # An omitted field would stay as it was.
        plain = dict.fromkeys(status.__struct_encode_fields__) | plain
    return plain


def _hash(value: object) -> int:
    return hash(repr(value))
