"""The storm for the backup example: two kinds in one process, and work that must not repeat."""

from datetime import UTC, datetime

from specstatus.kinds import Job
from tests.e2e.support.backups import BACKUP, BAD, GOOD, SCHEDULE, due_backup, intervals, owner, uid
from tests.e2e.support.judge import version
from tests.e2e.support.space import condition, conditions, is_in
from tests.e2e.support.storm import NAMES, Storm

SLOW = "backup:slow"
ENDS = ("JobComplete", "JobFailed", "JobDeleted")


def keep(schedule_name):
    """It is fixed for each name, so that a deletion can be judged without knowing its time."""
    return 1 + int(schedule_name[-1]) % 2


def schedule_name(backup):
    return backup["metadata"]["labels"]["example.com/schedule"]


def start_of_interval(backup):
    _, day, time, _ = backup["metadata"]["name"].rsplit("-", 3)
    began = datetime.strptime(day + time, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    return f"{began:%Y-%m-%dT%H:%M:%SZ}"


class BackupStorm(Storm):
    def __init__(self, seed, space, start_operator, proxy, recorder):
        self.recorder = recorder
        self.deleted_backups = set()
        self.deleted_schedules = {}  # By uid, the last resourceVersion before the deletion.
        space.cluster.node.hold(SLOW)
        super().__init__(seed, space, start_operator, proxy)
        for name in NAMES:  # Or the moves of a short storm would find no Job and no Backup.
            space.ready(name)

    def moves(self):
        return {
            self.next_interval: 30, self.edit: 6, self.create: 4, self.delete: 1,
            self.re_create: 2, self.delete_child: 4, self.delete_job: 10, self.finish_slow_jobs: 2,
            self.forge: 5, self.forge_backup: 12, self.disturb: 3, self.delay_watch: 2,
            self.heal: 14, self.restart_operator: 1.5, self.kill_server: 0.15,
        }  # fmt: skip

    def create(self, name):
        self.space.create(name, keep=keep(name))

    def next_interval(self, name):
        self.space.edit(name, intervalSeconds=next(intervals))

    def edit(self, name):
        changes = [
            *({"template": {"image": image}} for image in (GOOD, BAD, SLOW)),
            {"intervalSeconds": next(intervals) - 50_000},  # It began before the newest Backup.
        ]
        self.space.edit(name, **self.random.choice(changes))

    def delete(self, name):
        cascade = self.random.choice(["Background", "Foreground"])
        schedule = self.space.get(name)
        listed = self.space.api.get(BACKUP.path(self.space.name))
        self.deleted_backups |= {uid(b) for b in listed["items"] if owner(b) == uid(schedule)}
        self.deleted_schedules.setdefault(uid(schedule), version(listed))
        self.space.delete(name, cascade)

    def re_create(self, name):
        self.delete(name)
        self.create(name)

    def delete_child(self, name):
        cascade = self.random.choice(["Background", "Foreground"])
        for backup in self._one_backup(name):
            self.deleted_backups.add(uid(backup))
            path = BACKUP.path(self.space.name, backup["metadata"]["name"])
            self.space.api.delete(path, propagationPolicy=cascade)

    def delete_job(self, name):
        for backup in self._one_backup(name):
            path = Job.KIND.path(self.space.name, backup["metadata"]["name"])
            self.space.api.delete(path, propagationPolicy="Background")

    def finish_slow_jobs(self, _):
        self.space.cluster.node.complete(SLOW)
        self.space.cluster.node.hold(SLOW)

    def forge(self, name):
        forgeries = [{}, {"lastSuccess": "2099-01-01T00:00:00Z"}, {"observedGeneration": 999}]
        self.space.write_status(name, **self.random.choice(forgeries))

    def forge_backup(self, name):
        success = condition("Ready", reason="JobComplete", observedGeneration=1)
        failure = condition("Stalled", reason="JobFailed", observedGeneration=1)
        forgery = self.random.choice([{}, {"conditions": [success]}, {"conditions": [failure]}])
        for backup in self._one_backup(name):
            self.space.write_backup_status(backup["metadata"]["name"], **forgery)

    def delay_watch(self, _):
        plural = self.random.choice(["schedules", "backups", "jobs", "configmaps"])
        self.proxy.stall_watches(plural)
        return f"fault: late {plural}"

    def _one_backup(self, name):
        """Or none. It draws one number either way, so that the seed still fixes the moves."""
        share, backups = self.random.random(), self.space.backups(name)
        return backups[int(share * len(backups)) :][:1]

    def pass_over(self):
        self.space.cluster.node.complete(SLOW)
        for schedule in self.space.list(SCHEDULE):
            if "deletionTimestamp" not in schedule["metadata"]:
                self.next_interval(schedule["metadata"]["name"])
        super().pass_over()

    def is_right(self, schedule, _):
        name = schedule["metadata"]["name"]
        backups = self.space.backups(name)
        reasons = [conditions(backup).get("Ready", {}).get("reason") for backup in backups]
        good = [backup for backup in backups if is_in(backup, "Ready", "JobComplete")]
        last_success = start_of_interval(good[-1]) if good else None
        return (
            "deletionTimestamp" not in schedule["metadata"]
            and backups and backups[-1]["metadata"]["name"] == due_backup(schedule)
            and all(owner(backup) == uid(schedule) for backup in backups)
            and all(reason in ENDS for reason in reasons)
            and max(len(good), len(backups) - len(good)) <= keep(name)
            and schedule["status"].get("lastSuccess") == last_success
            and is_in(schedule, "Ready" if reasons[-1] == "JobComplete" else "Stalled")
        )  # fmt: skip

    def check_promises(self):
        def is_deleted_by_hand(backup):
            since = self.deleted_schedules.get(owner(backup), float("inf"))
            return uid(backup) in self.deleted_backups or version(backup) > since

        return self.recorder.check_promises(lambda b: keep(schedule_name(b)), is_deleted_by_hand)

    def _count(self):
        return len(self.space.api.get(BACKUP.path())["items"])
