"""The two promises: released programs keep working, and what they stored opens unchanged."""

import shutil
import subprocess

import pytest

from specstatus import Kind
from specstatus.sandbox import wait_for
from tests.e2e.support.space import ROOT, UNPULLABLE, env, is_in

pytestmark = [pytest.mark.sandbox_only("it starts the released operator"), pytest.mark.slow]
RELEASE = "c0cbafb"
GREETING = Kind("example.com/v1", "Greeting", "greetings")
EVERYTHING = {
    "command": ["sh", "-c", "true"],
    "env": env(A="1", EMPTY=""),
    "resources": {
        "requests": {"cpu": "0.5", "memory": "1e3"},
        "limits": {"memory": "1024Mi", "cpu": 1},
    },
    "port": 80,
    "runAsUser": 7,
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    if subprocess.run(["git", "archive", "-o", folder / "a.tar", RELEASE], cwd=ROOT).returncode:
        pytest.skip("This checkout lacks the history. Run: git fetch --unshallow")
    shutil.unpack_archive(folder / "a.tar", folder, filter="data")
    return folder


@pytest.fixture
def released(release):
    return {"program": ["-m", "foo_operator", "run"], "env": {"PYTHONPATH": f"{release}/operator"}}


def test_foos_in_each_state_cost_no_write(cluster, space, new_space, start_operator, released):
    strict = new_space(**{"pod-security.kubernetes.io/enforce": "restricted"})
    old = start_operator(**released)
    space.create_ready("plain", replicas=0)
    space.create_ready("full", **EVERYTHING)
    space.create("rolling", image=UNPULLABLE)
    space.create("late", image=UNPULLABLE, progressDeadlineSeconds=1)
    strict.create()
    strict.stalled("PodsRejected")
    strict.edit(replicas=2)
    strict.stalled("PodsRejected")
    space.stalled("ProgressDeadlineExceeded", "late")
    space.wait(lambda foo: foo["status"].get("updatedReplicas") == 1, "rolling")
    space.reconciling("RollingOut", "rolling")
    space.event("ProgressDeadlineExceeded", "late")
    assert "manifest-hash" not in str(space.child("full"))
    old.stop()

    mark, pods = cluster.audit.mark(), space.pod_identities("full")
    new = start_operator()
    new.wait_until_idle()
    assert new.metric("reconciles_total") >= 5
    assert space.writes(mark) + strict.writes(mark) == []

    space.edit_child("plain", replicas=1)
    space.event("DriftRepaired", "plain")
    space.edit("full", replicas=2)
    space.ready("full")
    assert pods < space.pod_identities("full")


@pytest.mark.parametrize("image", ["app:1", "app:2"], ids=["same image", "new image"])
def test_an_undo_to_a_revision_of_the_release_is_undone_whole(
    space, start_operator, released, image
):
    old = start_operator(**released)
    space.create_ready(replicas=0, image="app:1", **EVERYTHING)
    old.stop()
    start_operator()
    space.edit(image=image, **dict.fromkeys(EVERYTHING))
    space.ready()
    right = space.child()["spec"]
    space.kubectl("rollout", "undo", "deploy/a")
    space.event("DriftRepaired")
    assert space.child()["spec"] == right


def test_the_released_greeting_runs_under_its_old_permissions(
    cluster, space, start_operator, release
):
    def greeting():
        return space.api.get(GREETING.path(space.name, "hello"))

    example = release / "examples/greeting"
    cluster.install(example / "crd.yaml", example / "rbac.yaml")
    user = {"token": cluster.service_account_token("default", "greeting-operator")}
    flags = ("--leader-elect", f"--lease-namespace={space.name}")
    options = {"program": [example / "greeting_operator.py"], "user": user}
    leader = start_operator(*flags, **options)
    space.kubectl("apply", "-f", example / "sample.yaml")
    wait_for(lambda: leader.metric("greeting_operator_greetings", state="ready"), "Ready")

    start_operator(*flags, **options)
    leader.stop()
    space.kubectl("delete", "configmap", "hello")
    wait_for(lambda: space.api.find(f"{space.path}/configmaps/hello"), "the ConfigMap to be back")

    too_long = {"spec": {"salutation": "x" * 300_000, "names": list("abcd")}}
    space.api.merge(GREETING.path(space.name, "hello"), too_long)
    wait_for(lambda: is_in(greeting(), "Stalled", "ChildRejected"), "the refusal to be reported")
    assert greeting()["status"]["lines"] == 2


def test_what_a_released_program_gave_in_vain_is_still_ignored_with_one_warning(
    cluster, space, start_operator, release, tmp_path
):
    example = release / "examples/greeting"
    program = (example / "greeting_operator.py").read_text()
    program = program.replace('{"data":', '{"kind": "Pod", "metadata": {"name": "other"}, "data":')
    program = program.replace(
        "GreetingStatus(lines=", 'GreetingStatus(conditions=({"type": "X"},), lines='
    )
    (tmp_path / "careless.py").write_text(program)
    cluster.install(example / "crd.yaml", example / "rbac.yaml")
    user = {"token": cluster.service_account_token("default", "greeting-operator")}
    operator = start_operator(program=[tmp_path / "careless.py"], user=user)
    for name in ("one", "two"):
        body = {"apiVersion": GREETING.api_version, "kind": "Greeting", "metadata": {"name": name}}
        space.api.create(GREETING.path(space.name), body)
        space.kubectl("wait", "--for=condition=Ready", f"greeting/{name}")
        assert space.api.find(f"{space.path}/configmaps/{name}")
    assert operator.log().count("apply_child ignores the manifest's kind and name") == 1
    assert operator.log().count("write_status ignores the conditions") == 1
