"""The desired Deployment and the verdict on a real one, as functions of values."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foo_operator.deployment import desired_deployment
from foo_operator.model import Foo
from specstatus import rollout_state
from specstatus.kinds import Deployment

NOW = datetime(2026, 1, 1, tzinfo=UTC)
METADATA = {"name": "a", "namespace": "n", "uid": "u", "resourceVersion": "1", "generation": 2}
COUNTS = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")


def foo(reason=None, generation=2, seconds_ago=0, **spec):
    spec = {"replicas": 2, "image": "i", "progressDeadlineSeconds": 600} | spec
    said = {"type": "Ready", "reason": reason, "observedGeneration": generation}
    said["status"] = str(reason == "RolloutComplete")
    said["lastTransitionTime"] = (NOW - timedelta(seconds=seconds_ago)).isoformat()
    other = "Stalled" if reason == "ProgressDeadlineExceeded" else "Reconciling"
    status = {"conditions": [said, said | {"type": other, "status": "True"}] if reason else []}
    return msgspec.convert({"metadata": METADATA, "spec": spec, "status": status}, Foo)


def deployment(
    counts=(2, 2, 2, 2),
    progress="NewReplicaSetAvailable",
    observed=2,
    wanted=2,
    paused=False,
    available=True,
    failure=None,
    confirmed=None,
    unavailable=0,
):
    conditions = [
        {"type": "Progressing", "status": "True", "reason": progress},
        {"type": "Available", "status": str(available)},
        {"type": "ReplicaFailure", "status": str(bool(failure)), "message": failure or ""},
    ]
    conditions[-1]["observedGeneration"] = confirmed
    status = dict(
        zip(COUNTS, counts, strict=True), observedGeneration=observed, conditions=conditions
    )
    status["unavailableReplicas"] = unavailable
    spec = {"replicas": wanted, "paused": paused}
    return msgspec.convert({"metadata": METADATA, "spec": spec, "status": status}, Deployment)


def stateful_set(counts=(2, 2, 2, 2), observed=2, **strategy):
    status = dict(zip(COUNTS, counts, strict=True), observedGeneration=observed)
    spec = {"replicas": 2, "updateStrategy": strategy}
    return {"metadata": METADATA, "spec": spec, "status": status}


def refused(counts, message="violates", **options):
    return deployment(counts, "ReplicaSetUpdated", failure=message, **options)


TIMED_OUT = deployment((3, 1, 2, 2), "ProgressDeadlineExceeded")
WAITED = foo("RollingOut", seconds_ago=10)


@pytest.mark.parametrize(
    ("before", "child", "verdict"),
    [
        (foo(), deployment(), "Ready RolloutComplete"),
        (foo(), deployment((0, 0, 0, 0), wanted=0), "Ready RolloutComplete"),
        (foo(), deployment(progress="DeploymentPaused", paused=True), "Ready RolloutComplete"),
        (foo(), deployment((3, 1, 2, 2), "ReplicaSetUpdated"), "Reconciling RollingOut"),
        (foo(), deployment((3, 3, 3, 3)), "Reconciling Scaling"),
        (foo("RolloutComplete", 1), deployment((2, 2, 1, 1)), "Reconciling Scaling"),
        (foo("RolloutComplete"), deployment((2, 2, 1, 1)), "Reconciling PodsLost"),
        (foo("PodsLost"), deployment((1, 1, 0, 0)), "Reconciling PodsLost"),
        (foo(), deployment((2, 0, 2, 2), "DeploymentPaused", paused=True), "Stalled RolloutPaused"),
        (foo(), deployment((0, 0, 0, 0), "DeploymentPaused", paused=True), "Stalled RolloutPaused"),
        (foo(), refused((1, 1, 1, 1), "exceeded quota: q", confirmed=2), "Stalled QuotaExceeded"),
        (foo(), refused((1, 1, 1, 1), confirmed=2), "Stalled PodsRejected"),
        (foo("PodsRejected", 1), refused((0, 0, 0, 0)), "Reconciling RollingOut"),
        (WAITED, refused((0, 0, 0, 0), unavailable=3), "Stalled PodsRejected"),
        (WAITED, refused((1, 1, 1, 1), unavailable=1), "Stalled PodsRejected"),
        (WAITED, refused((1, 1, 0, 0), unavailable=3), "Reconciling RollingOut"),
        (WAITED, refused((2, 2, 0, 0), unavailable=2), "Reconciling RollingOut"),
        (foo(), stateful_set(), "Ready RolloutComplete"),
        (foo(), stateful_set(observed=1), "Reconciling RollingOut"),
        (foo(), stateful_set((2, 1, 2, 2)), "Reconciling RollingOut"),
        (foo(), stateful_set((1, 1, 1, 1)), "Reconciling Scaling"),
        (foo("RolloutComplete"), stateful_set((2, 2, 1, 1)), "Reconciling PodsLost"),
        (
            foo(),
            stateful_set((2, 1, 2, 2), rollingUpdate={"partition": 1}),
            "Ready RolloutComplete",
        ),
        (foo(), stateful_set((2, 1, 2, 2), type="OnDelete"), "Stalled RolloutPaused"),
        (foo("RollingOut", seconds_ago=10), TIMED_OUT, "Stalled ProgressDeadlineExceeded"),
        (foo("ProgressDeadlineExceeded"), TIMED_OUT, "Stalled ProgressDeadlineExceeded"),
        (foo("ProgressDeadlineExceeded", 1, 99), TIMED_OUT, "Reconciling RollingOut"),
        (foo("RollingOut", seconds_ago=9), TIMED_OUT, "Reconciling RollingOut"),
    ],
)
def test_verdicts(before, child, verdict):
    state = rollout_state(child, before, now=NOW)
    assert f"{state.type} {state.reason}" == verdict


def test_a_selector_in_a_message_can_be_pasted_into_a_shell():
    body = stateful_set((1, 1, 1, 1))
    body["spec"]["selector"] = {
        "matchLabels": {"a": "b"},
        "matchExpressions": [
            {"key": "c", "operator": "NotIn", "values": ["d", "e"]},
            {"key": "f", "operator": "DoesNotExist"},
        ],
    }
    message = rollout_state(body, {"metadata": METADATA}).message
    assert message.endswith("kubectl get pods -n n -l 'a=b,c notin (d,e),!f'")


def test_another_kind_is_refused():
    with pytest.raises(ValueError, match="not a Job"):
        rollout_state({"kind": "Job"}, foo())


few = st.integers(0, 2)
foos = st.builds(foo, st.sampled_from([None, "RolloutComplete", "PodsLost", "RollingOut"]))
fields = {
    "counts": st.tuples(few, few, few, few) | few.map(lambda count: (count,) * 4),
    "progress": st.sampled_from(
        ["NewReplicaSetAvailable", "ReplicaSetUpdated", "ProgressDeadlineExceeded"]
    ),
    "wanted": few,
    "available": st.booleans(),
    "failure": st.sampled_from([None, "no"]),
}


@given(foos, st.builds(deployment, observed=st.integers(0, 1), paused=st.booleans(), **fields))
def test_a_child_that_has_not_caught_up_is_neither_a_success_nor_a_failure(before, child):
    state = rollout_state(child, before, now=NOW)
    assert (state.type, state.failure) == ("Reconciling", False)


@given(foos, st.fixed_dictionaries(fields))
def test_ready_is_exactly_a_complete_rollout(before, given):
    complete = (
        set(given["counts"]) == {given["wanted"]}
        and given["available"]
        and given["progress"] == "NewReplicaSetAvailable"
    )
    assert (rollout_state(deployment(**given), before, now=NOW).type == "Ready") == complete


def test_the_pod_template_is_fixed_because_a_change_would_roll_pods_on_upgrade():
    def pod(**spec):
        template = desired_deployment(foo(**spec))["spec"]["template"]
        assert template["metadata"] == {"labels": {"try.com/foo": "a"}}
        return template["spec"]

    assert pod() == {
        "automountServiceAccountToken": False,
        "containers": [{"name": "main", "image": "i"}],
    }
    resources = {"limits": {"cpu": "0.5"}}
    assert pod(command=["c"], env=[{"name": "A"}], resources=resources, port=80, runAsUser=7) == {
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsUser": 7,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [
            {
                "name": "main",
                "image": "i",
                "command": ["c"],
                "env": [{"name": "A", "value": ""}],
                "resources": resources,
                "ports": [{"containerPort": 80, "protocol": "TCP"}],
                "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 2},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    }
