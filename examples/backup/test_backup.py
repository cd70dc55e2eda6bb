"""Run with pytest in this folder. The `sandbox` fixture is a real API server."""

import itertools
import subprocess
import sys
import time
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for

HERE = Path(__file__).parent
OPERATOR = [sys.executable, HERE / "backup_operator.py"]
SPECSTATUS = Path(sys.executable).with_name("specstatus")
SCHEDULES = "/apis/example.com/v1/namespaces/default/schedules"
BACKUPS = "/apis/example.com/v1/namespaces/default/backups"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
RECORDS = "/api/v1/namespaces/default/configmaps"
GOOD, BAD = "busybox:1.37", "broken:1"
pytest_plugins = ["specstatus.sandbox.fixtures"]

# An interval of nearly all the time since 1970 has just begun, and lasts for decades. So a test
# makes one more Backup due by taking the next of these, and never waits for the clock.
intervals = itertools.count(int(time.time()) - 10_000)


@pytest.fixture(scope="module")
def manifests(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifests")
    for word in ("crd", "rbac"):
        (folder / f"{word}.yaml").write_bytes(subprocess.check_output([*OPERATOR, word]))
    sandbox.install(folder)
    sandbox.node.complete(GOOD)
    sandbox.node.abort(BAD)
    return folder


@pytest.fixture(scope="module", autouse=True)
def operator(sandbox, manifests):
    """Runs it with the permissions that it prints, and no others."""
    kubeconfig = sandbox.kubeconfig_for("default", "backup-operator")
    process = sandbox.spawn("backup", OPERATOR, {"KUBECONFIG": str(kubeconfig)})
    yield
    process.terminate()
    print(sandbox.output("backup"))


def reason(body):
    """Of the condition Ready, once it is about the present spec."""
    for condition in body["status"].get("conditions", []):
        is_current = condition["observedGeneration"] == body["metadata"]["generation"]
        if condition["type"] == "Ready" and is_current:
            return condition["reason"]
    return None


class Schedule:
    def __init__(self, sandbox, name, image=GOOD, **spec):
        self.api, self.name, self.path = sandbox.api, name, f"{SCHEDULES}/{name}"
        template = {"image": image, "command": ["true"]}
        spec = {"intervalSeconds": next(intervals), "template": template} | spec
        header = {"apiVersion": "example.com/v1", "kind": "Schedule", "metadata": {"name": name}}
        self.api.create(SCHEDULES, header | {"spec": spec})

    def edit(self, **spec):
        self.api.merge(self.path, {"spec": spec})

    def backups(self):
        found = self.api.get(BACKUPS, labelSelector=f"example.com/schedule={self.name}")
        return {backup["metadata"]["name"]: backup for backup in found["items"]}

    def wait_for_reason(self, expected):
        wait_for(lambda: reason(self.api.get(self.path)) == expected, expected)

    def wait_for_backups(self, *names):
        wait_for(lambda: list(self.backups()) == list(names), f"the Backups {names}")

    def run_next(self, image=GOOD):
        """The name of the new Backup, once it has ended."""
        before = self.backups().keys()
        self.edit(intervalSeconds=next(intervals), template={"image": image})
        [name] = wait_for(lambda: self.backups().keys() - before, "a new Backup")
        wait_for(lambda: reason(self.backups()[name]) in ("JobComplete", "JobFailed"), "its end")
        return name

    def first(self):
        self.wait_for_reason("BackedUp")
        [name] = self.backups()
        return name


def test_backups_come_with_the_clock_and_the_old_ones_go(sandbox):
    schedule = Schedule(sandbox, "often", intervalSeconds=1, keep=1)
    first = min(wait_for(schedule.backups, "a Backup"))
    wait_for(lambda: first not in schedule.backups(), "the first Backup to go")
    assert min(schedule.backups()) > first
    sandbox.api.delete(schedule.path)


def test_failures_never_push_out_a_good_backup(sandbox):
    schedule = Schedule(sandbox, "mixed", keep=2)
    good = [schedule.first(), schedule.run_next()]
    bad = [schedule.run_next(BAD) for _ in range(3)]
    schedule.wait_for_backups(*good, *bad[1:])
    schedule.wait_for_reason("BackupFailed")

    schedule.edit(keep=1)
    schedule.wait_for_backups(good[1], bad[2])
    newest = schedule.run_next()
    schedule.wait_for_backups(bad[2], newest)
    schedule.wait_for_reason("BackedUp")


def test_a_wiped_status_and_a_deleted_job_repeat_nothing(sandbox):
    schedule = Schedule(sandbox, "wiped", keep=2)
    names = [schedule.first(), schedule.run_next()]
    mark = sandbox.audit.mark()
    for name in names:
        sandbox.api.delete(f"{JOBS}/{name}", propagationPolicy="Background")
        sandbox.api.merge(f"{BACKUPS}/{name}/status", {"status": None})
    sandbox.api.merge(f"{schedule.path}/status", {"status": None})

    schedule.wait_for_reason("BackedUp")
    wait_for(lambda: [*map(reason, schedule.backups().values())] == ["JobComplete"] * 2, "results")
    written = {
        request.resource
        for request in sandbox.audit.requests(mark)
        if request.is_write and request.agent == "backup-operator" and "wiped" in request.name
    }
    assert written <= {"schedules/status", "backups/status", "events"}


def test_a_running_backup_holds_up_the_next_and_fails_if_its_job_is_deleted(sandbox):
    schedule = Schedule(sandbox, "slow", image="slow:1")
    [name] = wait_for(schedule.backups, "a Backup")
    wait_for(lambda: reason(schedule.backups()[name]) == "JobRunning", "its Job to run")
    schedule.edit(intervalSeconds=next(intervals), template={"image": GOOD})
    schedule.wait_for_reason("FirstBackup")
    assert list(schedule.backups()) == [name]

    sandbox.api.delete(f"{JOBS}/{name}", propagationPolicy="Background")
    schedule.wait_for_reason("BackedUp")
    assert reason(schedule.backups()[name]) == "JobDeleted"
    wait_for(lambda: sandbox.api.find(f"{JOBS}/{name}") is None, "no second Job to be left")


def test_an_interval_that_began_before_the_newest_backup_gets_none(sandbox):
    schedule = Schedule(sandbox, "edited")
    name = schedule.first()
    schedule.edit(intervalSeconds=next(intervals) - 1000)
    schedule.wait_for_reason("BackedUp")
    assert list(schedule.backups()) == [name]


def test_only_the_backup_of_the_present_interval_is_replaced(sandbox):
    schedule = Schedule(sandbox, "emptied")
    old, present = schedule.first(), schedule.run_next()
    uid = schedule.backups()[present]["metadata"]["uid"]
    for name in (old, present):
        sandbox.api.delete(f"{BACKUPS}/{name}")
    schedule.wait_for_backups(present)
    assert schedule.backups()[present]["metadata"]["uid"] != uid
    wait_for(lambda: reason(schedule.backups()[present]) == "JobComplete", "the new Backup")


def test_long_names_that_differ_only_at_the_end(sandbox):
    interval = next(intervals)
    names = [f"{'a' * 37}.{'b' * 24}{end}" for end in "12"]
    one, two = [Schedule(sandbox, name, intervalSeconds=interval) for name in names]
    assert one.first() != two.first()


def test_a_backup_that_cannot_start_stalls_its_schedule(sandbox):
    schedule = Schedule(sandbox, "blocked")
    interval, uid_part = next(intervals), schedule.first()[-5:]
    name = time.strftime(f"blocked-%Y%m%d-%H%M%S-{uid_part}", time.gmtime(interval))
    forged = ["--from-literal=reason=JobComplete", "--from-literal=message=Not ours."]
    sandbox.kubectl("create", "configmap", name, *forged)
    schedule.edit(intervalSeconds=interval)
    schedule.wait_for_reason("BackupStalled")
    sandbox.kubectl("delete", "configmap", name)
    wait_for(lambda: reason(schedule.backups()[name]) == "JobComplete", "its Job")

    edit = ["patch", "backup", name, "--type=merge", "-p", '{"spec": {"image": "other"}}']
    assert "runs only once" in sandbox.kubectl(*edit, check=False).stderr


def save(sandbox, path):
    """As a backup tool keeps an object: with no uid, no owner and no status."""
    body = sandbox.api.get(path)
    metadata = {key: body["metadata"].get(key) for key in ("name", "labels", "annotations")}
    if body["kind"] == "Job":  # The server makes these from the uid.
        del body["spec"]["selector"], body["spec"]["template"]["metadata"]
    return body | {"metadata": metadata, "status": None}


@pytest.mark.parametrize("first", ["parents", "children"])
def test_a_restore_beside_the_running_operator_repeats_nothing(sandbox, first):
    schedule = Schedule(sandbox, f"{first}-first", keep=3)
    good = [schedule.first(), schedule.run_next(), schedule.run_next()]
    old = [*good, schedule.run_next(BAD)]
    jobs = [f"{JOBS}/{name}" for name in old]
    wait_for(lambda: all(sandbox.api.get(job)["spec"]["suspend"] for job in jobs), "suspension")
    schedule.edit(template={"image": GOOD})
    lists = {SCHEDULES: [schedule.name], BACKUPS: old, JOBS: old, RECORDS: old}
    paths = [f"{path}/{name}" for path, names in lists.items() for name in names]
    saved = {path: save(sandbox, path) for path in paths}
    sandbox.api.delete(schedule.path)
    wait_for(lambda: not any(map(sandbox.api.find, paths)), "all to be gone")

    mark = sandbox.audit.mark()
    for path in paths if first == "parents" else reversed(paths):
        sandbox.api.create(path.rpartition("/")[0], saved[path])
        if path.startswith((SCHEDULES, BACKUPS)):  # Give the operator every chance to act early.
            wait_for(lambda path=path: reason(sandbox.api.get(path)), "a status")
    if first == "parents":  # The Schedule looked new, and made a Backup under a name of its own.
        good += wait_for(lambda: schedule.backups().keys() - old, "a new Backup")
    good.append(schedule.run_next())

    wait_for(lambda: schedule.backups().keys() == {*good[-3:], old[-1]}, "three good ones to stay")
    assert reason(schedule.backups()[old[-1]]) == "JobFailed"
    started = [
        request.name
        for request in sandbox.audit.requests(mark)
        if request.resource == "pods/status" and request.name.startswith(schedule.name)
    ]
    assert {pod.rpartition("-")[0] for pod in started} == set(good[3:])


def test_a_persons_copy_of_a_backup_waits_to_be_started_and_is_never_deleted(sandbox):
    schedule = Schedule(sandbox, "copied", keep=1)
    copy = save(sandbox, f"{BACKUPS}/{schedule.first()}")
    copy["metadata"]["name"] = "copied-by-hand"
    sandbox.api.create(BACKUPS, copy)
    path = f"{BACKUPS}/copied-by-hand"
    wait_for(lambda: reason(sandbox.api.get(path)) == "RecordMissing", "it to wait")
    schedule.wait_for_backups(schedule.run_next(), "copied-by-hand")

    sandbox.kubectl("label", "backup/copied-by-hand", "example.com/schedule-")
    wait_for(lambda: reason(sandbox.api.get(path)) == "JobComplete", "it to run")


def test_it_keeps_the_conventions(sandbox, manifests, tmp_path):
    subprocess.run([SPECSTATUS, "lint", "--strict", manifests], check=True)
    sample = tmp_path / "sample.yaml"  # With an interval that cannot end during the probe.
    sample.write_text((HERE / "sample.yaml").read_text().replace("86400", str(next(intervals))))
    probe = [SPECSTATUS, "probe", sample, '--change={"spec": {"keep": 5}}', "--rest=2", "--strict"]
    subprocess.run(probe, env={"KUBECONFIG": str(sandbox.kubeconfig)}, check=True)
