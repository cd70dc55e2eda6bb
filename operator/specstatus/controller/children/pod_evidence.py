"""Adds to a workload what its own status does not say about its pods.

Pods and Events are not watched, since a cluster has very many. They are listed while a workload is
unfinished and makes no progress, and once when an edited StatefulSet looks finished. What they show
is added to our copy of the workload as conditions, which `rollout_state` and `job_state` read.
"""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import msgspec

from specstatus.controller.kube.api import Api, Request
from specstatus.controller.kube.paging import list_all
from specstatus.controller.kube.refusals import missing_permission
from specstatus.controller.observe.logs import warn_once
from specstatus.controller.outcome import NOTHING, Outcome
from specstatus.controller.settings import Timing
from specstatus.controller.traits import EVENTS, PODS, REPLICA_SETS
from specstatus.errors import ApiError
from specstatus.kinds import (
    DaemonSetSpec,
    DaemonSetStatus,
    Deployment,
    DeploymentSpec,
    Job,
    JobSpec,
    JobStatus,
    StatefulSet,
    StatefulSetSpec,
    WorkloadStatus,
)
from specstatus.resources import Condition, Json
from specstatus.rollout import evidence
from specstatus.rollout.evidence import Event, Investigated, Pod
from specstatus.rollout.states import PAUSED, REFUSED, UNCONFIRMED, Counts

T = TypeVar("T")

# On a StatefulSet it stops a guess from the counts, which a terminating pod would mislead.
_NO_FINDING = Condition(PAUSED, "False")
_UNCONFIRMED = Condition(UNCONFIRMED, "True")
# The queue runs a timer a little early, to spread the load. That pass must not come in vain.
_EARLIEST = 0.75


@dataclass(slots=True)
class EvidenceMemory:
    """What we remember of one child between passes. Losing it costs a list."""

    pods: Hashable = None  # It changes when the spec does, and when a pod comes or goes.
    ready_pods: int = 0
    finding: Condition | None = None  # None while we could not list.
    list_after: float = 0
    confirmed: Hashable = None  # The spec for which a StatefulSet was seen to have the right pods.


async def with_pod_evidence(
    api: Api, child: Any, timing: Timing, memory: EvidenceMemory
) -> tuple[Any, Outcome]:
    """The child with that evidence, and when to look again. Other kinds and None pass through."""
    if not _can_investigate(child):
        return child, NOTHING
    if isinstance(child, Deployment):
        return await _with_current_failure(api, child, timing.soon)
    _note_progress(child, timing, memory)
    must_confirm = evidence.needs_confirmation(child) and memory.confirmed != _spec(child)
    if child.metadata.deletion_timestamp or not (must_confirm or evidence.needs_evidence(child)):
        memory.finding = _NO_FINDING
        return child, NOTHING
    if must_confirm:  # Ready waits for this list, so it is not put off.
        memory.list_after = 0
        if memory.finding in (None, _NO_FINDING):
            memory.finding = _UNCONFIRMED
    if time.monotonic() >= memory.list_after:
        pause = timing.recheck
        try:
            memory.finding = await _investigate(api, child, timing) or _NO_FINDING
        except ApiError as error:
            if advice := missing_permission(error):
                warn_once(f"Judging each {child.KIND.name} by its counts alone. {advice}")
                memory.finding = None
            else:  # The last finding stays, so that a short fault does not change the state.
                pause = timing.retry
        memory.list_after = time.monotonic() + pause * _EARLIEST
    if must_confirm and memory.finding in (None, _NO_FINDING):
        memory.confirmed = _spec(child)
        return child, NOTHING
    if memory.finding and (memory.finding != _NO_FINDING or isinstance(child, StatefulSet)):
        conditions = (*child.status.conditions, memory.finding)
        status = msgspec.structs.replace(child.status, conditions=conditions)
        child = msgspec.structs.replace(child, status=status)
    # Neither a refused pod nor a stuck one changes the workload, so no event would come.
    return child, Outcome(again_after=max(memory.list_after - time.monotonic(), 0.1) / _EARLIEST)


def _can_investigate(child: Any) -> bool:
    """An author's subclass may replace `spec` or `status` with a model that lacks our fields."""
    return (
        isinstance(child, Deployment | Investigated)
        and isinstance(child.spec, DeploymentSpec | StatefulSetSpec | DaemonSetSpec | JobSpec)
        and isinstance(child.status, WorkloadStatus | DaemonSetStatus | JobStatus)
    )


def _note_progress(workload: Investigated, timing: Timing, memory: EvidenceMemory) -> None:
    """Progress puts off the next list.

    A workload that we see for the first time is not put off. It may have been Stalled before a
    restart, and must not turn Reconciling in between.
    """
    pods, ready_pods = _progress(workload)
    # A pod that keeps turning ready and unready must not clear a finding each time.
    has_finding = memory.finding not in (None, _NO_FINDING)
    has_moved = pods != memory.pods or (ready_pods != memory.ready_pods and not has_finding)
    if has_moved and memory.pods is not None:
        memory.finding = _NO_FINDING
        memory.list_after = time.monotonic() + timing.retry * _EARLIEST
    memory.pods, memory.ready_pods = pods, ready_pods


def _spec(workload: Investigated) -> Hashable:
    return workload.metadata.uid, workload.metadata.generation


def _progress(workload: Investigated) -> tuple[Hashable, int]:
    spec = _spec(workload)
    if isinstance(workload, Job):
        job = workload.status
        return (spec, job.start_time, job.active, job.succeeded, job.failed), 0
    seen, counts = workload.status, Counts.of(workload)
    old = workload.status.current_replicas if isinstance(workload, StatefulSet) else None
    return (spec, seen.observed_generation, counts.existing, counts.updated, old), counts.ready


async def _investigate(api: Api, workload: Investigated, timing: Timing) -> Condition | None:
    namespace, uid = workload.metadata.namespace, workload.metadata.uid
    query = {"labelSelector": str(workload.spec.selector)}
    pods = [
        pod
        for pod in await _list(api, Pod, PODS.path(namespace), query, timing)
        if any(owner.uid == uid for owner in pod.metadata.owner_references)
    ]
    finding = None
    if evidence.is_pod_due(workload, pods):
        query = {"fieldSelector": f"involvedObject.uid={uid}"}
        events = await _list(api, Event, EVENTS.path(namespace), query, timing)
        finding = evidence.find_refusal(workload, pods, events)
    elif isinstance(workload, StatefulSet):
        unready_before = datetime.now(UTC) - timedelta(seconds=timing.recheck)
        finding = evidence.find_old_pods(workload, pods, unready_before)
    if isinstance(workload, StatefulSet) and evidence.needs_confirmation(workload):
        return None if evidence.has_each_pod(workload, pods) else finding or _UNCONFIRMED
    return finding


async def _list(
    api: Api, model: type[T], path: str, query: dict[str, str], timing: Timing
) -> list[T]:
    found: list[T] = []
    request = Request("GET", path, query)
    await list_all(
        api, request, lambda body: found.append(msgspec.convert(body, model)), timing.request
    )
    return found


async def _with_current_failure(
    api: Api, child: Deployment, soon: float
) -> tuple[Deployment, Outcome]:
    """The child, with the newest ReplicaSet's failure or with none.

    Kubernetes also copies ReplicaFailure from old ReplicaSets, and never updates its message.
    """
    if not _may_have_old_failure(child):
        return child, NOTHING
    query = {"labelSelector": str(child.spec.selector)}
    try:
        found = await api.call("GET", REPLICA_SETS.path(child.metadata.namespace), query)
    except ApiError as error:  # The state then goes by the counts.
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
