"""The blocks of docs/recipes.md, run as one operator with only the permissions that it prints."""

import json
import secrets
import shutil
import subprocess
import sys

import pytest

from specstatus import Kind
from specstatus.errors import ApiError
from specstatus.sandbox import Sandbox, wait_for
from tests.docs import storage_sdk
from tests.docs.reader import ROOT, blocks_in

pytestmark = pytest.mark.slow
JOBS = Kind("batch/v1", "Job", "jobs")
SECRETS = Kind("v1", "Secret", "secrets")
CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps")
CLAIMS = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CLEANUP = "example.com/cleanup:1"
WITH_A_SHORT_TIMEOUT = f"""
from dataclasses import replace
from recipes import buckets, manager
short = replace(buckets, timeout={storage_sdk.TIMEOUT_OF_A_PASS})
replace(manager, controllers=[short if c is buckets else c for c in manager.controllers]).main()
"""


class Parent:
    def __init__(self, sandbox, kind, spec=None, name="a"):
        self.api, self.namespace = sandbox.api, f"recipe-{secrets.token_hex(4)}"
        self.api.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self.kind = Kind("example.com/v1", kind, f"{kind.lower()}s")
        self.path = self.kind.path(self.namespace, name)
        self.bucket = f"{self.namespace}.{name}"
        self.body = {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": name}}
        self.body |= {"spec": spec} if spec else {}
        self.create()

    def create(self):
        self.uid = self.api.create(self.kind.path(self.namespace), self.body)["metadata"]["uid"]

    def change(self, **spec):
        self.api.merge(self.path, {"spec": spec})

    def delete(self, policy="Background"):
        self.api.request("DELETE", self.path, {"propagationPolicy": policy})

    def wait_for(self, reason):
        def has_it():
            found = self.api.get(self.path)
            return any(
                (c["reason"], c["observedGeneration"]) == (reason, found["metadata"]["generation"])
                for c in found["status"].get("conditions", ())
            )

        try:
            wait_for(has_it, reason)
        except TimeoutError:
            pytest.fail(f"Expected {reason}, and found {self.api.get(self.path)['status']}")

    def wait_until_gone(self):
        wait_for(lambda: self.api.find(self.path) is None, "the parent to go")

    def neighbours(self, kind):
        return self.api.get(kind.path(self.namespace))["items"]


def custom_kind(group, name, schema):
    plural = f"{name.lower()}s"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": name, "plural": plural}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": spec | {"versions": [version]},
    }


@pytest.fixture(scope="module")
def sandbox():
    """Its own, because other tests install kinds with the same names."""
    with Sandbox() as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    blocks = blocks_in((ROOT / "docs/recipes.md").read_text())
    (folder / "recipes.py").write_text("\n\n".join(text for _, text in blocks))
    (folder / "main.py").write_text(WITH_A_SHORT_TIMEOUT)
    shutil.copy(storage_sdk.__file__, folder)
    for word in ("crd", "rbac"):  # Without STORAGE, so they fail if they open the client.
        run = subprocess.run([sys.executable, folder / "recipes.py", word], capture_output=True)
        assert (run.returncode, run.stderr.decode()) == (0, "")
        (folder / f"{word}.yaml").write_bytes(run.stdout)
    return folder


@pytest.fixture(scope="module", autouse=True)
def operator(sandbox, folder):
    sandbox.install(folder / "crd.yaml", folder / "rbac.yaml")
    sandbox.api.create("/api/v1/namespaces", {"metadata": {"name": "storage-system"}})
    env = {"KUBECONFIG": str(sandbox.kubeconfig_for("default", "recipes")), "STORAGE": str(folder)}
    process = sandbox.spawn("recipes", [sys.executable, folder / "main.py"], env)
    yield
    process.terminate()
    process.wait()
    print(sandbox.output("recipes"))
    calls = (folder / "calls").read_text().splitlines()
    assert (calls[0], calls[-1], calls.count("open")) == ("open", "close", 1)


def set_token(sandbox, token):
    path = SECRETS.path("storage-system", "storage")
    if sandbox.api.find(path):
        sandbox.api.request("DELETE", path)
    if token:
        secret = {"metadata": {"name": "storage"}, "stringData": {"token": token}}
        sandbox.api.create(SECRETS.path("storage-system"), secret)


def test_cel_refuses_a_move_and_crossed_limits(sandbox):
    bucket = Parent(sandbox, "Bucket", {"region": "north"})
    with pytest.raises(ApiError, match="A bucket cannot move"):
        bucket.change(region="south")
    with pytest.raises(ApiError, match="minCopies is too high"):
        bucket.change(minCopies=4)
    bucket.change(minCopies=3)


def test_a_number_and_a_percentage_reach_the_child(sandbox):
    budget = Parent(sandbox, "Budget", {"app": "web"})
    for value in (2, "25%"):
        budget.change(maxUnavailable=value)
        budget.wait_for("Written")
        [child] = budget.neighbours(Kind("policy/v1", "", "poddisruptionbudgets"))
        assert child["spec"]["maxUnavailable"] == value
    for value in (-1, "many"):
        with pytest.raises(ApiError, match="maxUnavailable"):
            budget.change(maxUnavailable=value)


def test_a_pass_through_field_reaches_a_new_job(sandbox):
    task, resources = Parent(sandbox, "Task", {"image": "task:1"}), {"limits": {"memory": "1Gi"}}
    task.wait_for("JobRunning")
    task.change(resources=resources)
    task.wait_for("JobRunning")
    [job] = task.neighbours(JOBS)
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"] == resources


@pytest.mark.parametrize("wrong", [{"limits": {"memory": "-1"}}, {"limitz": {"memory": "1Gi"}}])
def test_a_wrong_pass_through_value_stalls_and_keeps_the_old_job(sandbox, wrong):
    task = Parent(sandbox, "Task", {"image": "task:1"})
    task.wait_for("JobRunning")
    [before] = task.neighbours(JOBS)
    task.change(resources=wrong)
    task.wait_for("ChildRejected")
    assert [job["metadata"]["uid"] for job in task.neighbours(JOBS)] == [before["metadata"]["uid"]]


def test_a_password_stays_until_its_secret_is_deleted(sandbox):
    login = Parent(sandbox, "Login")
    login.wait_for("Generated")
    [first] = login.neighbours(SECRETS)
    sandbox.api.merge(f"{login.path}/status", {"status": {"conditions": None}})
    login.wait_for("Generated")
    assert login.neighbours(SECRETS) == [first]

    sandbox.api.request("DELETE", SECRETS.path(login.namespace, "a"))
    [second] = wait_for(lambda: login.neighbours(SECRETS), "a new Secret")
    assert second["data"] != first["data"]


@pytest.mark.parametrize(
    ("kind", "reason", "child_kind"),
    [("Login", "Generated", SECRETS), ("Store", "Claimed", CLAIMS)],
)
def test_a_later_parent_finds_the_kept_child(sandbox, kind, reason, child_kind):
    parent = Parent(sandbox, kind)
    parent.wait_for(reason)
    [first] = parent.neighbours(child_kind)
    parent.delete("Foreground")
    parent.wait_until_gone()

    parent.create()
    parent.wait_for(reason)
    [second] = parent.neighbours(child_kind)
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert second.get("data") == first.get("data")


def test_a_suspended_parent_leaves_its_child_to_a_person(sandbox):
    store = Parent(sandbox, "Store")
    store.wait_for("Claimed")
    store.change(suspend=True)
    store.wait_for("Suspended")
    sandbox.kubectl("delete", "pvc/a", "-n", store.namespace)
    store.change(size="2Gi")
    store.wait_for("Suspended")
    assert not store.neighbours(CLAIMS)

    store.change(suspend=False)
    store.wait_for("Claimed")
    [claim] = store.neighbours(CLAIMS)
    assert claim["spec"]["resources"]["requests"] == {"storage": "2Gi"}


def test_an_owned_role_grants_its_rules(sandbox):
    viewer = Parent(sandbox, "Viewer")
    viewer.wait_for("Granted")
    account = f"--as=system:serviceaccount:{viewer.namespace}:a"
    question = ["auth", "can-i", "list", "pods", "-n", viewer.namespace, account]
    wait_for(lambda: sandbox.kubectl(*question, check=False).stdout == "yes\n", "the permission")


def test_a_kind_is_used_once_its_crd_is_installed(sandbox):
    exporter = Parent(sandbox, "Exporter")
    exporter.wait_for("NotMonitored")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    crd = custom_kind("monitoring.coreos.com", "PodMonitor", schema)
    sandbox.kubectl("apply", "-f-", stdin=json.dumps(crd))
    exporter.wait_for("Monitored")
    assert exporter.neighbours(Kind("monitoring.coreos.com/v1", "PodMonitor", "podmonitors"))


def test_a_call_that_outlasts_the_timeout_is_not_made_twice(sandbox, folder):
    set_token(sandbox, "let-me-in")
    bucket = Parent(sandbox, "Bucket", {"region": "slow"})
    bucket.wait_for("Created")
    events = Kind("v1", "Event", "events")
    wait_for(lambda: "TimedOut" in [e["reason"] for e in bucket.neighbours(events)], "TimedOut")
    assert (folder / "calls").read_text().count(f"create {bucket.bucket}") == 1
    assert (folder / bucket.bucket / "copies").read_text() == "1 to 3"


def test_a_restored_parent_neither_changes_nor_deletes_a_bucket_until_it_is_handed_over(
    sandbox, folder
):
    set_token(sandbox, "let-me-in")
    bucket = Parent(sandbox, "Bucket", {"region": "north"})
    bucket.wait_for("Created")
    set_token(sandbox, None)  # So the first parent goes without its cleanup, as in a disaster.
    bucket.wait_for("TokenMissing")
    bucket.delete()
    sandbox.api.merge(bucket.path, {"metadata": {"finalizers": None}})
    set_token(sandbox, "let-me-in")

    bucket.create()
    bucket.change(maxCopies=5)
    bucket.wait_for("NameTaken")
    bucket.delete()
    bucket.wait_until_gone()
    assert (folder / bucket.bucket / "copies").read_text() == "1 to 3"

    bucket.create()
    bucket.wait_for("NameTaken")
    message = sandbox.api.get(bucket.path)["status"]["conditions"][0]["message"]
    (folder / bucket.bucket / "owner").write_text(message.split()[-1])
    bucket.change(maxCopies=5)
    bucket.wait_for("Created")
    assert (folder / bucket.bucket / "copies").read_text() == "1 to 5"
    assert (folder / "calls").read_text().count(f"create {bucket.bucket}") == 1


def test_an_outage_is_reconciling_and_ends_with_no_event(sandbox, folder):
    set_token(sandbox, "let-me-in")
    leaving = Parent(sandbox, "Bucket", {"region": "north"})
    leaving.wait_for("Created")
    (folder / "down").touch()
    leaving.delete()
    coming = Parent(sandbox, "Bucket", {"region": "north"})
    for bucket in (leaving, coming):
        bucket.wait_for("StorageDown")
    events = Kind("v1", "Event", "events")
    wait_for(lambda: "StorageDown" in [e["reason"] for e in coming.neighbours(events)], "a Warning")

    (folder / "down").unlink()
    coming.wait_for("Created")
    leaving.wait_until_gone()
    assert not (folder / leaving.bucket).exists()


def test_the_finalizer_waits_for_its_secret_even_in_a_deleted_namespace(sandbox, folder):
    set_token(sandbox, "let-me-in")
    bucket = Parent(sandbox, "Bucket", {"region": "north"})
    bucket.wait_for("Created")
    set_token(sandbox, None)
    bucket.wait_for("TokenMissing")
    sandbox.api.request("DELETE", f"/api/v1/namespaces/{bucket.namespace}")
    bucket.delete()
    bucket.wait_for("TokenMissing")
    assert (folder / bucket.bucket).exists()

    set_token(sandbox, "let-me-in")
    bucket.wait_until_gone()
    assert not (folder / bucket.bucket).exists()


@pytest.mark.parametrize("policy", ["Background", "Orphan"])
def test_the_parent_stays_until_its_cleanup_job_is_complete(sandbox, policy):
    sandbox.node.release(CLEANUP)
    dataset = Parent(sandbox, "Dataset")
    dataset.wait_for("Registered")
    dataset.delete(policy)
    dataset.wait_for("JobRunning")
    [job] = dataset.neighbours(JOBS)
    assert job["spec"]["template"]["spec"]["containers"][0]["args"] == [f"{dataset.namespace}/a"]

    sandbox.node.complete(CLEANUP)
    dataset.wait_until_gone()


def test_the_cleanup_job_starts_only_after_a_foreground_deletion(sandbox):
    sandbox.node.release(CLEANUP)
    dataset = Parent(sandbox, "Dataset")
    dataset.wait_for("Registered")
    owner = {"apiVersion": "example.com/v1", "kind": "Dataset", "blockOwnerDeletion": True}
    # The collector shows that it knows this child by removing the owner that does not exist.
    owners = [owner | {"name": "a", "uid": dataset.uid}, owner | {"name": "none", "uid": "none"}]
    metadata = {"name": "slow", "ownerReferences": owners, "finalizers": ["example.com/hold"]}
    sandbox.api.create(CONFIG_MAPS.path(dataset.namespace), {"metadata": metadata})
    child = CONFIG_MAPS.path(dataset.namespace, "slow")
    wait_for(lambda: len(sandbox.api.get(child)["metadata"]["ownerReferences"]) == 1, "one owner")

    dataset.delete("Foreground")
    dataset.wait_for("WaitingForCollector")
    assert not dataset.neighbours(JOBS)
    sandbox.api.merge(child, {"metadata": {"finalizers": None}})
    dataset.wait_for("JobRunning")
    sandbox.node.complete(CLEANUP)
    dataset.wait_until_gone()
    wait_for(lambda: not dataset.neighbours(JOBS), "the Job to be collected")


def test_a_failed_cleanup_holds_the_parent_and_runs_again_when_its_job_is_deleted(sandbox):
    sandbox.node.abort(CLEANUP)
    dataset = Parent(sandbox, "Dataset")
    dataset.wait_for("Registered")
    dataset.delete()
    dataset.wait_for("JobFailed")

    sandbox.node.complete(CLEANUP)
    sandbox.kubectl("delete", "job", f"cleanup-{dataset.uid}", "-n", dataset.namespace)
    dataset.wait_until_gone()


def test_a_cleanup_job_does_not_block_the_deletion_of_a_namespace(sandbox):
    dataset = Parent(sandbox, "Dataset")
    dataset.wait_for("Registered")
    sandbox.api.request("DELETE", f"/api/v1/namespaces/{dataset.namespace}")
    dataset.wait_until_gone()
    assert f"The files of dataset {dataset.namespace}/a stay" in sandbox.output("recipes")
