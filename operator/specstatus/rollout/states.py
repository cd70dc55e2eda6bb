"""The States that several kinds of workload share."""

import shlex
from typing import NamedTuple, Self

from specstatus.conditions import State, ready, reconciling, stalled
from specstatus.kinds import DaemonSet, Deployment, Job, StatefulSet
from specstatus.resources import Condition, Resource

Workload = Deployment | StatefulSet | DaemonSet

# Types of conditions. Kubernetes sets only the first, and only on a Deployment. Our controller adds
# them to its own copy of a workload, from what evidence.py finds.
REFUSED = "ReplicaFailure"
BLOCKED = "RolloutBlocked"
PAUSED = "RolloutPaused"
UNCONFIRMED = "PodsUnconfirmed"


class Counts(NamedTuple):
    """A workload's pods, under the same names for each kind."""

    wanted: int
    existing: int
    updated: int
    ready: int
    available: int

    @classmethod
    def of(cls, workload: Workload) -> Self:
        if isinstance(workload, DaemonSet):
            nodes = workload.status
            return cls(
                nodes.desired_number_scheduled,
                nodes.current_number_scheduled,
                nodes.updated_number_scheduled,
                nodes.number_ready,
                nodes.number_available,
            )
        pods = workload.status
        return cls(
            workload.spec.replicas,
            pods.replicas,
            pods.updated_replicas,
            pods.ready_replicas,
            pods.available_replicas,
        )

    @property
    def all_up(self) -> bool:
        return self.wanted == self.existing == self.ready == self.available


def find_condition(workload: Workload | Job, type: str) -> Condition | None:
    return next((each for each in workload.status.conditions if each.type == type), None)


def true_condition(workload: Workload | Job, type: str) -> Condition | None:
    found = find_condition(workload, type)
    return found if found and found.status == "True" else None


def was_complete(parent: Resource) -> bool:
    """Whether the parent has been Ready at this generation, and no rollout has started since."""
    condition = parent.current_condition("Ready")
    return condition is not None and (condition.status == "True" or condition.reason == "PodsLost")


def complete(workload: Workload) -> State:
    return ready("RolloutComplete", _tally(workload))


def rolling_out(workload: Workload) -> State:
    counts = Counts.of(workload)
    message = f"{counts.updated} of {counts.wanted} pods are updated. {look_at_pods(workload)}"
    return reconciling("RollingOut", message)


def short_of_pods(workload: Workload, parent: Resource) -> State:
    """For a workload that has no pod left to update, but has too few or too many pods."""
    counts, message = Counts.of(workload), f"{_tally(workload)} {look_at_pods(workload)}"
    # No deadline runs after a finished rollout, so this would never become Stalled.
    if counts.available < counts.wanted and was_complete(parent):
        return reconciling("PodsLost", message, failure=True)
    return reconciling("Scaling", message)


def waiting_for_deletion(workload: StatefulSet | DaemonSet) -> State:
    message = f"The {workload.KIND.name} updates a pod only when it is deleted."
    return stalled("RolloutPaused", f"{message} {look_at_pods(workload)}")


def refused(failure: Condition) -> State:
    reason = "QuotaExceeded" if "exceeded quota" in failure.message else "PodsRejected"
    return stalled(reason, failure.message)


def look_at_pods(workload: Workload | Job) -> str:
    selector = shlex.quote(str(workload.spec.selector))
    return f"See: kubectl get pods -n {workload.metadata.namespace} -l {selector}"


def _tally(workload: Workload) -> str:
    counts = Counts.of(workload)
    return f"{counts.available} of {counts.wanted} pods are available."
