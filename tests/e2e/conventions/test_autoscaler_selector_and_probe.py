"""Autoscalers, disruption budgets, and our own probe."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import EXAMPLES, POD, manifest

pytestmark = pytest.mark.both_operators


def test_an_autoscaler_scales_a_foo_and_accepts_its_selector(space, operator):
    def scaling_active():
        path = f"/apis/autoscaling/v2/namespaces/{space.name}/horizontalpodautoscalers/autoscaled"
        found = space.api.get(path)["status"].get("conditions", [])
        return next((entry for entry in found if entry["type"] == "ScalingActive"), None)

    apply = ("apply", "--server-side", "-f", EXAMPLES / "autoscaled.yaml")
    space.kubectl(*apply)
    space.wait(lambda foo: foo["status"].get("availableReplicas") == 3, "autoscaled")
    # No metrics server runs. The autoscaler asks for metrics only once it has parsed the selector.
    assert wait_for(scaling_active, "a verdict")["reason"] == "FailedGetResourceMetric"

    space.kubectl(*apply)
    foo = space.ready("autoscaled")
    assert (foo["spec"]["replicas"], foo["metadata"]["generation"]) == (3, 2)
    assert space.events("autoscaled") == {}


def test_the_selector_finds_exactly_this_foos_pods(space, operator):
    space.create("a-b")
    selector = space.create_ready("a", replicas=2)["status"]["selector"]
    space.ready("a-b")
    assert (len(space.list(POD)), len(space.list(POD, labelSelector=selector))) == (3, 2)

    space.kubectl("create", "pdb", "a", f"--selector={selector}", "--max-unavailable=1")
    space.kubectl("wait", "pdb/a", "--for=jsonpath={.status.expectedPods}=2", "--timeout=60s")


@pytest.mark.parametrize("replicas", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_the_probe_finds_nothing(cluster, space, operator, tmp_path, replicas):
    sample = manifest(replicas=replicas)
    sample["metadata"]["namespace"] = space.name
    (tmp_path / "foo.json").write_text(json.dumps(sample))
    change = '{"spec": {"env": [{"name": "A", "value": "1"}]}}'
    probe = [Path(sys.executable).with_name("specstatus"), "probe", tmp_path / "foo.json"]
    run = subprocess.run(
        [*probe, "--change", change, "--format=json", "--settle=2", "--rest=2"],
        env={"KUBECONFIG": str(cluster.kubeconfig)},
        capture_output=True,
    )
    assert run.returncode == 0, run
    report = json.loads(run.stdout)
    assert report["findings"] == []
    # That rule needs a write that does not flip Ready, and a quick rollout leaves no time for one.
    unjudged = {entry["rule"] for entry in report["not_judged"]}
    assert unjudged <= {"transition-time-moved", "status-write-dropped"}
