"""Every verb against every endpoint, judged by what is stored and not by what kubectl says."""

import kubernetes
import pykube
import pytest

from foo_operator.demo.matrix import CHANGES, TWIN, VERBS, try_write, twin_crd
from specstatus.sandbox import wait_for
from tests.e2e.support import pages
from tests.e2e.support.space import CRD_FILE, manifest

pytestmark = pytest.mark.both_operators
S, D, R = "stored", "dropped", "refused"
MATRIX = {  #                 main       /status    /scale; each for spec, status, labels
    "create":                 ((S, D, S), (R, R, R), (R, R, R)),
    "apply":                  ((S, D, S), (R, R, R), (R, R, R)),
    "apply --server-side":    ((S, D, S), (D, S, D), (R, R, R)),
    "patch --type=merge":     ((S, D, S), (D, S, D), (S, D, D)),
    "patch --type=json":      ((S, D, S), (D, S, D), (S, D, D)),
    "patch --type=strategic": ((R, R, R), (R, R, R), (R, R, R)),
    "edit":                   ((S, D, S), (D, S, D), (R, R, R)),
    "replace":                ((S, D, S), (D, S, D), (R, R, R)),
    "scale":                  ((S,),      (R,),      (R,)),
}  # fmt: skip

MY_FOO = """\
apiVersion: try.com/v1alpha1
kind: Foo
metadata:
  name: my-foo
status:
  hello: world
"""


@pytest.mark.parametrize("verb", VERBS)
def test_matrix(cluster, space, no_operator, verb):
    results = []
    for endpoint in ("main", "status", "scale"):
        row = []
        for change in ["spec"] if verb == "scale" else CHANGES:
            outcome = try_write(cluster, space.name, verb, endpoint, change)
            row.append(outcome.result)
            if outcome.before:
                moved = (change, outcome.result) == ("spec", S)
                assert outcome.after["metadata"]["generation"] == 1 + moved, (endpoint, change)
            if outcome.result == R:
                assert outcome.after == outcome.before, (endpoint, change)
        results.append(tuple(row))
    expected = MATRIX[verb]
    if verb.startswith("apply") and "--subresource" not in cluster.kubectl("apply", "-h").stdout:
        expected = MATRIX["apply"]  # The flag came in kubectl 1.32.
    assert tuple(results) == expected


@pytest.mark.parametrize(
    ("verb", "says"),
    [
        ("apply", "configured"),
        ("apply --server-side", "serverside-applied"),
        ("edit", "edited"),
        ("replace", "replaced"),
        ("patch --type=merge", "patched"),
    ],
)
def test_kubectl_reports_success_for_a_dropped_status(cluster, space, no_operator, verb, says):
    outcome = try_write(cluster, space.name, verb, "main", "status")
    assert outcome.said.splitlines()[0].endswith(says)
    assert outcome.after["status"] == {"observedGeneration": -1}


def test_only_patch_admits_it_and_only_once_a_status_is_stored(space, no_operator):
    space.create()
    space.write_status(hello="before")
    run = space.kubectl("patch", "foo/a", "--type=merge", "-p", '{"status":{"hello":"after"}}')
    assert "patched (no change)" in run.stdout
    assert space.get()["status"]["hello"] == "before"


@pytest.mark.parametrize("flags", [[], ["--server-side"]])
def test_kubectl_apply_drops_a_status(space, no_operator, flags):
    space.kubectl("apply", *flags, "-f-", stdin=MY_FOO)
    foo = space.get("my-foo")
    assert foo["status"] == {"observedGeneration": -1}
    assert foo["spec"]["replicas"] == 1


@pytest.fixture
def twins(space):
    space.kubectl("apply", body=twin_crd(CRD_FILE.read_bytes()))
    wait_for(lambda: space.kubectl("get", "twins", check=False).returncode == 0, "Twins")


@pytest.mark.parametrize("verb", ["apply", "apply --server-side", "patch --type=merge", "edit"])
def test_without_the_subresource_a_status_edit_lands(cluster, space, twins, verb):
    outcome = try_write(cluster, space.name, verb, "main", "status", TWIN)
    assert outcome.after["status"]["hello"] == "world"
    assert outcome.after["metadata"]["generation"] == 2


def test_without_the_subresource_observed_generation_never_catches_up(space, twins):
    twin = space.api.create(TWIN.path(space.name), manifest() | {"kind": "Twin"})
    for _ in range(3):
        seen = {"status": {"observedGeneration": twin["metadata"]["generation"]}}
        twin = space.api.merge(TWIN.path(space.name, "a"), seen)
        assert twin["status"]["observedGeneration"] == twin["metadata"]["generation"] - 1
    run = space.kubectl("get", "twin/a", "--subresource=status", check=False)
    assert '"a" not found' in run.stderr


def test_the_kubernetes_client_meets_the_trap(cluster, space, no_operator):
    client = kubernetes.config.new_client_from_config(str(cluster.kubeconfig))
    objects = kubernetes.client.CustomObjectsApi(client)
    where, hello = ("try.com", "v1alpha1", space.name, "foos"), {"status": {"hello": "world"}}

    objects.create_namespaced_custom_object(*where, manifest() | hello)
    objects.patch_namespaced_custom_object(*where, "a", hello)
    objects.replace_namespaced_custom_object(*where, "a", space.get() | hello)
    assert "hello" not in space.get()["status"]

    objects.patch_namespaced_custom_object_status(*where, "a", hello)
    assert space.get()["status"]["hello"] == "world"
    objects.patch_namespaced_custom_object_scale(*where, "a", {"spec": {"replicas": 4}})
    assert space.get()["spec"]["replicas"] == 4


def test_pykube_meets_the_trap(cluster, space, no_operator):
    api = pykube.HTTPClient(pykube.KubeConfig.from_file(cluster.kubeconfig))
    space.create()
    foo = (
        pykube.object_factory(api, "try.com/v1alpha1", "Foo").objects(api, space.name).get(name="a")
    )

    foo.obj["status"]["hello"] = "world"
    foo.update()
    assert "hello" not in space.get()["status"]

    foo.obj["status"]["hello"] = "world"
    foo.update(subresource="status")
    assert space.get()["status"]["hello"] == "world"


@pytest.mark.parametrize(
    "verb",
    ["edit", "patch --type=merge", "patch --type=json", "apply", "apply --server-side", "scale"],
)
def test_each_verb_reaches_the_deployment(cluster, space, operator, verb):
    name = try_write(cluster, space.name, verb, "main", "spec").after["metadata"]["name"]
    status = space.ready(name)["status"]
    assert (status["observedGeneration"], status["availableReplicas"]) == (2, 2)


def test_hello_survives_the_operator(space, operator):
    space.create_ready()
    patch = '{"status":{"hello":"world"}}'
    space.kubectl("patch", "foo/a", "--subresource=status", "--type=merge", "-p", patch)
    space.edit(replicas=2)
    status = space.ready()["status"]
    assert (status["hello"], status["replicas"]) == ("world", 2)


def test_a_restore_loses_the_status_and_a_second_request_brings_it_back(
    cluster, space, operator, tmp_path
):
    def follow(commands):
        pages.run(commands.replace("kubectl", f"kubectl -n {space.name}"), tmp_path, cluster)

    space.create_ready("my-foo", replicas=0)
    space.write_status("my-foo", hello="an outside id")
    space.edit("my-foo", port=80)
    assert space.ready("my-foo")["status"]["observedGeneration"] == 2
    operator.stop()
    commands = pages.commands_with("backup.json", "docs/conventions.md")
    second_request = commands.index("jq ")

    follow(commands[:second_request])
    assert "an outside id" in (tmp_path / "backup.json").read_text()
    assert space.get("my-foo")["status"] == {"observedGeneration": -1}

    follow(commands[second_request:])
    status = space.get("my-foo")["status"]
    assert (status["hello"], status["observedGeneration"]) == ("an outside id", -1)
    assert "conditions" not in status

    operator.start()
    assert space.ready("my-foo")["status"]["hello"] == "an outside id"
