"""The state of a DaemonSet. It counts the oldest pod of each node, also a terminating one."""

from specstatus.conditions import State
from specstatus.kinds import DaemonSet
from specstatus.resources import Resource
from specstatus.rollout import states


def judge_daemon_set(workload: DaemonSet, parent: Resource) -> State:
    counts = states.Counts.of(workload)
    has_old_pods = counts.updated < counts.existing
    if counts.all_up and not has_old_pods:
        return states.complete(workload)
    if failure := states.true_condition(workload, states.REFUSED):
        return states.refused(failure)
    # Under OnDelete, it makes progress by itself only while a new pod may be starting.
    is_idle = counts.all_up or (counts.updated == 0 and counts.existing == counts.wanted)
    if has_old_pods and is_idle and workload.spec.update_strategy.type == "OnDelete":
        return states.waiting_for_deletion(workload)
    if has_old_pods or not states.was_complete(parent):
        return states.rolling_out(workload)
    return states.short_of_pods(workload, parent)
