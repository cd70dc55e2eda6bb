"""What the status of a workload means for its owner. Each kind has a module here."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from specstatus.conditions import State, reconciling
from specstatus.errors import UsageError
from specstatus.kinds import DaemonSet, Deployment, Job, StatefulSet
from specstatus.resources import Resource
from specstatus.rollout.daemon_set import judge_daemon_set
from specstatus.rollout.deployment import judge_deployment
from specstatus.rollout.job import job_state
from specstatus.rollout.stateful_set import judge_stateful_set
from specstatus.rollout.states import Workload

__all__ = ["job_state", "rollout_state"]

_MODELS: dict[str, type[Workload]] = {
    "Deployment": Deployment,
    "StatefulSet": StatefulSet,
    "DaemonSet": DaemonSet,
}


def rollout_state(
    workload: Workload | Mapping[str, Any] | None,
    parent: Resource | Mapping[str, Any],
    *,
    now: datetime | None = None,
) -> State:
    """Work out the parent's State from its Deployment, StatefulSet or DaemonSet.

    docs/workloads.md has each reason. If you judge another kind yourself, believe its status only
    once its `observedGeneration` has reached its `generation`.

    Args:
        workload: The child to which the parent's present spec has been applied, or None if it does
            not exist yet. It may be a model, or a body as the server sends it.
        parent: A model or a body. Its conditions show whether missing pods were lost or are new,
            and whether a failure is old or new.
        now: The time to use in place of the clock's.

    Raises:
        ValueError: If `workload` is a Job, or a body of another kind.
    """
    if isinstance(workload, Mapping):
        workload = _project(workload)
    if isinstance(parent, Mapping):
        parent = msgspec.convert(dict(parent), Resource)
    if isinstance(workload, Job):
        raise _cannot_judge("Job")
    # A status about an earlier spec says nothing about this one, whether it is good or bad.
    if not workload or workload.status.observed_generation < workload.metadata.generation:
        kind = (workload or Deployment).KIND.name
        return reconciling("RollingOut", f"Waiting for the {kind} controller.")
    if isinstance(workload, StatefulSet):
        return judge_stateful_set(workload, parent)
    if isinstance(workload, DaemonSet):
        return judge_daemon_set(workload, parent)
    return judge_deployment(workload, parent, now or datetime.now(UTC))


def _project(body: Mapping[str, Any]) -> Workload:
    kind = body.get("kind") or _kind_of_list_item(body.get("spec", {}))
    if kind not in _MODELS:
        raise _cannot_judge(kind)
    return msgspec.convert(dict(body), _MODELS[kind])


def _kind_of_list_item(spec: Mapping[str, Any]) -> str:
    """The items of a list have no `kind`, but the server always fills in these fields."""
    if "updateStrategy" not in spec:
        return "Deployment"
    return "StatefulSet" if "replicas" in spec else "DaemonSet"


def _cannot_judge(kind: str) -> UsageError:
    return UsageError(
        f"rollout_state judges a Deployment, a StatefulSet or a DaemonSet, not a {kind}."
        " For a Job, use job_state."
    )
