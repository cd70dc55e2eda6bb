"""What the pods and the Events of a workload show, and its status does not.

Only a Deployment reports refused pods. The other kinds record a FailedCreate Event, which names no
generation and stays for an hour. So we believe an Event only while the workload's controller
should be creating a pod, and has created none since.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import field

from specstatus.kinds import NO_ROLLING_UPDATE, DaemonSet, Job, StatefulSet
from specstatus.resources import Condition, Model, Object
from specstatus.rollout.job import is_waiting_for_a_pod
from specstatus.rollout.stateful_set import is_rolled_out
from specstatus.rollout.states import BLOCKED, PAUSED, REFUSED, Counts

Investigated = StatefulSet | DaemonSet | Job

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_RANDOM_SUFFIX = re.compile(r'\b([Pp]ods? "[^"]*)[a-z0-9]{5}"')


class Termination(Model, frozen=True):
    finished_at: datetime | None = None


class ContainerStatus(Model, frozen=True):
    state: dict[str, Termination] = field(default_factory=dict)  # Only "terminated" has the time.


class PodStatus(Model, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object, frozen=True):
    status: PodStatus = PodStatus()

    @property
    def created(self) -> datetime:
        return self.metadata.creation_timestamp or _LONG_AGO

    @property
    def unready_since(self) -> datetime | None:
        """None while it is ready."""
        for condition in self.status.conditions:
            if condition.type == "Ready":
                since = condition.last_transition_time or self.created
                return None if condition.status == "True" else since
        return self.created

    @property
    def ended(self) -> datetime:
        """Long ago for a pod that has not ended."""
        if self.status.phase not in ("Succeeded", "Failed"):
            return _LONG_AGO
        containers = (*self.status.init_container_statuses, *self.status.container_statuses)
        times = [state.finished_at for one in containers for state in one.state.values()]
        return max(filter(None, [self.created, self.unready_since, *times]))

    @property
    def is_up(self) -> bool:
        return not self.unready_since and not self.metadata.deletion_timestamp


class Event(Object, frozen=True):
    reason: str = ""
    message: str = ""
    last_timestamp: datetime | None = None

    @property
    def last_seen(self) -> datetime:
        return self.last_timestamp or self.metadata.creation_timestamp or _LONG_AGO


def needs_evidence(workload: Investigated) -> bool:
    """Whether its pods and Events could show something that changes its state."""
    if isinstance(workload, Job):
        return workload.status.start_time is not None and is_waiting_for_a_pod(workload)
    counts = Counts.of(workload)
    if workload.status.observed_generation < workload.metadata.generation:
        return False
    if counts.wanted == counts.existing == counts.updated:  # Its pods only have to become ready.
        return False
    if isinstance(workload, StatefulSet):
        return not is_rolled_out(workload)
    # With maxSurge, an old pod stays up until its successor is.
    may_surge = counts.all_up and workload.spec.update_strategy.type == "RollingUpdate"
    return counts.existing < counts.wanted or may_surge


def needs_confirmation(workload: Investigated) -> bool:
    """Whether its counts say that it is rolled out, and may be about other pods than it wants.

    After an edit of `ordinals.start`, a StatefulSet counts the old pods like the new ones. Nothing
    in it shows whether there was such an edit.
    """
    if not isinstance(workload, StatefulSet) or workload.spec.replicas == 0:
        return False
    is_edited = 1 < workload.metadata.generation <= workload.status.observed_generation
    return is_edited and is_rolled_out(workload)


def has_each_pod(workload: StatefulSet, pods: Sequence[Pod]) -> bool:
    up = {_index(pod, workload) for pod in pods if pod.is_up}
    return up == set(range(workload.spec.replicas))


def is_pod_due(workload: Investigated, pods: Sequence[Pod]) -> bool:
    """Whether the controller of a workload that needs evidence should be creating a pod now."""
    if isinstance(workload, Job):
        return True
    counts = Counts.of(workload)
    if isinstance(workload, DaemonSet):
        is_replacing = len(pods) > counts.existing or not all(pod.is_up for pod in pods)
        return counts.existing < counts.wanted or not is_replacing
    by_index = {_index(pod, workload): pod for pod in pods}
    is_ordered = workload.spec.pod_management_policy == "OrderedReady"
    for index in range(counts.wanted):
        if index not in by_index:
            waits_for_min_ready_seconds = is_ordered and counts.available < counts.ready
            return not waits_for_min_ready_seconds
        if is_ordered and not by_index[index].is_up:
            return False
    return False


def find_refusal(
    workload: Investigated, pods: Sequence[Pod], events: Sequence[Event]
) -> Condition | None:
    """The latest FailedCreate, unless a pod has been created since, or has freed its quota."""
    failures = [event for event in events if event.reason == "FailedCreate"]
    # Times are in whole seconds. An Event's name ends in the exact time when it was first seen.
    latest = max(failures, key=lambda event: (event.last_seen, event.metadata.name), default=None)
    # A pod may be gone, and Kubernetes drops Events when there are many. So we look at both.
    successes = [pod.created for pod in pods]
    successes += [event.last_seen for event in events if event.reason == "SuccessfulCreate"]
    if latest is None or latest.last_seen < max(successes, default=_LONG_AGO):
        return None
    if any(latest.last_seen <= pod.ended for pod in pods):
        return None
    # The same refusal must give the same text, or each retry would cost a write of the status.
    message = latest.message.removeprefix("(combined from similar events): ")
    if not isinstance(workload, StatefulSet):
        message = _RANDOM_SUFFIX.sub(r'\1*"', message)
    return Condition(REFUSED, "True", message=message)


def find_old_pods(
    workload: StatefulSet, pods: Sequence[Pod], unready_before: datetime
) -> Condition | None:
    """Whether old pods wait for a person. One that became unready lately may still recover."""
    old = [pod for pod in pods if _has_old_revision(pod, workload)]
    is_busy = any(
        pod.metadata.deletion_timestamp or (not pod.is_up and not _has_old_revision(pod, workload))
        for pod in pods
    )
    if not old or is_busy:
        return None
    is_on_delete = workload.spec.update_strategy.type == "OnDelete"
    stuck = [pod for pod in old if pod.unready_since and pod.unready_since <= unready_before]
    # A rolling update under the policy Parallel replaces such a pod by itself.
    if stuck and (is_on_delete or workload.spec.pod_management_policy == "OrderedReady"):
        return _blocked_by(stuck, workload, "is not ready")
    if len(pods) != workload.spec.replicas:
        return None
    if is_on_delete:
        return Condition(PAUSED, "True")
    if all(_is_below_partition(pod, workload) and pod.is_up for pod in old):
        return _blocked_by(old, workload, "is below the partition")
    return None


def _blocked_by(pods: Sequence[Pod], workload: StatefulSet, why: str) -> Condition:
    first = min(pods, key=lambda pod: _index(pod, workload))
    namespace, name = first.metadata.key
    cause = f"Pod {name} has an old revision and {why}, so the StatefulSet does not replace it."
    advice = f"Run: kubectl delete pod -n {namespace} {name}"
    if _would_come_back_old(first, workload):
        advice = (
            "If it were deleted, it would come back with that revision."
            " First add `rollingUpdate: {partition: 0}` to the updateStrategy."
        )
    return Condition(BLOCKED, "True", message=f"{cause} {advice}")


def _would_come_back_old(pod: Pod, workload: StatefulSet) -> bool:
    """With no `rollingUpdate`, the number of old pods takes the place of the partition."""
    strategy, status = workload.spec.update_strategy, workload.status
    return (
        strategy.type == "RollingUpdate"
        and strategy.rolling_update is NO_ROLLING_UPDATE
        and status.current_revision != status.update_revision
        and _index(pod, workload) < status.current_replicas
    )


def _has_old_revision(pod: Pod, workload: StatefulSet) -> bool:
    """Whether it would come back with another revision if it were deleted."""
    status = workload.status
    wanted = (
        status.current_revision if _is_below_partition(pod, workload) else status.update_revision
    )
    return pod.metadata.labels.get("controller-revision-hash") != wanted


def _is_below_partition(pod: Pod, workload: StatefulSet) -> bool:
    return _index(pod, workload) < workload.spec.update_strategy.rolling_update.partition


def _index(pod: Pod, workload: StatefulSet) -> int:
    ordinal = pod.metadata.name.rpartition("-")[2]
    return int(ordinal) - workload.spec.ordinals.start if ordinal.isdecimal() else -1
