"""The two promises: released programs keep working, and what they stored opens unchanged."""

import base64
import functools
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from specstatus import Kind
from specstatus.sandbox import wait_for
from tests.e2e.support import bundle_operator
from tests.e2e.support.parents import GADGETS
from tests.e2e.support.space import ROOT, UNPULLABLE, env, is_in

pytestmark = [pytest.mark.sandbox_only("it starts the released operator"), pytest.mark.slow]
FIRST, SECOND = "c0cbafb", "b754851"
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
def unpack(tmp_path_factory):
    @functools.cache
    def unpack(commit):
        folder = tmp_path_factory.mktemp(commit)
        if subprocess.run(["git", "archive", "-o", folder / "a.tar", commit], cwd=ROOT).returncode:
            pytest.skip("This checkout lacks the history. Run: git fetch --unshallow")
        shutil.unpack_archive(folder / "a.tar", folder, filter="data")
        return folder

    return unpack


@pytest.fixture
def release(unpack):
    return unpack(FIRST)


def foo_operator_of(release):
    return {"program": ["-m", "foo_operator", "run"], "env": {"PYTHONPATH": f"{release}/operator"}}


@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_foos_in_each_state_cost_no_write(
    cluster, space, new_space, start_operator, unpack, commit
):
    strict = new_space(**{"pod-security.kubernetes.io/enforce": "restricted"})
    old = start_operator(**foo_operator_of(unpack(commit)))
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
    assert ("manifest-hash" in str(space.child("full"))) == (commit == SECOND)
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
    space, start_operator, release, image
):
    old = start_operator(**foo_operator_of(release))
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


class Upgrade:
    """One program, unchanged, under the CRD and the permissions that the second release prints."""

    def __init__(self, cluster, start_operator, release, folder):
        self.cluster, self.start_operator, self.folder = cluster, start_operator, folder
        self.examples = release / "examples"
        self.released_library = {"PYTHONPATH": f"{release}/operator"}

    def start_on_the_release(self, program, *flags, **variables):
        self.name = program.stem.replace("_", "-")
        for word in ("crd", "rbac"):
            command = [sys.executable, program, word]
            printed = subprocess.check_output(command, env=os.environ | self.released_library)
            (self.folder / f"{word}.yaml").write_bytes(printed)
        self.cluster.install(self.folder)
        self._start = functools.partial(
            self.start_operator,
            *flags,
            program=[program],
            user={"token": self.cluster.service_account_token("default", self.name)},
            serves=(self.name, None),
        )
        self._variables = variables
        self.operator = self._start(env=variables | self.released_library)

    def restart_on_todays_library(self):
        """Returns the writes that this costs."""
        self.operator.wait_until_idle()
        self.operator.stop()
        mark = self.cluster.audit.mark()
        self.operator = self._start(env=self._variables)
        wait_for(lambda: self.operator.metric("reconciles_total"), "a pass")
        self.operator.wait_until_idle()
        return sorted(
            (request.resource, request.name)
            for request in self.cluster.audit.requests(mark)
            if request.is_write and request.agent == self.name
            if request.code < 300 and "dryRun" not in request.uri
        )


@pytest.fixture
def upgrade(cluster, start_operator, unpack, tmp_path):
    return Upgrade(cluster, start_operator, unpack(SECOND), tmp_path)


def wait_until(api, path, *state):
    return wait_for(lambda: is_in(body := api.get(path), *state) and body, f"{path}: {state}")


def test_the_second_releases_greeting_runs_unchanged(space, upgrade):
    example, path = upgrade.examples / "greeting", GREETING.path(space.name, "hello")
    upgrade.start_on_the_release(example / "greeting_operator.py", f"-n{space.name}")
    space.kubectl("apply", "-f", example / "sample.yaml")
    wait_until(space.api, path, "Ready")
    assert upgrade.restart_on_todays_library() == []

    space.api.merge(path, {"spec": {"names": list("abc")}})
    assert wait_until(space.api, path, "Ready")["status"]["lines"] == 3


def test_the_second_releases_web_app_runs_unchanged(space, upgrade):
    example = upgrade.examples / "webapp"
    path = Kind("example.com/v1", "WebApp", "webapps").path(space.name, "shop")
    upgrade.start_on_the_release(example / "webapp_operator.py", f"-n{space.name}")
    space.kubectl("apply", "-f", example / "secret.yaml", "-f", example / "sample.yaml")
    wait_until(space.api, path, "Ready")
    assert upgrade.restart_on_todays_library() == []

    space.api.merge(path, {"spec": {"config": None, "replicas": 1}})
    assert wait_until(space.api, path, "Ready")["status"]["readyReplicas"] == 1
    assert space.api.find(f"{space.path}/configmaps/shop") is None
    space.kubectl("delete", "secret", "shop-credentials")
    wait_until(space.api, path, "Stalled", "SecretMissing")


@pytest.fixture
def postgres(upgrade):
    fixtures = runpy.run_path(str(upgrade.examples / "postgres-role/conftest.py"))
    with tempfile.TemporaryDirectory() as folder:  # PostgreSQL's own user cannot enter tmp_path.
        database = fixtures["Postgres"](Path(folder))
        database.start()
        yield database
        database.stop()


def test_the_second_releases_postgres_role_runs_unchanged(space, upgrade, postgres):
    example, path = upgrade.examples / "postgres-role", "/apis/example.com/v1/postgresroles/shop"
    upgrade.start_on_the_release(example / "postgres_role_operator.py", **postgres.environment)
    space.cluster.kubectl("apply", "-f", example / "secret.yaml", "-f", example / "sample.yaml")
    assert wait_until(space.api, path, "Ready")["metadata"]["finalizers"]
    assert upgrade.restart_on_todays_library() == []

    secret = "/api/v1/namespaces/default/secrets/shop-database"
    space.api.merge(secret, {"stringData": {"password": "second"}})
    wait_for(lambda: postgres.accepts("shop", "second"), "the new password")
    space.api.delete(path)
    space.wait_gone(path)
    assert postgres.run("SELECT 1 FROM pg_roles WHERE rolname = 'shop'") == []


def pods(replicas, image="app", **spec):
    labels = {"app": image[:3]}
    pod = {"containers": [{"name": "main", "image": image, "env": env(EMPTY="")}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    selector = {"matchLabels": labels}
    return {"spec": {"replicas": replicas, "selector": selector, "template": template, **spec}}


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
CLAIMS = [{"metadata": {"name": "data"}, "spec": CLAIM}]
READY = ("Ready",)
BUNDLES = {
    "no-data": ("ConfigMap", {}, READY),
    "empty-data": ("ConfigMap", {"data": {}, "binaryData": {}}, READY),
    "null-data": ("ConfigMap", {"data": None, "metadata": {"annotations": {}}}, READY),
    "data": ("ConfigMap", {"data": {"a": "ü", "b": ""}, "binaryData": {"c": "MQ=="}}, READY),
    "refused": ("ConfigMap", {"data": {"not a key": ""}}, ("Stalled", "ChildRejected")),
    "headless": ("Service", {"spec": {"clusterIP": "None", "ports": [{"port": 80}]}}, READY),
    "running": ("StatefulSet", pods(1), READY),
    "with-claims": ("StatefulSet", pods(0, volumeClaimTemplates=CLAIMS), READY),
    "starting": ("StatefulSet", pods(1, UNPULLABLE), ("Reconciling",)),
    "custom": ("Gadget", {"spec": {"keyed": [{"name": "a"}], "set": [], "nested": {}}}, READY),
    "secret": ("Secret", {"stringData": {"a": "ü"}, "data": {"b": "MQ=="}}, READY),
    "empty-secret": ("Secret", {"data": {}}, READY),
    "bytes-in-secret": ("Secret", {"stringData": {"a": {"$bytes": "text"}}}, READY),
    "bytes-in-data": ("ConfigMap", {"data": {"a": {"$bytes": "text"}}}, READY),
    "bytes-elsewhere": ("ConfigMap", {"binaryData": {"a": {"$bytes": "text"}}}, READY),
    "set": ("Gadget", {"spec": {"atomic": {"$set": list("abcdefgh")}}}, READY),
}


def test_the_second_releases_children_cost_only_the_corrections(cluster, space, upgrade):
    def path(name):
        return bundle_operator.Bundle.KIND.path(space.name, name)

    def child(name):
        return space.api.get(bundle_operator.MODELS[BUNDLES[name][0]].KIND.path(space.name, name))

    cluster.install(GADGETS)
    program = Path(bundle_operator.__file__)
    upgrade.start_on_the_release(program, f"-n{space.name}", PYTHONHASHSEED="1")
    for name, (kind, manifest, _) in BUNDLES.items():
        spec = {"kind": kind, "manifest": json.dumps(manifest)}
        body = {"apiVersion": "example.com/v1", "kind": "Bundle", "metadata": {"name": name}}
        space.api.create(path(None), body | {"spec": spec})
    for name, (_, _, state) in BUNDLES.items():
        wait_until(space.api, path(name), *state)
    wait_for(lambda: child("starting")["status"].get("updatedReplicas"), "a pod")
    their_key = {"stringData": {"theirs": "kept"}}
    before = space.api.merge(f"{space.path}/secrets/secret", their_key, fieldManager="them")
    assert "example.com/manifest-hash" in before["metadata"]["annotations"]

    assert upgrade.restart_on_todays_library() == [
        ("configmaps", "bytes-in-data"),
        ("gadgets", "set"),
        ("secrets", "bytes-in-secret"),
        ("secrets", "empty-secret"),
        ("secrets", "secret"),
    ]
    assert child("secret")["data"] == before["data"]
    assert not child("secret")["metadata"].get("annotations")
    assert child("bytes-in-data")["data"] == {"a": "text"}
    assert base64.b64decode(child("bytes-in-secret")["data"]["a"]) == b"text"
    assert child("set")["spec"]["atomic"] == list("abcdefgh")
    assert upgrade.restart_on_todays_library() == []

    space.api.delete(path(None))
    wait_for(lambda: not space.list(bundle_operator.Bundle.KIND), "the finalizers to be removed")
