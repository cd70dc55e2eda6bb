"""Helm 4 waits by the real kstatus, so it is a judge of Foo's status that we did not write."""

import json
import os
import subprocess

import pytest

from specstatus.sandbox.programs import fetch
from tests.e2e.support.space import is_in, manifest

pytestmark = [
    pytest.mark.both_operators,
    pytest.mark.slow,
    pytest.mark.sandbox_only("it holds pods back"),
]

HELM_VERSION = "4.2.0"
REFUSED = {"resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}}


@pytest.fixture
def helm(cluster, space, operator, tmp_path):
    program = fetch(f"helm-{HELM_VERSION}", [f"kubernetes-helm=={HELM_VERSION}"]) / "helm"
    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: foo, version: 1.0.0}")
    started = []

    def start(verb, **spec):
        (chart / "templates/foo.yaml").write_text(json.dumps(manifest(**spec)))
        command = [program, verb, "a", chart, f"--namespace={space.name}", "--wait", "--timeout=2m"]
        env = {"PATH": os.defpath, "HOME": str(tmp_path), "KUBECONFIG": str(cluster.kubeconfig)}
        started.append(subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def assert_it_failed_on_the_status(process):
    said = process.stderr.read()
    assert process.wait() == 1
    assert "Failed" in said
    assert "deadline exceeded" not in said


def test_it_waits_for_ready_and_an_upgrade_fails_on_stalled(cluster, space, helm):
    for generation, verb in enumerate(("install", "upgrade"), start=1):
        image = f"{space.name}:{generation}"
        cluster.node.hold(image)
        process = helm(verb, image=image)
        space.wait_child(lambda child, image=image: image in json.dumps(child["spec"]))
        space.reconciling("RollingOut")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        cluster.node.release(image)
        assert process.wait() == 0, process.stderr.read()
        assert is_in(foo := space.get(), "Ready")
        assert foo["metadata"]["generation"] == generation

    assert_it_failed_on_the_status(helm("upgrade", image=image, **REFUSED))
    assert is_in(space.get(), "Stalled", "ChildRejected")
    # The Stalled of the generation before must not fail the fix.
    assert helm("upgrade", image=image).wait() == 0
    assert is_in(space.get(), "Ready")


def test_an_install_fails_on_stalled(space, helm):
    assert_it_failed_on_the_status(helm("install", **REFUSED))
    assert is_in(space.get(), "Stalled", "ChildRejected")
