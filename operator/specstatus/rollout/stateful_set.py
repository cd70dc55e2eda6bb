"""The state of a StatefulSet.

A terminating pod counts in `replicas`, `readyReplicas` and `availableReplicas`, but under no
revision. So the counts alone cannot tell it from a pod that waits for its update.
"""

from specstatus.conditions import State, reconciling, stalled
from specstatus.kinds import StatefulSet
from specstatus.resources import Resource
from specstatus.rollout import states


def judge_stateful_set(workload: StatefulSet, parent: Resource) -> State:
    if failure := states.true_condition(workload, states.REFUSED):
        return states.refused(failure)
    if states.true_condition(workload, states.UNCONFIRMED):
        message = f"Waiting for a ready pod of each ordinal. {states.look_at_pods(workload)}"
        return reconciling("RollingOut", message)
    if is_rolled_out(workload):
        return states.complete(workload)
    if blocked := states.true_condition(workload, states.BLOCKED):
        return stalled("RolloutBlocked", blocked.message)
    if _is_paused(workload, parent):
        return states.waiting_for_deletion(workload)
    if _is_updating(workload, parent):
        return states.rolling_out(workload)
    counts = states.Counts.of(workload)
    if counts.all_up:  # An evicted pod still counts as available.
        message = f"A pod is terminating, or has an old revision. {states.look_at_pods(workload)}"
        return reconciling("PodsLost", message, failure=True)
    return states.short_of_pods(workload, parent)


def is_rolled_out(workload: StatefulSet) -> bool:
    return states.Counts.of(workload).all_up and _is_updated(workload)


def _is_updated(workload: StatefulSet) -> bool:
    status = workload.status
    # The pods below a partition are meant to keep the current revision. After a rollback, that is
    # also the update revision, so the count includes them.
    is_one_revision = status.update_revision and status.update_revision == status.current_revision
    below_partition = (
        0 if is_one_revision else workload.spec.update_strategy.rolling_update.partition
    )
    return status.updated_replicas >= status.replicas - below_partition


def _is_paused(workload: StatefulSet, parent: Resource) -> bool:
    if paused := states.find_condition(workload, states.PAUSED):
        return paused.status == "True"
    is_on_delete = workload.spec.update_strategy.type == "OnDelete"
    return is_on_delete and states.Counts.of(workload).all_up and not states.was_complete(parent)


def _is_updating(workload: StatefulSet, parent: Resource) -> bool:
    status, strategy = workload.status, workload.spec.update_strategy
    has_two_revisions = status.update_revision != status.current_revision
    # Under OnDelete the current revision never advances, so two revisions prove nothing.
    is_rolling = has_two_revisions and strategy.type == "RollingUpdate"
    if not states.was_complete(parent):
        return is_rolling or not _is_updated(workload)
    # After Ready, we assume that a pod which no revision counts is terminating, and not updating.
    partition = strategy.rolling_update.partition
    has_old_pods = has_two_revisions and status.current_replicas > partition
    return has_old_pods or (is_rolling and partition == 0)
