"""What the status of a Deployment or a StatefulSet means for its owner."""

import shlex
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from specstatus.conditions import State, ready, reconciling, stalled
from specstatus.kinds import Deployment, StatefulSet
from specstatus.resources import Condition, Resource

Workload = Deployment | StatefulSet

_GRACE_SECONDS = 10
_DEADLINE = "ProgressDeadlineExceeded"


def rollout_state(
    workload: Workload | Mapping[str, Any] | None,
    parent: Resource | Mapping[str, Any],
    *,
    now: datetime | None = None,
) -> State:
    """The verdict on a workload to which the parent's present spec has been applied.

    Each may be a projection, or a body as the server sends it. The parent's conditions tell lost
    pods from new ones, and an old failure from a new one.
    """
    if isinstance(workload, Mapping):
        workload = _project(workload)
    if isinstance(parent, Mapping):
        parent = msgspec.convert(dict(parent), Resource)
    # Until then its status is about an earlier spec: both its success and its failure are old.
    if not workload or workload.status.observed_generation < workload.metadata.generation:
        kind = (workload or Deployment).KIND.name
        return reconciling("RollingOut", f"Waiting for the {kind} controller.")
    if isinstance(workload, StatefulSet):
        return _judge_stateful_set(workload, parent)
    return _judge_deployment(workload, parent, now or datetime.now(UTC))


def _project(body: Mapping[str, Any]) -> Workload:
    # The items of a list have no `kind`, but the server always fills in a strategy.
    spec = body.get("spec", {})
    kind = body.get("kind") or ("StatefulSet" if "updateStrategy" in spec else "Deployment")
    if kind not in ("Deployment", "StatefulSet"):
        raise ValueError(f"rollout_state judges a Deployment or a StatefulSet, not a {kind}.")
    if kind == "StatefulSet":
        return msgspec.convert(dict(body), StatefulSet)
    return msgspec.convert(dict(body), Deployment)


def _judge_deployment(deployment: Deployment, parent: Resource, now: datetime) -> State:
    seen, wanted, paused = deployment.status, deployment.spec.replicas, deployment.spec.paused
    conditions = {condition.type: condition for condition in seen.conditions}
    progress, available = conditions.get("Progressing"), conditions.get("Available")
    failure = conditions.get("ReplicaFailure")
    # One that is paused, or has no deadline, reports no progress. There we go by the counts alone.
    silent = paused or deployment.spec.progress_deadline_seconds == 2**31 - 1
    rolled_out = seen.updated_replicas == seen.replicas and (
        silent or (progress is not None and progress.reason == "NewReplicaSetAvailable")
    )

    def once_believed(stall: State) -> State:
        """A Deployment carries a failure into its next generation, until something moves.

        To believe it at once would report the very edit that fixes a rollout as a failure.
        """
        grace = min(deployment.spec.progress_deadline_seconds, _GRACE_SECONDS)
        if _has_waited(parent, stall, timedelta(seconds=grace), now):
            return stall
        message = f"Waiting for progress. {_look(deployment)}"
        return reconciling("RollingOut", message, recheck_within=1)

    if rolled_out and _all_up(deployment) and available and available.status == "True":
        return ready("RolloutComplete", _tally(deployment))
    if failure and failure.status == "True":
        reason = "QuotaExceeded" if "exceeded quota" in failure.message else "PodsRejected"
        if _is_about_this_spec(failure, deployment):
            return stalled(reason, failure.message)
        if _lacks_new_pods(deployment):
            return once_believed(stalled(reason, failure.message))
    if progress and progress.reason == _DEADLINE:
        return once_believed(stalled(_DEADLINE, f"{progress.message} {_look(deployment)}"))
    if paused and (not rolled_out or seen.replicas == 0 < wanted):
        namespace, name = deployment.metadata.key
        resume = f"kubectl rollout resume -n {namespace} deployment/{name}"
        return stalled("RolloutPaused", f"The Deployment is paused with work to do. Run: {resume}")
    return _in_progress(deployment, parent, rolled_out=rolled_out)


def _judge_stateful_set(workload: StatefulSet, parent: Resource) -> State:
    seen, strategy = workload.status, workload.spec.update_strategy
    # The pods below a partition are meant to stay as they are.
    rolled_out = seen.updated_replicas >= seen.replicas - strategy.rolling_update.partition
    if rolled_out and _all_up(workload):
        return ready("RolloutComplete", _tally(workload))
    if not rolled_out and strategy.type == "OnDelete" and _all_up(workload):
        message = f"The StatefulSet updates a pod only when it is deleted. {_look(workload)}"
        return stalled("RolloutPaused", message)
    return _in_progress(workload, parent, rolled_out=rolled_out)


def _in_progress(workload: Workload, parent: Resource, *, rolled_out: bool) -> State:
    seen, wanted, look = workload.status, workload.spec.replicas, _look(workload)
    if not rolled_out:
        message = f"{seen.updated_replicas} of {wanted} pods are updated. {look}"
        return reconciling("RollingOut", message)
    said = parent.current_condition("Ready")
    was_complete = said is not None and (said.status == "True" or said.reason == "PodsLost")
    # No deadline runs after a finished rollout, so this would never become Stalled.
    if seen.available_replicas < wanted and was_complete:
        return reconciling("PodsLost", f"{_tally(workload)} {look}", failure=True)
    return reconciling("Scaling", f"{_tally(workload)} {look}")


def _is_about_this_spec(failure: Condition, deployment: Deployment) -> bool:
    """Kubernetes gives it no observedGeneration. The controller does, from the ReplicaSets."""
    return deployment.metadata.generation in (1, failure.observed_generation)


def _lacks_new_pods(deployment: Deployment) -> bool:
    """If not, the pods that are refused are those of an old ReplicaSet."""
    seen, wanted = deployment.status, deployment.spec.replicas
    surging = seen.available_replicas + seen.unavailable_replicas > wanted
    return seen.updated_replicas < wanted and not (surging and seen.updated_replicas)


def _has_waited(parent: Resource, stall: State, grace: timedelta, now: datetime) -> bool:
    if (said := parent.current_condition("Stalled")) and said.reason == stall.reason:
        return True
    rollout = parent.status.condition("Reconciling")
    since = rollout.last_transition_time if rollout else None
    return since is not None and abs(now - since) >= grace


def _all_up(workload: Workload) -> bool:
    seen = workload.status
    return workload.spec.replicas == seen.replicas == seen.ready_replicas == seen.available_replicas


def _tally(workload: Workload) -> str:
    return f"{workload.status.available_replicas} of {workload.spec.replicas} pods are available."


def _look(workload: Workload) -> str:
    selector = shlex.quote(str(workload.spec.selector))
    return f"See: kubectl get pods -n {workload.metadata.namespace} -l {selector}"
