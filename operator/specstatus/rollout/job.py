"""The state of a Job."""

from collections.abc import Mapping
from typing import Any

import msgspec

from specstatus.conditions import State, ready, reconciling, stalled
from specstatus.errors import UsageError
from specstatus.kinds import Job
from specstatus.resources import Condition
from specstatus.rollout.states import REFUSED, look_at_pods, refused, true_condition

# Kueue suspends such a Job, and resumes it when its turn has come.
_KUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def job_state(job: Job | Mapping[str, Any] | None) -> State:
    """Work out the parent's State from its Job. docs/workloads.md has each reason.

    `job` is a model, a body as the server sends it, or None if there is no Job yet. Another kind
    raises a ValueError. Of the Stalled reasons, only `JobFailed` is final.
    """
    if isinstance(job, Mapping):
        if (kind := job.get("kind") or "Job") != "Job":
            raise _cannot_judge(kind)
        job = msgspec.convert(dict(job), Job)
    if job is None:
        return reconciling("JobPending", "Waiting for the Job.")
    if not isinstance(job, Job):
        raise _cannot_judge(type(job).__name__)
    namespace, name = job.metadata.key
    if true_condition(job, "Complete"):
        return ready("JobComplete", f"Job {name} is complete.")
    if failed := _failure(job):
        cause = f"{failed.reason}: {failed.message.rstrip('.')}"
        return stalled("JobFailed", f"Job {name} has failed. {cause}. {look_at_pods(job)}")
    # The condition Suspended stays for a moment after the Job is resumed, so we read the spec.
    if job.spec.suspend and (queue := job.metadata.labels.get(_KUEUE_LABEL)):
        return reconciling("JobPending", f"Job {name} waits in Kueue's queue {queue}.")
    if job.spec.suspend:
        return stalled("JobSuspended", f"Job {name} is suspended: its spec.suspend is true.")
    if failure := true_condition(job, REFUSED):
        return refused(failure)
    if job.status.active:
        return reconciling("JobRunning", f"Job {name} is running. {look_at_pods(job)}")
    look = f"See: kubectl describe job -n {namespace} {name}"
    return reconciling("JobPending", f"Job {name} has no active pod. {look}")


def is_waiting_for_a_pod(job: Job) -> bool:
    """While any pod is active the Job makes progress, even if further pods are refused."""
    has_succeeded = true_condition(job, "Complete") or true_condition(job, "SuccessCriteriaMet")
    return not (has_succeeded or _failure(job) or job.spec.suspend or job.status.active)


def _failure(job: Job) -> Condition | None:
    """FailureTarget is final too. Failed follows it once the last pod has terminated."""
    return true_condition(job, "Failed") or true_condition(job, "FailureTarget")


def _cannot_judge(kind: str) -> UsageError:
    return UsageError(
        f"job_state judges a Job, as a body or as a model from specstatus.kinds, not a {kind}."
    )
