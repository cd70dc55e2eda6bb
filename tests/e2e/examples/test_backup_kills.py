"""The backup example, killed after each of the writes of one interval."""

import pytest

from specstatus.kinds import ConfigMap, Job
from specstatus.sandbox import wait_for
from tests.e2e.support.backups import (
    BackupRecorder,
    ScheduleSpace,
    due_backup,
    install_backups,
    intervals,
)
from tests.e2e.support.cutting import Budgets
from tests.e2e.support.space import conditions, is_in

pytestmark = [pytest.mark.slow, pytest.mark.sandbox_only("it kills the operator")]

# How many statuses are written depends on timing. The test checks that this is enough.
MOST_WRITES = 17


def test_a_kill_after_any_write_ends_like_an_uncut_run(request, cluster, start_operator, proxy):
    options, space = install_backups(cluster), ScheduleSpace(cluster, {})
    request.addfinalizer(space.close)
    recorder = BackupRecorder(space)
    request.addfinalizer(recorder.stop)
    operator = start_operator(via=proxy, **options)
    first, second = next(intervals), next(intervals)
    allowed = {f"cut-{writes:02}": writes for writes in range(MOST_WRITES + 1)}
    names = ["whole", *allowed]

    def has_ended(name):
        schedule, backups = space.get(name), space.backups(name)
        return (
            [backup["metadata"]["name"] for backup in backups] == [due_backup(schedule)]
            and is_in(backups[0], "Ready")
            and due_backup(schedule) in conditions(schedule).get("Ready", {}).get("message", "")
        )

    def end_of(name):
        schedule = space.get(name)
        backup = due_backup(schedule)
        job = space.api.get(Job.KIND.path(space.name, backup))
        record = space.api.get(ConfigMap.KIND.path(space.name, backup))["data"]
        return {
            "runs": [recorder.runs(b) for b in recorder.backups() if name in b["metadata"]["name"]],
            "job": (job["status"]["succeeded"], job["metadata"]["uid"] == record["job"]),
            "reasons": (record["reason"], conditions(schedule)["Ready"]["reason"]),
        }

    for name in names:
        space.create(name, intervalSeconds=first, keep=1)
    for name in names:
        space.ready(name)
    operator.wait_until_idle()

    # In the second interval a Backup is made, its Job runs, and the first Backup is deleted.
    budgets = Budgets(proxy)
    given = {name: budgets.give(name, writes) for name, writes in allowed.items()}
    for name in names:
        space.edit(name, intervalSeconds=second)
    for name in names:
        wait_for(lambda n=name: (n in given and given[n].is_cut) or has_ended(n), f"{name} to stop")
    assert any(map(has_ended, allowed)), "No budget was enough for every write."
    assert sum(budget.is_cut for budget in given.values()) >= 8

    operator.kill()
    proxy.heal()
    for name in allowed:
        space.write_status(name)
        for backup in space.backups(name):
            space.write_backup_status(backup["metadata"]["name"])
    operator.start()
    for name in names:
        wait_for(lambda name=name: has_ended(name), f"{name} to end")

    assert recorder.check_promises(lambda _: 1) == (2 * len(names), len(names))
    uncut = end_of("whole")
    assert uncut == {"runs": [1, 1], "job": (1, True), "reasons": ("JobComplete", "BackedUp")}
    assert {name: end_of(name) for name in allowed} == dict.fromkeys(allowed, uncut)
