"""Sends a patch to /status, and says once what to change when that cannot work.

YAML in that advice is on one line, so that it survives a log collector and can be pasted.
"""

import logging
import time
from enum import Enum, auto

import kopf

from specstatus import Json
from specstatus.errors import ApiError
from specstatus.kopf.connection import Connection
from specstatus.kopf.field_owners import conditions_of, status_of

logger = logging.getLogger("specstatus.kopf")

_REPEAT_SECONDS = 3600
_PASS_LOGIN = "If the operator has a login handler, pass it as login=."
# This default is on the field. One on `status` is refused if the status has a required field.
_OBSERVED_GENERATION = "observedGeneration: {type: integer, format: int64, default: -1}"
_CONDITION_FIELDS = {
    "type": "{type: string}",
    "status": '{type: string, enum: ["True", "False", "Unknown"]}',
    "reason": "{type: string}",
    "message": "{type: string}",
    "observedGeneration": "{type: integer, format: int64}",
    "lastTransitionTime": "{type: string, format: date-time}",
}
_CONDITION_LIST = (
    "conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type], "
    "items: {type: object, required: [type, status, reason, message, lastTransitionTime], "
)


class Outcome(Enum):
    STORED = auto()
    OUTDATED = auto()  # The object has changed or gone, and the event that says so is on its way.
    FAILED = auto()  # It is to be tried again, though no event comes.


class StatusWriter:
    def __init__(self, connection: Connection, *, observed_generation: bool) -> None:
        self._observed_generation = observed_generation
        self._connection = connection
        self._quiet_until: dict[int, float] = {}  # by HTTP code, which stands for the cause

    async def write(self, resource: kopf.Resource, body: Json, patch: Json) -> Outcome:
        namespace, name = body["metadata"].get("namespace"), body["metadata"]["name"]
        path = resource.get_url(namespace=namespace, name=name, subresource="status")
        try:
            stored = await self._connection.request("PATCH", path, patch)
        except ApiError as error:
            if not (problem := await self._explain(resource, error)):
                return Outcome.OUTDATED
            self._log_failure(resource, error.code, problem)
            return Outcome.FAILED
        if problem := _advice_on_pruning(patch, stored, self._observed_generation):
            self._log_failure(resource, 200, problem)
            return Outcome.FAILED
        return Outcome.STORED

    async def _explain(self, resource: kopf.Resource, error: ApiError) -> str | None:
        """None if the object has changed or gone."""
        if error.code == 409:
            return None
        if error.code != 404:
            return _advice_on_refusal(resource, error)
        # Asked afresh, since kopf may have no permission to see that a CRD has changed.
        try:
            path = resource.get_url().removesuffix(f"/{resource.plural}")
            served = await self._connection.request("GET", path)
        except ApiError as other:
            return _advice_on_refusal(resource, other)
        if any(entry["name"] == f"{resource.plural}/status" for entry in served["resources"]):
            return None
        return _advice_on_missing_subresource(resource)

    def _log_failure(self, resource: kopf.Resource, code: int, problem: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(code, now):
            self._quiet_until[code] = now + _REPEAT_SECONDS
            kind = f"{resource.plural}.{resource.group}"
            logger.error("Cannot write the status of %s. %s", kind, " ".join(problem.split()))


def _advice_on_missing_subresource(resource: kopf.Resource) -> str:
    return (
        "The CRD has no status subresource. With one, the server drops every write of status to "
        "the main endpoint, so first check the operator's own writes with `specstatus probe --run`"
        ". Stop the operator while you change the CRD"
        f". Add to its version {resource.version}: subresources: {{status: {{}}}}"
    )


def _advice_on_pruning(sent: Json, stored: Json, observed_generation: bool) -> str | None:
    """Names only what the server has pruned, so that the operator's own schema stays."""
    missing = []
    if status_of(sent).get("conditions") and "conditions" not in status_of(stored):
        missing.append(f"{_CONDITION_LIST}{_properties(list(_CONDITION_FIELDS))}}}}}")
    elif pruned := [
        name
        for name in _CONDITION_FIELDS
        for before, after in zip(conditions_of(sent), conditions_of(stored), strict=False)
        if name in before and name not in after
    ]:
        missing.append(f"conditions: {{items: {{{_properties(pruned)}}}}}")
    # It is sent only after the handlers. Name it at once, so that one edit of the CRD will do.
    is_sent = "observedGeneration" in status_of(sent)
    is_absent = observed_generation and "observedGeneration" not in status_of(stored)
    if is_absent and (is_sent or missing):
        missing.insert(0, _OBSERVED_GENERATION)
    if not missing:
        return None
    return (
        "The CRD's schema prunes its fields. Add under openAPIV3Schema.properties, and keep what "
        f"is there: status: {{type: object, properties: {{{', '.join(missing)}}}}}"
    )


def _advice_on_refusal(resource: kopf.Resource, error: ApiError) -> str:
    if error.code == 404:
        return f"The cluster that it logged in to does not serve this kind. {_PASS_LOGIN}"
    if error.code == 403 and "cannot patch resource" in error.message:
        return (
            "A permission is missing. Add to the rules of the operator's Role or ClusterRole: "
            f'{{apiGroups: ["{resource.group}"], resources: [{resource.plural}/status], '
            "verbs: [patch]}"
        )
    if error.code == 422 and "Required value" in error.message:
        return (
            f"The server refuses it ({error.message}). No status can be written before the "
            "operator has set that field. In the CRD, give the field a default or take it out of "
            "`required`."
        )
    if error.code == 422:
        return f"The server refuses it ({error.message}). Let the CRD's schema allow this value."
    if error.code == 401:
        return f"{error.message.rstrip('.')}. {_PASS_LOGIN}"
    return f"It will be tried again: {error.message}"


def _properties(names: list[str]) -> str:
    fields = (f"{name}: {_CONDITION_FIELDS[name]}" for name in dict.fromkeys(names))
    return f"properties: {{{', '.join(fields)}}}"
