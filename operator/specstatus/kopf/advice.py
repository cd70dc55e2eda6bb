"""What to tell the maintainer when the status cannot be written.

YAML is in its one-line style, so that it survives a log collector and can be pasted.
"""

import kopf

from specstatus import Json
from specstatus.errors import ApiError
from specstatus.kopf.authors import conditions_of, status_of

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


def on_missing_subresource(resource: kopf.Resource) -> str:
    return (
        "The CRD has no status subresource. With one, the server drops every write of status to "
        "the main endpoint, so first check the operator's own writes with `specstatus probe --run`"
        ". Stop the operator while you change the CRD"
        f". Add to its version {resource.version}: subresources: {{status: {{}}}}"
    )


def on_pruning(sent: Json, stored: Json, *, observed_generation: bool) -> str | None:
    """Names only what the server has pruned, so that the operator's own schema stays."""
    missing = []
    if sent["status"].get("conditions") and "conditions" not in status_of(stored):
        missing.append(f"{_CONDITION_LIST}{_properties(list(_CONDITION_FIELDS))}}}}}")
    elif pruned := [
        name
        for name in _CONDITION_FIELDS
        for before, after in zip(conditions_of(sent), conditions_of(stored), strict=False)
        if name in before and name not in after
    ]:
        missing.append(f"conditions: {{items: {{{_properties(pruned)}}}}}")
    # It is sent only after the handlers. Name it at once, so that one edit of the CRD will do.
    is_sent = "observedGeneration" in sent["status"]
    is_absent = observed_generation and "observedGeneration" not in status_of(stored)
    if is_absent and (is_sent or missing):
        missing.insert(0, _OBSERVED_GENERATION)
    if not missing:
        return None
    return (
        "The CRD's schema prunes its fields. Add under openAPIV3Schema.properties, and keep what "
        f"is there: status: {{type: object, properties: {{{', '.join(missing)}}}}}"
    )


def on_refusal(resource: kopf.Resource, error: ApiError) -> str:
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
