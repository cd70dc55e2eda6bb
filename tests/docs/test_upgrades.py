"""The examples, and the recipes that hold data, go through all that docs/upgrades.md describes.

They share one process and one sandbox, and each step starts from what the one before has left.
"""

import os
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from specstatus import Kind
from specstatus.kinds import ConfigMap, Deployment, Job, Secret, Service
from specstatus.sandbox import Sandbox, wait_for
from tests.docs import backup_tool
from tests.docs.reader import ROOT, blocks_in
from tests.e2e.support.backups import BAD, GOOD, intervals
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.space import EXAMPLES, conditions

PROGRAM = Path(__file__).with_name("all_in_one_operator.py")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CHILD_KINDS = [Secret.KIND, ConfigMap.KIND, CLAIM, Service.KIND, Deployment.KIND, Job.KIND]
NAMESPACED = ("Greeting", "WebApp", "Schedule", "Backup", "Login", "Store", "Bucket", "Note")
CLUSTER_SCOPED = ("PostgresRole", "Replication")
SAMPLES = [
    *EXAMPLES.glob("*/secret.yaml"),
    *(EXAMPLES / n / "sample.yaml" for n in ("greeting", "webapp", "postgres-role", "replicator")),
]
JOB_PREFIXES = ("nightly-", "by-hand-")

postgres = runpy.run_path(str(EXAMPLES / "postgres-role/conftest.py"))["postgres"]


class Installation:
    """The cluster, the operator, and the two outside services."""

    def __init__(self, sandbox, postgres, folder):
        self.sandbox, self.api, self.postgres, self.folder = sandbox, sandbox.api, postgres, folder
        self.bucket = folder / "default.files"
        self.version, self.operator = "v1", None

    def kind(self, name):
        plural = f"{name.lower()}s"
        return Kind(f"example.com/{self.version}", name, plural, namespaced=name in NAMESPACED)

    def environment(self, release):
        modules = os.pathsep.join(map(str, [ROOT, PROGRAM.parent]))
        ours = {"RELEASE": str(release), "STORAGE": str(self.folder), "PYTHONPATH": modules}
        return ours | self.postgres.environment

    def install(self, release, *words):
        env = os.environ | self.environment(release)
        for word in words:
            printed = subprocess.check_output([sys.executable, PROGRAM, word], env=env)
            (self.folder / f"{word}.yaml").write_bytes(printed)
        self.sandbox.install(*(self.folder / f"{word}.yaml" for word in words))

    def start(self, release):
        self.stop()
        self.operator = OperatorProcess(
            self.sandbox,
            program=[PROGRAM],
            env=self.environment(release),
            user={"token": self.sandbox.service_account_token("default", "all-in-one")},
        )
        self.operator.start()
        self.operator.wait_until_ready()

    def stop(self):
        if operator := self.operator:
            self.operator = None
            operator.stop()
            print(operator.log())

    def create(self, kind, name, spec=None):
        kind = self.kind(kind)
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
        self.api.create(kind.path("default"), body | ({"spec": spec} if spec else {}))

    def edit(self, kind, name, **patch):
        self.api.merge(self.kind(kind).path("default", name), patch)

    def parent_kinds(self):
        return [self.kind(name) for name in (*NAMESPACED, *CLUSTER_SCOPED)]

    def parents(self):
        found = backup_tool.objects(self.api, self.parent_kinds())
        return {(kind.name, name): body for (kind, _, name), body in found.items()}

    def children(self):
        return backup_tool.objects(self.api, CHILD_KINDS)

    def statuses(self):
        """What each parent says about its present spec, without the times and generations."""
        said = {}
        for key, body in self.parents().items():
            ready = conditions(body).get("Ready", {})
            if ready.get("observedGeneration") == body["metadata"]["generation"]:
                said[key] = body["status"] | {
                    "observedGeneration": body["status"]["observedGeneration"]
                    - body["metadata"]["generation"],
                    "conditions": {c["type"]: c["status"] for c in body["status"]["conditions"]},
                    "reason": ready["reason"],
                }
        return said

    def reasons(self):
        return {key: status["reason"] for key, status in self.statuses().items()}

    def is_idle(self):
        ages = (s.value for s in self.operator.samples() if s.name.endswith("work_age_seconds"))
        return not any(ages)

    def wait_until(self, observe, expected):
        """An old status may look right before the first pass, so the operator must be idle too."""
        try:
            wait_for(lambda: self.is_idle() and observe() == expected, "the operator", 90)
        except TimeoutError:
            assert observe() == expected
            raise

    def data(self):
        """All that must be neither lost nor made twice. A uid shows a child that was replaced."""
        children = {
            key: (body["metadata"]["uid"], body.get("data"))
            for key, body in self.children().items()
            if key[0] != Job.KIND
        }
        outside = {
            "roles": self.postgres.run("SELECT oid, rolname FROM pg_roles ORDER BY oid"),
            "buckets": {file.parent.name: file.read_text() for file in self.folder.glob("*/file")},
            "buckets made": (self.folder / "calls").read_text().count("create"),
        }
        return children | outside

    def wrongly_owned(self):
        """The children that the garbage collector would not delete with their parent."""
        parents, wrong = self.parents(), []
        for body in (*self.children().values(), *parents.values()):
            metadata = body["metadata"]
            expected = [
                (parent["apiVersion"], parent["metadata"]["uid"])
                for (kind, name), parent in parents.items()
                if metadata.get("labels", {}).get(f"example.com/{kind.lower()}") == name
                if not is_kept(body)
            ]
            found = [(o["apiVersion"], o["uid"]) for o in metadata.get("ownerReferences", ())]
            if found != expected:
                wrong.append((metadata["name"], found))
        return wrong

    def jobs_run(self):
        requests = self.sandbox.audit.requests()
        pods = {request.name for request in requests if request.resource == "pods/status"}
        return sorted(pod for pod in pods if pod.startswith(JOB_PREFIXES))


def is_kept(child):
    name = child["metadata"]["name"]
    return name in ("login", "store") or (name.startswith("more-") and "data" in child)


@pytest.fixture
def installation(postgres, tmp_path):
    with Sandbox() as sandbox:
        installation = Installation(sandbox, postgres, tmp_path)
        yield installation
        installation.stop()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_nothing_is_lost_or_repeated_and_every_status_stays_true(installation):
    install_the_first_release(installation)
    statuses, jobs_run = installation.statuses(), installation.jobs_run()
    assert len(jobs_run) == 4

    for step in (upgrade, roll_back_and_forward, move_to_a_second_version, restore_in_each_way):
        print(f"--- {step.__name__}")
        step(installation, statuses)
        assert installation.jobs_run() == jobs_run
    delete_and_make_again(installation)


def install_the_first_release(it):
    it.install(1, "crd", "rbac")
    it.sandbox.node.complete(GOOD)
    it.sandbox.node.abort(BAD)
    wants_a_copy = {"example.com/needs-api-token": "true"}
    it.api.create("/api/v1/namespaces", {"metadata": {"name": "team", "labels": wants_a_copy}})
    it.api.create("/api/v1/namespaces", {"metadata": {"name": "storage-system"}})
    token = {"metadata": {"name": "storage"}, "stringData": {"token": "let-me-in"}}
    it.api.create(Secret.KIND.path("storage-system"), token)
    it.sandbox.install(*SAMPLES)
    backup = {"image": GOOD, "command": ["true"]}
    it.create("Schedule", "nightly", {"intervalSeconds": next(intervals), "template": backup})
    it.create("Backup", "by-hand", backup)
    it.create("Login", "login")
    it.create("Store", "store")
    it.create("Bucket", "files", {"region": "north"})
    it.create("Note", "note", {"text": "From the first release."})

    it.start(1)
    for image, result in ((BAD, "BackedUp"), (GOOD, "BackupFailed")):
        it.wait_until(lambda: it.reasons().get(("Schedule", "nightly")), result)
        next_backup = {"intervalSeconds": next(intervals), "template": {"image": image}}
        it.edit("Schedule", "nightly", spec=next_backup)
    it.wait_until(lambda: not_ready(it), ["JobFailed"])
    (it.bucket / "file").write_text("A customer's data.")


def not_ready(it):
    statuses = it.statuses()
    found = (statuses.get(key, {"reason": "no status yet"}) for key in it.parents())
    return [s["reason"] for s in found if s.get("conditions", {}).get("Ready") != "True"]


def upgrade(it, statuses):
    before = it.data()
    it.install(2, "crd", "rbac")
    it.start(2)
    it.wait_until(lambda: len(it.data()), len(before) + 2 * len(statuses))
    it.wait_until(it.statuses, statuses)
    assert {key: value for key, value in it.data().items() if key in before} == before


def roll_back_and_forward(it, statuses):
    before = it.data()
    for release in (1, 2):
        it.start(release)
        it.wait_until(it.statuses, statuses)
        assert it.data() == before


def move_to_a_second_version(it, statuses):
    before = it.data()
    it.install(3, "both-versions")
    it.version = "v2"
    it.start(3)
    it.wait_until(it.wrongly_owned, [])

    page = blocks_in((ROOT / "docs/upgrades.md").read_text())
    [commands] = (text for _, text in page if "storedVersions" in text)
    env = {
        "PATH": os.pathsep.join([str(it.sandbox.programs), os.environ["PATH"]]),
        "KUBECONFIG": str(it.sandbox.kubeconfig),
        "KUBECACHEDIR": str(it.folder / "kubectl-cache"),
        "KUBERC": "off",
    }
    note = it.parents()["Note", "note"]["metadata"]
    for kind in it.parent_kinds():
        subprocess.run(["bash", "-c", commands.replace("notes", kind.plural)], env=env, check=True)
    assert it.parents()["Note", "note"]["metadata"]["resourceVersion"] != note["resourceVersion"]
    it.install(3, "crd")
    assert it.api.find(replace(it.kind("Note"), api_version="example.com/v1").path()) is None
    it.wait_until(it.statuses, statuses)
    assert it.data() == before


def restore_in_each_way(it, statuses):
    kinds = [*it.parent_kinds(), *CHILD_KINDS]
    saved = backup_tool.objects(it.api, kinds)
    for owners, status in ((True, True), (True, False), (False, True), (False, False)):
        print(f"--- with owners: {owners}, with status: {status}")
        it.stop()
        backup_tool.lose(it.api, kinds)
        backup_tool.restore(it.api, saved, owners=owners, status=status, managed_fields=not owners)
        restored = it.data()
        it.start(3)
        hand_over_the_outside_resources(it)
        it.wait_until(it.statuses, statuses)
        it.wait_until(it.wrongly_owned, [])
        assert it.data() == restored
        assert it.postgres.accepts("shop", "only-an-example")


def hand_over_the_outside_resources(it):
    """Neither operator can know that they are its own, so each says what a person should do."""
    role, bucket = ("PostgresRole", "shop"), ("Bucket", "files")
    it.wait_until(lambda: [it.reasons().get(key) for key in (role, bucket)], ["NameTaken"] * 2)
    advice = {key: conditions(it.parents()[key])["Stalled"]["message"] for key in (role, bucket)}
    it.postgres.run(advice[role].partition("run: ")[2])
    (it.bucket / "owner").write_text(advice[bucket].partition("set its owner to ")[2])
    for key in (role, bucket):  # So that the test need not wait for their next look.
        it.edit(*key, metadata={"annotations": {"example.com/handed-over": "true"}})


def delete_and_make_again(it):
    def kept():
        found = it.children().items()
        return {key: (c["metadata"]["uid"], c.get("data")) for key, c in found if is_kept(c)}

    def others():
        labelled = (c for c in it.children().values() if "labels" in c["metadata"])
        return [child["metadata"]["name"] for child in labelled if not is_kept(child)]

    before = kept()
    specs = {key: body.get("spec") for key, body in it.parents().items() if key[0] != "Backup"}
    assert len(before) == len(it.parents()) + 2
    for kind in it.parent_kinds():
        if kind.name != "Backup":
            it.api.delete(kind.path("default"), propagationPolicy="Foreground")
    it.api.delete(it.kind("Backup").path("default", "by-hand"))
    it.wait_until(lambda: (it.parents(), others()), ({}, []))
    assert kept() == before
    assert not it.bucket.exists()
    assert not it.postgres.accepts("shop", "only-an-example")

    for (kind, name), spec in specs.items():
        it.create(kind, name, spec)
    it.wait_until(lambda: not_ready(it), [])
    assert {key: value for key, value in kept().items() if key in before} == before
    assert it.wrongly_owned() == []
