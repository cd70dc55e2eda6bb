"""`subresources.status: {}` on its way to the server, and the operator when it did not arrive."""

import json
from uuid import uuid4

import kubernetes
import pykube
import pytest
import yaml

from specstatus.sandbox import wait_for
from tests.e2e.support import pages
from tests.e2e.support.space import CRD_FILE, CRD_PATH, FOO, JSON_PATCH, STATUS_REMOVAL

pytestmark = pytest.mark.both_operators
CURE = pages.commands_with("kubectl patch crd", "README.md")


def through_kubectl(cluster, crd):
    cluster.kubectl("apply", "-f-", stdin=yaml.safe_dump(crd))
    yield
    stored = cluster.kubectl("get", "crd", crd["metadata"]["name"], "-o=yaml").stdout
    cluster.kubectl("replace", "-f-", stdin=stored)


def through_kubernetes(cluster, crd):
    client = kubernetes.config.new_client_from_config(str(cluster.kubeconfig))
    api, name = kubernetes.client.ApiextensionsV1Api(client), crd["metadata"]["name"]
    kubernetes.utils.create_from_dict(client, crd)
    yield
    api.replace_custom_resource_definition(name, api.read_custom_resource_definition(name))


def through_pykube(cluster, crd):
    api = pykube.HTTPClient(pykube.KubeConfig.from_file(cluster.kubeconfig))
    stored = pykube.CustomResourceDefinition(api, crd)
    stored.create()
    yield
    stored.reload()
    stored.update(is_strategic=False)


@pytest.mark.parametrize("round_trip", [through_kubectl, through_kubernetes, through_pykube])
def test_the_crd_round_trips_whole(cluster, round_trip):
    group = f"x{uuid4().hex[:8]}.example.com"
    crd = yaml.safe_load(CRD_FILE.read_text().replace("try.com", group))
    path = CRD_PATH.replace("try.com", group)
    versions = json.loads(json.dumps(crd["spec"]["versions"]))

    for _ in round_trip(cluster, crd):
        wait_for(lambda: cluster.api.get(path)["status"].get("conditions"), "the CRD's status")
        cluster.kubectl("wait", "--for=condition=Established", f"crd/foos.{group}")
    stored = cluster.api.get(path)["spec"]["versions"]
    cluster.api.delete(path)

    assert stored[0]["subresources"]["status"] == {}
    assert stored == versions


def test_the_log_names_the_cause_until_the_cure(cluster, space, operator, tmp_path):
    cluster.api.request("PATCH", CRD_PATH, STATUS_REMOVAL, JSON_PATCH)
    try:
        wait_for(lambda: "foos/status" not in str(cluster.api.get("/apis/try.com/v1alpha1")), "it")
        space.create(replicas=0)
        operator.wait_until_logged("has no status subresource")
        assert space.get()["status"] == {"observedGeneration": -1}
        operator.kill()  # Plain kopf exits by itself.
    finally:
        pages.run(CURE, tmp_path, cluster)
    operator.start()
    assert space.ready()["metadata"]["generation"] == 1


def test_a_lost_default_is_named_too(cluster, space, operator, implementation):
    """The same tools drop `default: {}`, after which a Foo can have no spec at all."""
    operator.stop()
    default = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/default"
    cluster.api.request("PATCH", CRD_PATH, [{"op": "remove", "path": default}], JSON_PATCH)
    bare = {"apiVersion": FOO.api_version, "kind": "Foo", "metadata": {"name": "bare"}}
    try:
        path = FOO.path(space.name)
        wait_for(lambda: "spec" not in space.api.create(path, bare, dryRun="All"), "the loss")
        space.api.create(path, bare)
        operator.start()
        assert "missing required field `spec`" in str(space.stalled("Unreadable", "bare"))
        if implementation == "controller":
            operator.wait_until_logged(f"Cannot read Foo {space.name}/bare")
        space.create_ready()
    finally:
        cluster.kubectl("apply", "-f", CRD_FILE)
    space.ready("bare")
    operator.wait_until_ready()


@pytest.mark.sandbox_only("it reads the audit log")
@pytest.mark.parametrize("lost", ["before the start", "while running"])
def test_the_controller_turns_unready_and_never_falls_back(
    cluster, space, start_operator, timed, lost
):
    operator = start_operator() if lost == "while running" else None
    cluster.api.request("PATCH", CRD_PATH, STATUS_REMOVAL, JSON_PATCH)
    try:
        wait_for(lambda: "foos/status" not in str(cluster.api.get("/apis/try.com/v1alpha1")), lost)
        space.create()
        operator = operator or start_operator(ready=False)
        assert "Apply the CRD again" in operator.wait_until_unready("has no status subresource")
        assert space.get()["status"] == {"observedGeneration": -1}
    finally:
        cluster.kubectl("apply", "-f", CRD_FILE)

    with timed(f"The status subresource, lost {lost}, is back"):
        assert space.ready()["metadata"]["generation"] == 1
    operator.wait_until_ready()
    assert operator.log().count("has no status subresource") == 1
    assert "foos" not in {write.resource for write in space.writes()}
