"""Sends a State to /status, and says once what to add when that cannot work."""

import logging
import time

import kopf

from specstatus import Json, State, status_patch
from specstatus.errors import ApiError
from specstatus.kopf.connection import Connection

logger = logging.getLogger("specstatus.kopf")

# In YAML's one-line style, so that it survives a log collector and can be pasted.
_STATUS_SCHEMA = (
    "status: {type: object, x-kubernetes-preserve-unknown-fields: true, "
    "default: {observedGeneration: -1}, properties: {"
    "observedGeneration: {type: integer, format: int64}, "
    "conditions: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type], "
    "items: {type: object, required: [type, status, reason, message, lastTransitionTime], "
    "properties: {type: {type: string}, "
    'status: {type: string, enum: ["True", "False", "Unknown"]}, '
    "reason: {type: string}, message: {type: string}, "
    "observedGeneration: {type: integer, format: int64}, "
    "lastTransitionTime: {type: string, format: date-time}}}}}}"
)
_ADD_SCHEMA = f"Add under openAPIV3Schema.properties in the CRD: {_STATUS_SCHEMA}"
_PASS_LOGIN = "If the operator has a login handler, pass it as login=."
_REPEAT_SECONDS = 3600


class StatusWriter:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._quiet_until: dict[int, float] = {}  # by HTTP code, which stands for the cause

    async def write(self, resource: kopf.Resource, body: Json, state: State) -> bool:
        """False if it is to be tried again, though no event comes."""
        if (patch := status_patch(body, state)) is None:
            return True
        namespace, name = body["metadata"].get("namespace"), body["metadata"]["name"]
        path = resource.get_url(namespace=namespace, name=name, subresource="status")
        try:
            stored = await self._connection.request("PATCH", path, patch)
        except ApiError as error:
            advice = await self._advice(resource, error)
            if advice:
                self._complain(resource, error.code, advice)
            return advice is None
        if status_patch(stored, state) is not None:
            self._complain(resource, 200, f"The CRD's schema prunes its fields. {_ADD_SCHEMA}")
            return False
        return True

    async def _advice(self, resource: kopf.Resource, error: ApiError) -> str | None:
        """None if the object has changed or gone, since the event that says so is on its way."""
        if error.code == 409:
            return None
        if error.code != 404:
            return _explain(resource, error)
        # Asked afresh, since kopf may have no permission to see that a CRD has changed.
        try:
            path = resource.get_url().removesuffix(f"/{resource.plural}")
            served = await self._connection.request("GET", path)
        except ApiError as other:
            return _explain(resource, other)
        if any(entry["name"] == f"{resource.plural}/status" for entry in served["resources"]):
            return None
        return (
            "The CRD has no status subresource. "
            f"Add to its version {resource.version}: subresources: {{status: {{}}}}"
        )

    def _complain(self, resource: kopf.Resource, code: int, advice: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(code, now):
            self._quiet_until[code] = now + _REPEAT_SECONDS
            kind = f"{resource.plural}.{resource.group}"
            logger.error("Cannot write the status of %s. %s", kind, " ".join(advice.split()))


def _explain(resource: kopf.Resource, error: ApiError) -> str:
    if error.code == 404:
        return f"The cluster that it logged in to does not serve this kind. {_PASS_LOGIN}"
    if error.code == 403 and "cannot patch resource" in error.message:
        return (
            "A permission is missing. Add to the rules of the operator's Role or ClusterRole: "
            f'{{apiGroups: ["{resource.group}"], resources: [{resource.plural}/status], '
            "verbs: [patch]}"
        )
    if error.code == 422:
        return f"The server refuses it ({error.message}). {_ADD_SCHEMA}"
    if error.code == 401:
        return f"{error.message.rstrip('.')}. {_PASS_LOGIN}"
    return f"It will be tried again: {error.message}"
