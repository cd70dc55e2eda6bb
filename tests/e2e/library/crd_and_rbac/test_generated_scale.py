"""A generated CRD with scale, columns and a short name, as kubectl and the autoscaler use it."""

import subprocess
import sys

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support import pool_operator
from tests.e2e.support.pool_operator import Pool

pytestmark = [pytest.mark.slow, pytest.mark.sandbox_only("it starts a process")]


@pytest.fixture(scope="module", autouse=True)
def running_operator(sandbox, tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("pools"), [sys.executable, pool_operator.__file__]
    for word in ("crd", "rbac"):
        (folder / f"{word}.yaml").write_bytes(subprocess.check_output([*program, word]))
    sandbox.install(folder)
    kubeconfig = sandbox.kubeconfig_for("default", "pool-operator")
    process = sandbox.spawn("pools", program, {"KUBECONFIG": str(kubeconfig)})
    yield
    process.terminate()
    process.wait()
    print(sandbox.output("pools"))


def create(space, **fields):
    header = {"apiVersion": Pool.KIND.api_version, "kind": "Pool"}
    metadata = {"name": "a", "labels": {"team": "blue"}}
    space.api.create(Pool.KIND.path(space.name), header | {"metadata": metadata, **fields})


def wait_for_pods(space, count):
    def scale():
        found = space.api.get(Pool.KIND.path(space.name, "a") + "/scale")
        return found["spec"].get("replicas", 0), found["status"]

    wanted = count, {"replicas": count, "selector": "pool=a"}
    wait_for(lambda: scale() == wanted, f"{count} pods")


def test_kubectl_and_the_autoscaler_scale_it(space):
    def scaling_active():
        path = f"/apis/autoscaling/v2/namespaces/{space.name}/horizontalpodautoscalers/a"
        found = space.api.get(path)["status"].get("conditions", [])
        return next((entry for entry in found if entry["type"] == "ScalingActive"), None)

    create(space)
    wait_for_pods(space, 1)
    space.kubectl("scale", "pool/a", "--current-replicas=1", "--replicas=0")
    wait_for_pods(space, 0)
    assert "spec.replicas" in space.kubectl("scale", "pool/a", "--replicas=11", check=False).stderr
    space.kubectl("scale", "pool/a", "--replicas=2")
    wait_for_pods(space, 2)

    space.kubectl("autoscale", "pool/a", "--min=3", "--max=4")
    wait_for_pods(space, 3)
    # No metrics server runs. The autoscaler asks for metrics only once it has parsed the selector.
    assert wait_for(scaling_active, "a verdict")["reason"] == "FailedGetResourceMetric"


def test_kubectl_shows_the_columns_under_the_short_name(space):
    create(space, spec={"tags": {"tier": 7}})
    space.kubectl("wait", "pool/a", "--for=condition=Ready", "--timeout=60s")
    titles, row = (line.split() for line in space.kubectl("get", "pl").stdout.splitlines())
    assert " ".join(titles) == "NAME READY REASON PODS SHARE OPEN ZONES TIER TEAM LAST AGE"
    assert " ".join(row[:-1]) == 'a True RolloutComplete 1 0.5 true ["a"] 7 blue'
