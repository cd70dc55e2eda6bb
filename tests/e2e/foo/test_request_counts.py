"""What a Foo costs, by the audit log, which also shows writes that change nothing."""

import pytest

from specstatus.sandbox import Sandbox, wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.space import DEPLOY, FOO, env, is_in, manifest

pytestmark = pytest.mark.sandbox_only("it reads the audit log")


def test_a_new_foo_costs_two_requests_until_its_deployment_moves():
    # With no controllers, no Deployment's status ever moves. It is also a second sandbox.
    with Sandbox(controllers=False) as sandbox:
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        operator = OperatorProcess(sandbox, short_timeouts=True)
        operator.start()
        operator.wait_until_ready()
        for number in range(20):
            sandbox.api.create(FOO.path("default"), manifest(f"foo-{number}"))
        wait_for(lambda: operator.metric("foos", state="reconciling") == 20, "all to be seen")
        operator.wait_a_full_watch()

        ours = (r for r in sandbox.audit.requests() if r.agent == "foo-operator")
        requests = [r for r in ours if r.namespace and r.resource != "leases"]
        assert sorted((r.resource, r.code) for r in requests) == (
            [("deployments", 201)] * 20 + [("foos/status", 200)] * 20
        )
        assert operator.metric("reconciles_total") == 20


@pytest.mark.slow
def test_200_foos_cost_nothing_at_rest_or_across_a_restart(cluster, space, start_operator):
    respelt = {
        "requests": {"cpu": "0.5", "memory": "1e3"},
        "limits": {"memory": "1024Mi", "cpu": 1},
    }
    varieties = [
        {"resources": respelt},
        {"resources": {"requests": {"cpu": "0.0001", "memory": 0}, "limits": {}}},
        {"env": env(EMPTY="", Z="ü"), "command": ["", "x"]},
        {"port": 80, "runAsUser": 7, "env": [], "resources": {}},
    ]
    operator = start_operator()
    for number in range(200):
        space.create(f"foo-{number}", replicas=int(number < 4), **varieties[number % 4])
    wait_for(lambda: all(is_in(foo, "Ready") for foo in space.list(FOO)), "200 Foos", 200)
    operator.wait_a_full_watch()

    mark, settled = cluster.audit.mark(), space.list(FOO)
    operator.wait_a_full_watch()
    operator.stop()
    operator.start()
    operator.wait_until_ready()
    wait_for(lambda: operator.metric("reconciles_total", result="ready") >= 200, "a pass over all")
    assert space.writes(mark) == []
    assert space.list(FOO) == settled


def test_a_taken_name_is_watched_without_writes(cluster, space, start_operator):
    operator = start_operator()
    space.create_stranger()
    space.create()
    space.event("NameTaken")
    mark, looks = cluster.audit.mark(), operator.metric("reconciles_total", result="stalled")
    wait_for(lambda: operator.metric("reconciles_total", result="stalled") > looks + 2, "looks")
    assert {write.resource for write in space.writes(mark)} <= {"events"}
