"""The README's three cures, as they are typed there, on a kind that is not Foo."""

import json
import sys
from uuid import uuid4

import pytest

from specstatus import Kind
from specstatus.sandbox import wait_for
from tests.e2e.support import pages
from tests.e2e.support.space import CRD_PATH

pytestmark = pytest.mark.sandbox_only("it only needs an API server")
CRDS = CRD_PATH.rpartition("/")[0]
SCALE = {"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}}
STATUS = {"status": {}}


def version(name, description="", **subresources):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema["description"] = description
    header = {"name": name, "served": True, "storage": name == "v1"}
    return header | {"schema": {"openAPIV3Schema": schema}, "subresources": subresources or None}


@pytest.fixture
def bars(cluster):
    kind = Kind(f"x{uuid4().hex[:8]}.example.com/v1", "Bar", "bars")
    yield kind
    cluster.api.delete(f"{CRDS}/{kind.qualified}")


def install(cluster, kind, *versions, verb="apply"):
    names = {"kind": kind.name, "plural": kind.plural}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.qualified},
        "spec": {"group": kind.group, "scope": "Namespaced", "names": names, "versions": versions},
    }
    cluster.kubectl(verb, "-f-", stdin=json.dumps(crd))
    wait_for(lambda: cluster.api.find(kind.api_path), "the CRD to be in discovery")
    wait_for(lambda: cluster.api.find(kind.path()), "the CRD to be served")


def create(cluster, kind):
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "my-bar"}}
    cluster.api.create(kind.path("default"), body | {"spec": {"size": 1}})
    return kind.path("default", "my-bar")


def test_a_status_is_stored_through_the_subresource(cluster, bars, tmp_path):
    install(cluster, bars, version("v1", **STATUS))
    path = create(cluster, bars)
    cure = pages.commands_with("--subresource=status", "README.md")
    pages.run(cure.replace("foo/my-foo", f"{bars.qualified}/my-bar"), tmp_path, cluster)
    assert cluster.api.get(path)["status"] == {"hello": "world"}


@pytest.mark.parametrize(("verb", "size"), [("apply", 10), ("create", 300_000)])
def test_the_subresource_is_put_back_into_any_crd(cluster, bars, tmp_path, verb, size):
    install(cluster, bars, version("v1", "x" * size), version("v2", **SCALE), verb=verb)
    cure = pages.commands_with("kubectl patch crd", "README.md")
    pages.run(cure.replace("foos.try.com", bars.qualified), tmp_path, cluster)

    stored = cluster.api.get(f"{CRDS}/{bars.qualified}")["spec"]["versions"]
    assert [each["subresources"] for each in stored] == [STATUS, STATUS | SCALE]
    assert pages.commands_with("kubectl patch crd", "docs/conventions.md") == cure
    # After a `kubectl replace`, the server would refuse this.
    install(cluster, bars, version("v1", **STATUS), version("v2", **STATUS))


def test_kubectl_wait_sees_through_a_stale_ready(cluster, bars, tmp_path):
    def is_ready(seconds):
        wait = "wait", f"{bars.qualified}/my-bar", "--for=condition=Ready", f"--timeout={seconds}s"
        return cluster.kubectl(*wait, check=False).returncode == 0

    work = 'patch.status["conditions"] = [{"type": "Ready", "status": "True"}]'
    (source := tmp_path / "handlers.py").write_text(
        f"import kopf\n@kopf.on.create({bars.qualified!r})\n@kopf.on.update({bars.qualified!r})\n"
        + pages.blocks("README.md", "python")[0].replace("...", work)
    )
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", "default", source]
    install(cluster, bars, version("v1", **STATUS))
    path = create(cluster, bars)
    operator = cluster.spawn(bars.group, command)
    assert is_ready(60)
    operator.kill()
    operator.wait()

    cluster.api.merge(path, {"spec": {"size": 2}})
    assert not is_ready(0)
    operator = cluster.spawn(bars.group, command)
    assert is_ready(60)
    operator.kill()
    assert cluster.api.get(path)["status"]["observedGeneration"] == 2
