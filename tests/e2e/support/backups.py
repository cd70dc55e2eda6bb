"""The backup example under test, and the rules on all that happens to its Backups."""

import itertools
import subprocess
import sys
import time
from collections import defaultdict

from specstatus import Kind
from specstatus.kinds import ConfigMap, Job
from tests.e2e.support.judge import is_ready, version
from tests.e2e.support.recorder import Recorder
from tests.e2e.support.space import EXAMPLES, Space

PROGRAM = EXAMPLES / "backup/backup_operator.py"
SCHEDULE = Kind("example.com/v1", "Schedule", "schedules")
BACKUP = Kind("example.com/v1", "Backup", "backups")
WITH_TEST_TIMING = (
    "import dataclasses, runpy; from tests.e2e.support.timing import timing;"
    f"manager = runpy.run_path({str(PROGRAM)!r})['MANAGER'];"
    "dataclasses.replace(manager, _timing=timing()).main()"
)
GOOD, BAD = "backup:good", "backup:bad"

# Each of these has just begun and lasts for decades. So the next one makes one more Backup due.
intervals = itertools.count(int(time.time()) - 100_000)


def install_backups(sandbox):
    for word in ("crd", "rbac"):
        printed = subprocess.check_output([sys.executable, PROGRAM, word])
        (sandbox.folder / f"backup-{word}.yaml").write_bytes(printed)
    sandbox.install(*sandbox.folder.glob("backup-*.yaml"))
    sandbox.node.complete(GOOD)
    sandbox.node.abort(BAD)
    return {
        "program": ["-c", WITH_TEST_TIMING],
        "user": {"token": sandbox.service_account_token("default", "backup-operator")},
        "serves": ("backup-operator", "backups"),
    }


def uid(body):
    return body["metadata"]["uid"]


def owner(body):
    return body["metadata"]["ownerReferences"][0]["uid"]


def due_backup(schedule):
    """The name of the Backup for its present interval, which is one from `intervals`."""
    began = time.strftime("%Y%m%d-%H%M%S", time.gmtime(schedule["spec"]["intervalSeconds"]))
    return f"{schedule['metadata']['name']}-{began}-{uid(schedule)[:5]}"


class ScheduleSpace(Space):
    kind, agent = SCHEDULE, "backup-operator"

    def create(self, name, **spec):
        header = {"apiVersion": SCHEDULE.api_version, "kind": SCHEDULE.name}
        template = {"image": GOOD, "command": ["true"]}
        spec = {"intervalSeconds": next(intervals), "template": template} | spec
        body = header | {"metadata": {"name": name}, "spec": spec}
        return self.api.create(SCHEDULE.path(self.name), body)

    def backups(self, name):
        return self.list(BACKUP, labelSelector=f"example.com/schedule={name}")

    def write_backup_status(self, name, **status):
        path = f"{BACKUP.path(self.name, name)}/status"
        self.api.merge(path, {"status": status or None}, fieldManager="meddler")


class BackupRules:
    kind, operator, child_kinds = BACKUP, "backup-operator", (Job.KIND, ConfigMap.KIND)
    condition_types = ()

    def fields(self, backup):
        return ()

    def truth(self, backup, children):
        jobs = (child for child in children if child["kind"] == "Job")
        if is_ready(backup) and not any(job["status"].get("succeeded") for job in jobs):
            yield "Ready, but no Job of it had succeeded"


class BackupRecorder(Recorder):
    """Besides judging each status, it knows every Backup and Job that there has been."""

    def __init__(self, space):
        self.space = space
        super().__init__(space.api, BackupRules())

    def backups(self):
        """The last version of each, also of those that are gone. Call `check` first."""
        last = (history.moments[-1].body for history in list(self.histories.values()))
        return [body for body in last if body["metadata"]["namespace"] == self.space.name]

    def runs(self, backup):
        """How many of its Jobs were ever allowed to start a pod."""
        return len({uid(job) for job in self._of(backup, "Job") if not job["spec"]["suspend"]})

    def has_succeeded(self, backup):
        """None if it has no recorded result."""
        reasons = {record["data"].get("reason") for record in self._of(backup, "ConfigMap")}
        reasons.discard(None)
        assert len(reasons) <= 1, f"The result of {backup['metadata']['name']} changed: {reasons}"
        return "JobComplete" in reasons if reasons else None

    def check_promises(self, keep_of, is_deleted_by_hand=lambda backup: False):
        """No backup has run twice, and none too many was deleted. Returns the two counts."""
        present = {uid(backup) for backup in self.space.list(BACKUP)}
        self.check()
        by_schedule = defaultdict(list)
        for backup in sorted(self.backups(), key=version):
            by_schedule[owner(backup)].append(backup)
        runs = deletions = 0
        for backup in itertools.chain(*by_schedule.values()):
            name, siblings = backup["metadata"]["name"], by_schedule[owner(backup)]
            assert self.runs(backup) <= 1, f"{name} ran twice"
            runs += self.runs(backup)
            if uid(backup) in present or is_deleted_by_hand(backup):
                continue
            deletions += 1
            namesakes = [other for other in siblings if other["metadata"]["name"] == name]
            assert namesakes[-1] is backup, f"{name} was deleted, and then made again"
            result = self.has_succeeded(backup)
            assert result is not None, f"{name} was deleted before it had ended"
            newer = [other for other in siblings if other["metadata"]["name"] > name]
            like_it = [other for other in newer if self.has_succeeded(other) == result]
            assert len(like_it) >= keep_of(backup), f"{name} was one of those to keep"
        return runs, deletions

    def _of(self, backup, kind):
        children = self.children[self.space.name, backup["metadata"]["name"]]
        return [c for c in list(children) if c["kind"] == kind and owner(c) == uid(backup)]
