"""The states of plain bodies of StatefulSets, DaemonSets and Jobs. Each asks for three pods."""

import msgspec
import pytest

import specstatus
from specstatus import kinds, rollout_state

METADATA = {"name": "a", "namespace": "n", "generation": 2}
CANARY = {"rollingUpdate": {"partition": 2}}
ON_DELETE = {"type": "OnDelete"}


def parent(reason):
    said = {"type": "Ready", "status": str(reason == "RolloutComplete"), "reason": reason}
    return {"metadata": METADATA, "status": {"conditions": [said | {"observedGeneration": 2}]}}


NEW, WAS_READY, LOST = parent("RollingOut"), parent("RolloutComplete"), parent("PodsLost")


def stateful_set(strategy=None, *, updated, old=None, existing=3, ready=3):
    """`old` counts the pods of the current revision, if that is not the update revision."""
    status = {
        "observedGeneration": 2,
        "replicas": existing,
        "readyReplicas": ready,
        "availableReplicas": ready,
        "updatedReplicas": updated,
        "currentReplicas": updated if old is None else old,
        "updateRevision": "new",
        "currentRevision": "new" if old is None else "old",
    }
    spec = {"replicas": 3, "updateStrategy": strategy or {}}
    return {"metadata": METADATA, "spec": spec, "status": status}


def daemon_set(strategy=None, *, updated, existing=3, ready=3, wanted=3, observed=2):
    status = {
        "observedGeneration": observed,
        "desiredNumberScheduled": wanted,
        "currentNumberScheduled": existing,
        "updatedNumberScheduled": updated,
        "numberReady": ready,
        "numberAvailable": ready,
    }
    return {"metadata": METADATA, "spec": {"updateStrategy": strategy or {}}, "status": status}


def job(*conditions, active=0, suspend=False, **metadata):
    said = [{"type": type, "status": "True", "reason": "Why"} for type in conditions]
    status = {"active": active, "conditions": said}
    return {"metadata": METADATA | metadata, "spec": {"suspend": suspend}, "status": status}


STATEFUL_SETS = {
    "a canary is rolled back": (NEW, stateful_set(CANARY, updated=2), "RollingOut"),
    "a canary is up": (NEW, stateful_set(CANARY, updated=1, old=2), "RolloutComplete"),
    "a canary starts": (NEW, stateful_set(CANARY, updated=1, old=2, ready=2), "RollingOut"),
    "a canary is evicted": (WAS_READY, stateful_set(CANARY, updated=0, old=2), "PodsLost"),
    "a canary is due after Ready": (
        WAS_READY,
        stateful_set(CANARY, updated=0, old=3),
        "RollingOut",
    ),
    "the last new pod starts": (NEW, stateful_set(updated=3, old=0, ready=2), "RollingOut"),
    "a restart after Ready": (WAS_READY, stateful_set(updated=2, old=0), "RollingOut"),
    "a pod is evicted": (WAS_READY, stateful_set(updated=2), "PodsLost"),
    "its replacement hangs": (LOST, stateful_set(updated=3, ready=2), "PodsLost"),
    "OnDelete, first pods, evicted": (WAS_READY, stateful_set(ON_DELETE, updated=2), "PodsLost"),
    "OnDelete, evicted": (WAS_READY, stateful_set(ON_DELETE, updated=2, old=0), "PodsLost"),
    "OnDelete, still evicted": (LOST, stateful_set(ON_DELETE, updated=2, old=0), "PodsLost"),
    "OnDelete, updated": (NEW, stateful_set(ON_DELETE, updated=3, old=0), "RolloutComplete"),
    "OnDelete, not updated": (NEW, stateful_set(ON_DELETE, updated=0, old=3), "RolloutPaused"),
}
DAEMON_SETS = {
    "rolled out": (NEW, daemon_set(updated=3), "RolloutComplete"),
    "no node fits": (NEW, daemon_set(updated=0, existing=0, ready=0, wanted=0), "RolloutComplete"),
    "not observed": (NEW, daemon_set(updated=3, observed=1), "RollingOut"),
    "old pods": (WAS_READY, daemon_set(updated=1), "RollingOut"),
    "the last new pod starts": (NEW, daemon_set(updated=3, ready=2), "RollingOut"),
    "a pod is gone": (WAS_READY, daemon_set(updated=2, existing=2, ready=2), "PodsLost"),
    "OnDelete": (NEW, daemon_set(ON_DELETE, updated=1), "RolloutPaused"),
    "OnDelete, bad old pods": (NEW, daemon_set(ON_DELETE, updated=0, ready=0), "RolloutPaused"),
    "OnDelete, a pod starts": (NEW, daemon_set(ON_DELETE, updated=1, ready=2), "RollingOut"),
}


@pytest.mark.parametrize("case", STATEFUL_SETS)
def test_a_stateful_set(case):
    before, child, reason = STATEFUL_SETS[case]
    state = rollout_state(child, before)
    assert (state.reason, state.failure) == (reason, reason in ("PodsLost", "RolloutPaused"))


@pytest.mark.parametrize("case", DAEMON_SETS)
def test_a_daemon_set(case):
    before, child, reason = DAEMON_SETS[case]
    assert rollout_state(child, before).reason == reason


def test_ready_keeps_its_words_because_a_change_would_cost_a_write_on_upgrade():
    state = rollout_state(stateful_set(updated=3), WAS_READY)
    assert state == specstatus.ready("RolloutComplete", "3 of 3 pods are available.")


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (None, "Reconciling JobPending"),
        (job(), "Reconciling JobPending"),
        (job(active=1), "Reconciling JobRunning"),
        (job("FailureTarget"), "Stalled JobFailed"),
        (job("Suspended"), "Reconciling JobPending"),
        (job(suspend=True), "Stalled JobSuspended"),
        (job(suspend=True, labels={"kueue.x-k8s.io/queue-name": "q"}), "Reconciling JobPending"),
        (job("Failed", suspend=True), "Stalled JobFailed"),
        (job("Complete", suspend=True), "Ready JobComplete"),
    ],
)
def test_a_job(body, verdict):
    state = specstatus.job_state(body)
    assert f"{state.type} {state.reason}" == verdict


def test_each_function_refuses_the_kinds_of_the_other():
    with pytest.raises(ValueError, match="use job_state"):
        rollout_state(msgspec.convert(job(), kinds.Job), NEW)
    body = stateful_set(updated=3) | {"kind": "StatefulSet"}
    for wrong in (body, msgspec.convert(body, kinds.StatefulSet)):
        with pytest.raises(ValueError, match="not a StatefulSet"):
            specstatus.job_state(wrong)


def test_ready_and_stalled_take_a_timer():
    assert specstatus.ready("A", "", recheck_within=5).recheck_within == 5
    state = specstatus.stalled("A", "", recheck_within=5)
    assert (state.recheck_within, state.failure) == (5, True)
