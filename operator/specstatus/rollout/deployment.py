"""The state of a Deployment, whose conditions may be left over from an earlier spec."""

from datetime import datetime, timedelta

from specstatus.conditions import State, reconciling, stalled
from specstatus.kinds import Deployment
from specstatus.resources import Condition, Resource
from specstatus.rollout import states

_GRACE_SECONDS = 10
_DEADLINE = "ProgressDeadlineExceeded"


def judge_deployment(deployment: Deployment, parent: Resource, now: datetime) -> State:
    status, wanted, paused = deployment.status, deployment.spec.replicas, deployment.spec.paused
    conditions = {condition.type: condition for condition in status.conditions}
    progress, available = conditions.get("Progressing"), conditions.get("Available")
    failure = conditions.get(states.REFUSED)
    # If it is paused or has no deadline, only the counts can show that the rollout is complete.
    reports_no_progress = paused or deployment.spec.progress_deadline_seconds == 2**31 - 1
    rolled_out = status.updated_replicas == status.replicas and (
        reports_no_progress
        or (progress is not None and progress.reason == "NewReplicaSetAvailable")
    )

    def after_grace_period(stall: State) -> State:
        """After an edit, a Deployment shows its old failure until the rollout makes progress.

        If we reported that at once, the edit that fixes a rollout would look like a failure.
        """
        grace = min(deployment.spec.progress_deadline_seconds, _GRACE_SECONDS)
        if _has_waited(parent, stall, timedelta(seconds=grace), now):
            return stall
        message = f"Waiting for progress. {states.look_at_pods(deployment)}"
        return reconciling("RollingOut", message, recheck_within=1)

    is_available = available is not None and available.status == "True"
    if rolled_out and is_available and states.Counts.of(deployment).all_up:
        return states.complete(deployment)
    if failure and failure.status == "True":
        if _is_about_this_spec(failure, deployment):
            return states.refused(failure)
        if _lacks_new_pods(deployment):
            return after_grace_period(states.refused(failure))
    if progress and progress.reason == _DEADLINE:
        return after_grace_period(
            stalled(_DEADLINE, f"{progress.message} {states.look_at_pods(deployment)}")
        )
    if paused and (not rolled_out or status.replicas == 0 < wanted):
        namespace, name = deployment.metadata.key
        resume = f"kubectl rollout resume -n {namespace} deployment/{name}"
        return stalled("RolloutPaused", f"The Deployment is paused with work to do. Run: {resume}")
    if rolled_out:
        return states.short_of_pods(deployment, parent)
    return states.rolling_out(deployment)


def _is_about_this_spec(failure: Condition, deployment: Deployment) -> bool:
    """Kubernetes sets no observedGeneration here. Our controller adds it, from the ReplicaSets."""
    return deployment.metadata.generation in (1, failure.observed_generation)


def _lacks_new_pods(deployment: Deployment) -> bool:
    """If it lacks none, the refused pods belong to an old ReplicaSet."""
    status, wanted = deployment.status, deployment.spec.replicas
    surging = status.available_replicas + status.unavailable_replicas > wanted
    return status.updated_replicas < wanted and not (surging and status.updated_replicas)


def _has_waited(parent: Resource, stall: State, grace: timedelta, now: datetime) -> bool:
    if (condition := parent.current_condition("Stalled")) and condition.reason == stall.reason:
        return True
    rollout = parent.status.condition("Reconciling")
    since = rollout.last_transition_time if rollout else None
    return since is not None and abs(now - since) >= grace
