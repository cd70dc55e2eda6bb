"""What a Deployment's status means for its Foo."""

from datetime import datetime, timedelta

from foo_operator.model import POD_LABEL, Deployment, DeploymentStatus, Foo, FooStatus
from specstatus import State, ready, reconciling, stalled

_GRACE_SECONDS = 10


def observed_status(foo: Foo, deployment: Deployment | None) -> FooStatus:
    seen = deployment.status if deployment else DeploymentStatus()
    return FooStatus(
        replicas=seen.replicas,
        ready_replicas=seen.ready_replicas,
        updated_replicas=seen.updated_replicas,
        available_replicas=seen.available_replicas,
        selector=_selector(foo),
    )


def judge_rollout(foo: Foo, deployment: Deployment | None, now: datetime) -> State:
    """The verdict on a Deployment that matches the Foo's spec."""
    # Until then its status is about an earlier spec: both its success and its failure are old.
    if not deployment or deployment.status.observed_generation < deployment.metadata.generation:
        return reconciling("RollingOut", "Waiting for the Deployment controller.")

    seen, wanted, paused = deployment.status, deployment.spec.replicas, deployment.spec.paused
    conditions = {condition.type: condition for condition in seen.conditions}
    progress, available = conditions.get("Progressing"), conditions.get("Available")
    failure = conditions.get("ReplicaFailure")
    # A paused Deployment reports no progress, so there we go by the counts alone.
    rolled_out = seen.updated_replicas == seen.replicas and (
        paused or (progress is not None and progress.reason == "NewReplicaSetAvailable")
    )
    all_up = wanted == seen.replicas == seen.ready_replicas == seen.available_replicas
    tally = f"{seen.available_replicas} of {wanted} pods are available."
    look = f"See: kubectl get pods -n {foo.metadata.namespace} -l {_selector(foo)}"

    if rolled_out and all_up and available and available.status == "True":
        return ready("RolloutComplete", tally)
    if failure and failure.status == "True":
        reason = "QuotaExceeded" if "exceeded quota" in failure.message else "PodsRejected"
        return stalled(reason, failure.message)
    if progress and progress.reason == "ProgressDeadlineExceeded":
        if _has_just_started(foo, now):
            return reconciling("RollingOut", f"Waiting for progress. {look}", recheck_within=1)
        return stalled("ProgressDeadlineExceeded", f"{progress.message} {look}")
    # The deadline does not run after a finished rollout, so this would never become Stalled.
    if rolled_out and seen.available_replicas < wanted and _was_complete(foo):
        return reconciling("PodsLost", f"{tally} {look}", failure=True)
    if paused and (not rolled_out or seen.replicas == 0 < wanted):
        resume = (
            f"kubectl rollout resume -n {foo.metadata.namespace} deployment/{foo.metadata.name}"
        )
        return stalled("RolloutPaused", f"The Deployment is paused with work to do. Run: {resume}")
    if rolled_out:
        return reconciling("Scaling", f"{tally} {look}")
    return reconciling(
        "RollingOut", f"{seen.updated_replicas} of {wanted} pods are updated. {look}"
    )


def _has_just_started(foo: Foo, now: datetime) -> bool:
    """A Deployment carries a missed deadline into its next generation, until something moves.

    To believe that at once would report the very edit that mends a rollout as a failure.
    """
    stall = foo.current_condition("Stalled")
    if stall and stall.reason == "ProgressDeadlineExceeded":
        return False
    rollout = foo.status.condition("Reconciling")
    since = rollout.last_transition_time if rollout else None
    grace = timedelta(seconds=min(foo.spec.progress_deadline_seconds, _GRACE_SECONDS))
    return since is None or abs(now - since) < grace


def _was_complete(foo: Foo) -> bool:
    condition = foo.current_condition("Ready")
    return condition is not None and condition.reason in ("RolloutComplete", "PodsLost")


def _selector(foo: Foo) -> str:
    return f"{POD_LABEL}={foo.metadata.name}"
