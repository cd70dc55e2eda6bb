"""Finds out whether a Deployment's ReplicaFailure is about its present spec.

Kubernetes also copies that condition from old ReplicaSets, and never updates its message. Only the
newest ReplicaSet can tell, so it is read, though only while the condition is there.
"""

import msgspec

from specstatus.controller.kube.api import Api
from specstatus.controller.kube.refusals import missing_permission
from specstatus.controller.observe.logs import warn_once
from specstatus.controller.outcome import NOTHING, Outcome
from specstatus.controller.traits import REPLICA_SETS
from specstatus.errors import ApiError
from specstatus.kinds import Deployment
from specstatus.resources import Condition, Json
from specstatus.rollout.states import REFUSED


async def with_current_failure(
    api: Api, child: Deployment, soon: float
) -> tuple[Deployment, Outcome]:
    """The child, with the newest ReplicaSet's failure or with none."""
    if not _may_have_old_failure(child):
        return child, NOTHING
    query = {"labelSelector": str(child.spec.selector)}
    try:
        found = await api.call("GET", REPLICA_SETS.path(child.metadata.namespace), query)
    except ApiError as error:  # The verdict then goes by the counts.
        if missing_permission(error):
            warn_once("To report the latest reason for refused pods, grant: list replicasets.apps.")
        return child, NOTHING
    ours = [item for item in found["items"] if child.metadata.uid in _owners(item)]
    if not ours:
        return child, NOTHING
    newest = max(ours, key=_revision)
    status = newest["status"]
    is_short = status.get("replicas", 0) < newest["spec"]["replicas"]
    is_current = status.get("observedGeneration") == newest["metadata"]["generation"]
    failures = [
        msgspec.convert(entry | {"observedGeneration": child.metadata.generation}, Condition)
        for entry in status.get("conditions", ())
        if entry["type"] == REFUSED and is_short and is_current
    ]
    others = [condition for condition in child.status.conditions if condition.type != REFUSED]
    seen = msgspec.structs.replace(child.status, conditions=(*others, *failures))
    # If its pods are refused in a moment, the Deployment will not change, and no event will come.
    outcome = Outcome(again_after=soon) if is_short and not failures else NOTHING
    return msgspec.structs.replace(child, status=seen), outcome


def _may_have_old_failure(deployment: Deployment) -> bool:
    status = deployment.status
    has_failure = any(condition.type == REFUSED for condition in status.conditions)
    return has_failure and 1 < deployment.metadata.generation <= status.observed_generation


def _owners(replica_set: Json) -> list[str]:
    return [owner["uid"] for owner in replica_set["metadata"].get("ownerReferences", ())]


def _revision(replica_set: Json) -> int:
    text = replica_set["metadata"].get("annotations", {}).get("deployment.kubernetes.io/revision")
    return int(text) if text and text.isdecimal() else 0
