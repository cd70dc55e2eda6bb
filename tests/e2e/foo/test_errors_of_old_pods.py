"""A Deployment keeps the error of its old pods. A new generation must not be judged by it."""

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import UNPULLABLE, conditions, is_in

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
LIMITS = {"limits": {"memory": "64Mi"}}


def set_quota(space):
    body = {"metadata": {"name": "q"}, "spec": {"hard": {"limits.memory": "1Gi"}}}
    space.api.create(f"{space.path}/resourcequotas", body)
    wait_for(lambda: space.api.get(f"{space.path}/resourcequotas/q")["status"].get("used"), "quota")


def assert_the_fix_is_reconciling(space, recorder):
    space.wait(lambda foo: is_in(foo, "Reconciling") and foo["status"]["updatedReplicas"])
    assert "ReplicaFailure" in str(space.child()["status"])
    second = [f for f in recorder.written(space.get()) if f["status"]["observedGeneration"] == 2]
    assert not any(is_in(foo, "Stalled") for foo in second)


@pytest.mark.parametrize("replicas", [1, 3])
def test_after_pods_were_rejected(new_space, operator, recorder, replicas):
    space = new_space(**RESTRICTED)
    space.create(image=UNPULLABLE, replicas=replicas)
    space.stalled("PodsRejected")
    space.edit(runAsUser=1000)
    assert_the_fix_is_reconciling(space, recorder)


def test_after_a_quota_was_exceeded(space, operator, recorder):
    set_quota(space)
    space.create(image=UNPULLABLE, resources={"limits": {"memory": "2Gi"}})
    space.stalled("QuotaExceeded")
    space.edit(resources=LIMITS)
    assert_the_fix_is_reconciling(space, recorder)


def test_new_pods_that_are_refused_too_have_their_own_error(new_space, operator, recorder, timed):
    space = new_space(**RESTRICTED)
    set_quota(space)
    space.create(resources={"limits": {"memory": "2Gi"}})
    space.stalled("PodsRejected")
    with timed("New pods are refused for another reason", 30):
        space.edit(runAsUser=1000)
        foo = space.stalled("QuotaExceeded")
    assert "exceeded quota: q" in conditions(foo)["Ready"]["message"]
    second = [f for f in recorder.written(foo) if f["status"]["observedGeneration"] == 2]
    assert not any(is_in(foo, "Stalled", "PodsRejected") for foo in second)
