"""The two promises: the last release's programs keep working, and what any stored opens whole."""

import base64
import functools
import json
import runpy
import shutil
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import pytest

from specstatus import Kind
from specstatus.sandbox import Sandbox, wait_for
from tests.docs.reader import blocks_in
from tests.e2e.support import bundle_operator
from tests.e2e.support.parents import GADGETS
from tests.e2e.support.releases import (
    FIRST,
    LAST,
    SECOND,
    THIRD,
    Upgrade,
    effective_writes,
    unpack_release,
)
from tests.e2e.support.space import JSON_PATCH, UNPULLABLE, Space, env, is_in

pytestmark = [pytest.mark.sandbox_only("it starts the released operator"), pytest.mark.slow]
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
JOB = bundle_operator.Job.KIND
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
    return functools.cache(lambda commit: unpack_release(commit, tmp_path_factory.mktemp(commit)))


@pytest.fixture
def commit():
    """A test of other releases too has this as a parameter."""
    return LAST


@pytest.fixture
def upgrade(cluster, unpack, commit, tmp_path):
    upgrade = Upgrade(cluster, unpack(commit), tmp_path)
    yield upgrade
    upgrade.close()


def example_kind(name):
    return Kind("example.com/v1", name, f"{name.lower()}s")


def create(space, kind, name, spec=None):
    """Returns its path."""
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
    space.api.create(kind.path(space.name), body | ({"spec": spec} if spec else {}))
    return kind.path(space.name, name)


def wait_until(api, path, *state):
    return wait_for(lambda: is_in(body := api.get(path), *state) and body, f"{path}: {state}")


def foo_operator_of(release):
    return {"program": ["-m", "foo_operator", "run"], "env": {"PYTHONPATH": f"{release}/operator"}}


@pytest.mark.parametrize("commit", [FIRST, SECOND, THIRD, LAST])
def test_foos_in_each_state_cost_at_most_a_hash(
    cluster, space, new_space, start_operator, unpack, commit
):
    strict = new_space(**{"pod-security.kubernetes.io/enforce": "restricted"})

    def wait_for_each_state():
        space.ready("plain")
        space.ready("full")
        strict.stalled("PodsRejected")
        space.stalled("ProgressDeadlineExceeded", "late")
        space.wait(lambda foo: foo["status"].get("updatedReplicas") == 1, "rolling")
        space.reconciling("RollingOut", "rolling")

    def revisions():
        found = space.list(REPLICA_SET) + strict.list(REPLICA_SET)
        return {revision["metadata"]["uid"] for revision in found}

    def writes_of_a_new_process():
        mark = cluster.audit.mark()
        new = start_operator()
        wait_for(lambda: new.metric("reconciles_total") >= 5, "a pass for each Foo")
        new.wait_until_idle()
        wait_for_each_state()
        new.wait_until_idle()
        return new, space.writes(mark) + strict.writes(mark)

    old = start_operator(**foo_operator_of(unpack(commit)))
    space.create("plain", replicas=0)
    space.create("full", **EVERYTHING)
    space.create("rolling", image=UNPULLABLE)
    space.create("late", image=UNPULLABLE, progressDeadlineSeconds=1)
    strict.create()
    strict.stalled("PodsRejected")
    strict.edit(replicas=2)
    wait_for_each_state()
    space.event("ProgressDeadlineExceeded", "late")
    assert ("manifest-hash" in str(space.child("full"))) == (commit != FIRST)
    old.stop()

    pods, first_revisions = space.pod_identities("full"), revisions()
    new, writes = writes_of_a_new_process()
    if commit == FIRST:  # Each Deployment may get its hash, and its Foo then follows it.
        applied = [name for resource, name in effective_writes(writes) if resource == "deployments"]
        assert len(applied) == len(set(applied))
        assert "DriftRepaired" not in space.events("full")
        new.stop()
        new, writes = writes_of_a_new_process()
    assert writes == []
    assert (space.pod_identities("full"), revisions()) == (pods, first_revisions)

    space.edit_child("plain", replicas=1)
    space.event("DriftRepaired", "plain")
    space.edit("full", replicas=2)
    space.ready("full")
    assert pods < space.pod_identities("full")


@pytest.mark.parametrize("image", ["app:1", "app:2"], ids=["same image", "new image"])
def test_an_undo_to_a_revision_without_a_hash_is_undone_whole(space, start_operator, unpack, image):
    old = start_operator(**foo_operator_of(unpack(FIRST)))
    space.create_ready(replicas=0, image="app:1", **EVERYTHING)
    old.stop()
    start_operator()
    space.edit(image=image, **dict.fromkeys(EVERYTHING))
    space.ready()
    right = space.child()["spec"]
    space.kubectl("rollout", "undo", "deploy/a")
    space.event("DriftRepaired")
    assert space.child()["spec"] == right


@pytest.mark.parametrize("commit", [SECOND, THIRD, LAST])
def test_the_greeting_runs_unchanged(space, upgrade):
    example, path = (
        upgrade.examples / "greeting",
        example_kind("Greeting").path(space.name, "hello"),
    )
    upgrade.install(example / "greeting_operator.py")
    upgrade.start_on_the_release(f"-n{space.name}")
    space.kubectl("apply", "-f", example / "sample.yaml")
    wait_until(space.api, path, "Ready")
    assert upgrade.restart_on_todays_library() == []

    space.api.merge(path, {"spec": {"names": list("abc")}})
    assert wait_until(space.api, path, "Ready")["status"]["lines"] == 3
    space.kubectl("delete", "configmap", "hello")
    wait_for(lambda: space.api.find(f"{space.path}/configmaps/hello"), "the ConfigMap to be back")
    space.api.merge(path, {"spec": {"salutation": "x" * 300_000, "names": list("abcd")}})
    assert wait_until(space.api, path, "Stalled", "ChildRejected")["status"]["lines"] == 3


def test_the_last_releases_permissions_are_enough_to_lead(space, upgrade):
    example, path = (
        upgrade.examples / "greeting",
        example_kind("Greeting").path(space.name, "hello"),
    )
    election = ("--leader-elect", "--lease-namespace=default", f"--lease-name={space.name}")
    upgrade.install(example / "greeting_operator.py")
    upgrade.start_on_the_release(f"-n{space.name}", *election)
    space.kubectl("apply", "-f", example / "sample.yaml")
    wait_until(space.api, path, "Ready")
    assert set(upgrade.restart_on_todays_library()) == {("leases", space.name)}

    space.api.merge(path, {"spec": {"names": list("abc")}})
    assert wait_until(space.api, path, "Ready")["status"]["lines"] == 3


@pytest.mark.parametrize("commit", [SECOND, THIRD, LAST])
def test_the_web_app_runs_unchanged(space, upgrade):
    example, path = upgrade.examples / "webapp", example_kind("WebApp").path(space.name, "shop")
    upgrade.install(example / "webapp_operator.py")
    upgrade.start_on_the_release(f"-n{space.name}")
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
        if password := getattr(database, "operator_password", None):  # SECOND used the superuser.
            database.run(f"CREATE ROLE keeper LOGIN CREATEROLE PASSWORD '{password}'")
        yield database
        database.stop()


@pytest.mark.parametrize("commit", [SECOND, THIRD, LAST])
def test_the_postgres_role_runs_unchanged(space, upgrade, postgres):
    example, path = upgrade.examples / "postgres-role", "/apis/example.com/v1/postgresroles/shop"
    upgrade.install(example / "postgres_role_operator.py")
    upgrade.start_on_the_release(**postgres.environment)
    space.cluster.kubectl("apply", "-f", example / "secret.yaml", "-f", example / "sample.yaml")
    assert wait_until(space.api, path, "Ready")["metadata"]["finalizers"]
    assert upgrade.restart_on_todays_library() == []

    secret = "/api/v1/namespaces/default/secrets/shop-database"
    space.api.merge(secret, {"stringData": {"password": "second"}})
    wait_for(lambda: postgres.accepts("shop", "second"), "the new password")
    space.api.delete(path)
    space.wait_gone(path)
    assert postgres.run("SELECT 1 FROM pg_roles WHERE rolname = 'shop'") == []


@pytest.mark.parametrize("commit", [THIRD, LAST])
def test_the_replicator_runs_unchanged(space, new_space, upgrade):
    def token_in(target):
        copy = space.api.find(f"{target.path}/secrets/token")
        return copy and base64.b64decode(copy["data"]["token"])

    label = {"needs": space.name}
    staying, leaving = new_space(**label), new_space(**label)
    space.kubectl("create", "secret", "generic", "token", "--from-literal=token=first")
    upgrade.install(upgrade.examples / "replicator/replicator_operator.py")
    upgrade.start_on_the_release()
    kind = Kind("example.com/v1", "Replication", "replications", namespaced=False)
    source = {"namespace": space.name, "name": "token"}
    spec = {"source": source, "namespaceSelector": f"needs={space.name}"}
    path = create(space, kind, space.name, spec)
    wait_until(space.api, path, "Ready")
    assert upgrade.restart_on_todays_library() == []

    joining = new_space(**label)
    space.api.merge(leaving.path, {"metadata": {"labels": {"needs": None}}})
    space.api.merge(f"{space.path}/secrets/token", {"stringData": {"token": "second"}})
    targets, wanted = (staying, joining, leaving), [b"second", b"second", None]
    wait_for(lambda: list(map(token_in, targets)) == wanted, "the copies to follow")
    wait_until(space.api, path, "Ready")
    space.api.delete(path)


@pytest.mark.parametrize("commit", [THIRD, LAST])
def test_the_backups_run_unchanged(cluster, space, upgrade, commit):
    def backups():
        return [backup["metadata"]["name"] for backup in space.list(example_kind("Backup"))]

    image = f"{space.name}:1"
    cluster.node.complete(image)
    upgrade.install(upgrade.examples / "backup/backup_operator.py")
    upgrade.start_on_the_release(f"-n{space.name}")
    interval = int(time.time()) - 10_000  # It has just begun. One that is longer begins later.
    template = {"image": image, "command": ["true"]}
    spec = {"template": template, "intervalSeconds": interval, "keep": 1}
    path = create(space, example_kind("Schedule"), "nightly", spec)
    wait_until(space.api, path, "Ready")
    [first] = backups()
    wait_until(space.api, example_kind("Backup").path(space.name, first), "Ready")
    if commit == LAST:  # Its last write comes a second after Ready.
        wait_for(lambda: space.list(JOB)[0]["spec"]["suspend"], "the Job to be retired")
    assert upgrade.restart_on_todays_library() == []

    space.api.merge(path, {"spec": {"intervalSeconds": interval + 1}})
    wait_for(lambda: first not in backups(), "the next Backup to succeed, and the first to go")
    wait_until(space.api, path, "Ready")
    assert len(backups()) == 1


def test_a_copy_of_the_last_releases_handlers_runs_unchanged(cluster, space, no_operator, unpack):
    copy = unpack(LAST) / "operator/foo_operator/handlers.py"
    shutil.copy(copy, file := cluster.folder / "copied_handlers.py")
    kopf = [sys.executable, "-m", "kopf", "run", "--standalone", f"--namespace={space.name}"]
    process = cluster.spawn(space.name, [*kopf, file])
    try:
        space.create_ready()
        space.edit(replicas=2)
        assert space.ready()["status"]["readyReplicas"] == 2
    finally:
        process.kill()
        print(cluster.output(space.name))


# The spec of each recipe's kind, and the reason that it comes to.
RECIPES = {
    "Budget": ({"app": "web"}, "Written"),
    "Note": ({"text": "old"}, "Written"),
    "Task": ({"image": "task:1"}, "JobComplete"),
    "Login": (None, "Generated"),
    "Viewer": (None, "Granted"),
    "Exporter": (None, "NotMonitored"),
    "Bucket": ({"region": "north"}, "Created"),
    "Dataset": (None, "Registered"),
}


@pytest.fixture
def recipes(unpack, tmp_path):
    """On a sandbox of their own, because other tests install kinds with the same names."""
    release = unpack(THIRD)
    blocks = blocks_in((release / "docs/recipes.md").read_text())
    (tmp_path / "recipes.py").write_text("\n\n".join(text for _, text in blocks))
    shutil.copy(release / "tests/docs/storage_sdk.py", tmp_path)
    with Sandbox() as sandbox:
        upgrade = Upgrade(sandbox, release, tmp_path)
        upgrade.install(tmp_path / "recipes.py")
        yield upgrade
        upgrade.close()


def test_the_recipes_run_unchanged(recipes, tmp_path):
    sandbox, api, space = recipes.sandbox, recipes.sandbox.api, Space(recipes.sandbox, {})
    for image in ("task:1", "task:2", "example.com/cleanup:1"):
        sandbox.node.complete(image)
    api.create("/api/v1/namespaces", {"metadata": {"name": "storage-system"}})
    token = {"metadata": {"name": "storage"}, "stringData": {"token": "let-me-in"}}
    api.create("/api/v1/namespaces/storage-system/secrets", token)
    recipes.start_on_the_release(STORAGE=str(tmp_path))
    paths = {
        kind: create(space, example_kind(kind), "a", spec) for kind, (spec, _) in RECIPES.items()
    }
    stored = {kind: wait_until(api, paths[kind], "Ready", RECIPES[kind][1]) for kind in RECIPES}
    assert recipes.restart_on_todays_library() == []

    edits = {
        "Budget": {"maxUnavailable": "25%"},
        "Note": {"lines": ["new"]},
        "Task": {"image": "task:2"},
        "Bucket": {"minCopies": 2},
    }
    for kind, spec in edits.items():
        api.merge(paths[kind], {"spec": spec})
        wait_until(api, paths[kind], "Ready", RECIPES[kind][1])
    bucket = tmp_path / stored["Bucket"]["metadata"]["uid"]
    assert bucket.read_text() == "2 to 3"
    assert api.get(f"{space.path}/configmaps/a")["data"] == {"text": "new"}
    assert "25%" in space.kubectl("get", "poddisruptionbudget/a").stdout
    [job] = space.list(JOB)
    assert job["spec"]["template"]["spec"]["containers"][0]["image"] == "task:2"

    children = ("secret/a", "role/a")
    space.kubectl("delete", *children, "--wait=false")
    wait_for(lambda: not space.kubectl("get", *children, check=False).returncode, "the repairs")

    for kind in ("Bucket", "Dataset"):
        api.delete(paths[kind])
        space.wait_gone(paths[kind])
    assert not bucket.exists()
    assert "Traceback" not in recipes.operator.log()


def pods(replicas, image="app", **spec):
    labels = {"app": image[:3]}
    pod = {"containers": [{"name": "main", "image": image, "env": env(EMPTY="")}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    selector = {"matchLabels": labels}
    return {"spec": {"replicas": replicas, "selector": selector, "template": template, **spec}}


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
CLAIMS = [{"metadata": {"name": "data"}, "spec": CLAIM}]
READY = ("Ready",)
VERBS = ("apply", "create")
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


class Bundles:
    """Parents that each have one child of the same name."""

    KIND = bundle_operator.Bundle.KIND

    def __init__(self, space):
        self.space, self._kinds = space, {}

    def create(self, name, kind, manifest, verb="apply", **more):
        self._kinds[name] = bundle_operator.MODELS[kind].KIND
        spec = {"kind": kind, "manifest": json.dumps(manifest), "verb": verb, **more}
        create(self.space, self.KIND, name, spec)

    def edit(self, name, **spec):
        self.space.api.merge(self.KIND.path(self.space.name, name), {"spec": spec})
        self.wait(name)

    def wait(self, name, *state):
        wait_until(self.space.api, self.KIND.path(self.space.name, name), *(state or READY))

    def create_all(self, table):
        for name, (kind, manifest, _) in table.items():
            self.create(name, kind, manifest)
        for name, (_, _, state) in table.items():
            self.wait(name, *state)

    def child_path(self, name):
        return self._kinds[name].path(self.space.name, name)

    def child(self, name):
        return self.space.api.get(self.child_path(name))


@pytest.fixture
def bundles(cluster, space, upgrade):
    cluster.install(GADGETS)
    upgrade.install(Path(bundle_operator.__file__))
    yield Bundles(space)
    space.api.delete(Bundles.KIND.path(space.name))
    wait_for(lambda: not space.list(Bundles.KIND), "the finalizers to be removed")


@pytest.mark.parametrize("commit", [SECOND])
def test_the_second_releases_children_cost_only_the_corrections(space, upgrade, bundles):
    child = bundles.child
    upgrade.start_on_the_release(f"-n{space.name}", PYTHONHASHSEED="1")
    bundles.create_all(BUNDLES)
    wait_for(lambda: child("starting")["status"].get("updatedReplicas"), "a pod")
    their_key = {"stringData": {"theirs": "kept"}}
    before = space.api.merge(bundles.child_path("secret"), their_key, fieldManager="them")
    assert "example.com/manifest-hash" in before["metadata"]["annotations"]

    assert upgrade.restart_on_todays_library() == [
        ("configmaps", "bytes-in-data"),
        ("gadgets", "set"),
        ("secrets", "bytes-in-secret"),  # One write removes its hash, and one corrects its value.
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


def job(image, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    return {"spec": {"template": {"spec": pod}, **spec}}


def without_replicas(manifest):
    return {"spec": {name: value for name, value in manifest["spec"].items() if name != "replicas"}}


MORE_BUNDLES = {
    "claim": ("PersistentVolumeClaim", {"spec": CLAIM}, READY),
    "no-owners": ("ConfigMap", {"metadata": {"ownerReferences": []}}, READY),
    "autoscaled": ("Deployment", without_replicas(pods(1, "autoscaled")), READY),
    "edited": ("Deployment", pods(0, "edited"), READY),
    "job": ("Job", job("job"), READY),
}


@pytest.mark.parametrize("commit", [THIRD, LAST])
def test_the_later_releases_children_cost_no_write(space, upgrade, bundles):
    upgrade.start_on_the_release(f"-n{space.name}")
    bundles.create("password", "Secret", {"stringData": {"password": "first"}}, "create")
    bundles.create_all(BUNDLES | MORE_BUNDLES)
    space.kubectl("scale", "deploy/autoscaled", "--replicas=2")
    space.kubectl("set", "env", "deploy/edited", "THEIRS=kept")
    for name in ("password", "secret"):
        patch = {"stringData": {"password": "theirs"}}
        space.api.merge(bundles.child_path(name), patch, fieldManager="them")
    for name in ("autoscaled", "edited"):
        space.kubectl("rollout", "status", f"deploy/{name}")
    wait_for(lambda: bundles.child("starting")["status"].get("updatedReplicas"), "a pod")
    bundles.wait("autoscaled")
    bundles.wait("edited")

    assert upgrade.restart_on_todays_library() == []


def test_kept_children_cost_no_write_and_stay_kept(space, upgrade, bundles):
    kept = {
        "Secret": {"stringData": {"password": "first"}},
        "ConfigMap": {"data": {"a": "1"}},
        "PersistentVolumeClaim": {"spec": CLAIM},
        "Deployment": pods(0),
    }
    upgrade.start_on_the_release(f"-n{space.name}")
    names = []
    for (kind, manifest), verb, when in product(kept.items(), VERBS, ("first", "later")):
        names.append(name := f"{kind.lower()}-{verb}-{when}")
        bundles.create(name, kind, manifest, verb, keep=when == "first")
        bundles.wait(name)
        bundles.edit(name, keep=True)
    assert upgrade.restart_on_todays_library() == []

    before = [bundles.child(name) for name in names]
    space.kubectl("delete", "bundles.example.com", "--all", "--cascade=foreground")
    assert [bundles.child(name) for name in names] == before


@pytest.mark.parametrize("verb", VERBS)
def test_a_ttl_stays_held_back_or_running_and_one_that_was_left_running_goes(
    space, upgrade, bundles, verb
):
    def ttls():
        return [bundles.child(name)["spec"].get("ttlSecondsAfterFinished") for name in names]

    names, endless = ("held", "running", "named-again"), job("job", suspend=True)
    upgrade.start_on_the_release(f"-n{space.name}")
    for name in names:
        bundles.create(name, "Job", job("job", suspend=True, ttlSecondsAfterFinished=600), verb)
        bundles.wait(name)
    for name in names[1:]:
        bundles.edit(name, isLeftOut=True)
    wait_for(lambda: ttls() == [None, 600, 600], "the TTLs to be set")
    bundles.edit("named-again", isLeftOut=False, manifest=json.dumps(endless))
    assert ttls() == [None, 600, 600]

    assert upgrade.restart_on_todays_library() == [("jobs", "named-again")]
    assert ttls() == [None, 600, None]
    bundles.edit("held", isLeftOut=True)
    wait_for(lambda: ttls() == [600, 600, None], "the TTL that the release held back")


@pytest.mark.parametrize("commit", [THIRD])
def test_a_stored_job_with_a_ttl_loses_it(cluster, space, upgrade, bundles):
    finished, running = f"{space.name}:finished", f"{space.name}:running"
    cluster.node.complete(finished)
    upgrade.start_on_the_release(f"-n{space.name}")
    names = []
    for verb in VERBS:
        for image in (finished, running):
            names.append(f"{verb}-{image.partition(':')[2]}")
            bundles.create(names[-1], "Job", job(image, ttlSecondsAfterFinished=3600), verb)
            bundles.wait(names[-1])
        space.kubectl("wait", "--for=condition=Complete", f"job/{verb}-finished")
    uids = [bundles.child(name)["metadata"]["uid"] for name in names]

    writes = upgrade.restart_on_todays_library()
    # Each gets its marks, and one from `apply` then gets the hash of its manifest.
    assert writes == sorted(("jobs", name) for name in names + names[:2])
    for name, uid in zip(names, uids, strict=True):
        assert bundles.child(name)["metadata"]["uid"] == uid
        # Once this has run out, a Job that a pass still names would run again.
        assert "ttlSecondsAfterFinished" not in bundles.child(name)["spec"]
    assert upgrade.restart_on_todays_library() == []


@pytest.mark.parametrize("commit", [THIRD])
def test_a_created_child_gets_its_owners_present_version(space, upgrade, bundles):
    crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/bundles.example.com"
    [present] = space.api.get(crd)["spec"]["versions"]
    earlier = present | {"name": "v1alpha1", "storage": False}
    addition = [{"op": "add", "path": "/spec/versions/-", "value": earlier}]
    space.api.request("PATCH", crd, addition, JSON_PATCH)
    upgrade.start_on_the_release(f"-n{space.name}", BUNDLE_VERSION="v1alpha1")
    bundles.create("password", "Secret", {"stringData": {"password": "first"}}, "create")
    bundles.wait("password")
    upgrade.start_on_the_release(f"-n{space.name}")
    before = bundles.child("password")
    [owner] = before["metadata"]["ownerReferences"]
    assert owner["apiVersion"] == "example.com/v1alpha1"

    assert upgrade.restart_on_todays_library() == [("secrets", "password")]
    after = bundles.child("password")
    assert after["metadata"]["ownerReferences"] == [owner | {"apiVersion": "example.com/v1"}]
    assert after["data"] == before["data"]
    assert upgrade.restart_on_todays_library() == []
