"""Scheduled backups: a Schedule makes Backups, and each Backup runs one Job, once.

A status can be wiped or forged, and the process can be killed after any write. So no decision here
rests on a status or on memory. The name of a Backup says which interval it is for, and a ConfigMap
beside it records its Job and its result.

To delete a Backup removes its Job and its record, but not the data that the Job has stored. If a
person deletes both the Job and the record of a Backup that stays, nothing shows that it has run, so
it runs again.

A restore gives every object a new uid, and usually no owner. So each pass finds its children by
their labels or names, and names them in `create`, which adopts them. A Backup that a person made
looks new until its record is back, so stop the operator during a restore.
"""

import hashlib
import re
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from specstatus import (
    Json,
    Kind,
    Model,
    Object,
    Resource,
    State,
    Status,
    job_state,
    ready,
    reconciling,
    stalled,
)
from specstatus.controller import Controller, Manager, Writer
from specstatus.kinds import ConfigMap, Job

SCHEDULE_LABEL = "example.com/schedule"  # The controller puts it on each child of a Schedule.
TIME_IN_NAME = re.compile(r"-(\d{8}-\d{6})(-[0-9a-f]{5})?$")
IMMUTABLE = {
    "x-kubernetes-validations": [
        {"rule": "self == oldSelf", "message": "A Backup runs only once. Create another one."}
    ]
}


class BackupSpec(Model, frozen=True):
    """What to run. The container finds the Backup's name in $BACKUP_NAME."""

    image: Annotated[str, Meta(min_length=1, description="The container's image.")]
    command: Annotated[tuple[str, ...], Meta(min_length=1, description="It makes the backup.")]
    timeout_seconds: Annotated[int, Meta(ge=1, description="A longer backup fails.")] = 3600


class Backup(Resource, frozen=True, kw_only=True):
    """Runs one Job, once."""

    KIND = Kind("example.com/v1", "Backup", "backups")

    spec: Annotated[BackupSpec, Meta(extra_json_schema=IMMUTABLE)]


class ScheduleSpec(Model, frozen=True):
    """What to run, and how often."""

    template: BackupSpec
    interval_seconds: Annotated[
        int, Meta(ge=1, description="Intervals count from 1970, so 86400 starts at midnight UTC.")
    ]
    keep: Annotated[
        int, Meta(ge=1, description="How many successful Backups stay. As many failed ones stay.")
    ] = 3


class ScheduleStatus(Status, frozen=True):
    """What the operator saw."""

    last_success: (
        Annotated[datetime, Meta(tz=True, description="When the last good interval began.")] | None
    ) = None


class Schedule(Resource, frozen=True, kw_only=True):
    """Makes a Backup in each interval, and keeps the last few."""

    KIND = Kind("example.com/v1", "Schedule", "schedules")

    spec: ScheduleSpec
    status: ScheduleStatus = ScheduleStatus()


async def reconcile_schedule(schedule: Schedule, writer: Writer) -> None:
    spec = schedule.spec
    backups = await find_backups(schedule, writer)
    results = []
    for backup in backups:
        result = await read_result(backup, writer)
        # A restored Backup is adopted only when its record is back. With an owner it would start.
        if result or is_owned_by(backup, schedule):
            await create_backup(backup.metadata.name, backup.spec, writer)
            results.append((backup, result))
    unfinished = [backup for backup, result in results if result is None]
    succeeded = [backup for backup, result in results if result and result.type == "Ready"]
    failed = [backup for backup, result in results if result and result.type == "Stalled"]

    # Only the present interval counts, so a long downtime is followed by one Backup. If a person
    # deletes the Backup of the present interval, a new one is made.
    start = int(time.time()) // spec.interval_seconds * spec.interval_seconds
    if not unfinished and all(interval_of(backup).timestamp() < start for backup in backups):
        await create_backup(backup_name(schedule, start), spec.template, writer)

    # Each list is cut by itself, so that failures never push out a good Backup.
    for backup in succeeded[: -spec.keep] + failed[: -spec.keep]:
        await writer.delete(Backup, backup.metadata.name)

    ended = [result for _, result in results if result]
    until_next = start + spec.interval_seconds - time.time()
    state = schedule_state(unfinished, ended[-1] if ended else None, until_next)
    last_success = interval_of(succeeded[-1]) if succeeded else None
    await writer.write_status(writer.obstacle or state, ScheduleStatus(last_success=last_success))


async def find_backups(schedule: Schedule, writer: Writer) -> list[Backup]:
    """The oldest is first. `children` would leave out those that a restore has brought back."""
    name = schedule.metadata.name
    backups = [
        backup
        for backup in await writer.list(Backup, f"{SCHEDULE_LABEL}={name}")
        if is_owned_by(backup, schedule) or not backup.metadata.owner_references
        if not backup.metadata.deletion_timestamp
        # A person's copy has the same labels, but a name that we would not give.
        if backup.metadata.name.startswith(name[:32]) and TIME_IN_NAME.search(backup.metadata.name)
    ]
    return sorted(backups, key=interval_of)


async def create_backup(name: str, spec: BackupSpec, writer: Writer) -> None:
    await writer.create(Backup, {"metadata": {"name": name}, "spec": spec})


def backup_name(schedule: Schedule, start: int) -> str:
    """It becomes a label value, so it has at most 63 characters. The time and the uid take 22.

    A restored Schedule may arrive before its Backups. With its new uid in the name, the Backup that
    it then makes cannot take the place of an old one, or overwrite that one's data.
    """
    prefix = schedule.metadata.name
    if len(prefix) > 41:
        digest = hashlib.sha256(prefix.encode()).hexdigest()
        prefix = f"{prefix[:32].rstrip('.')}-{digest[:8]}"
    began = datetime.fromtimestamp(start, UTC)
    return f"{prefix}-{began:%Y%m%d-%H%M%S}-{schedule.metadata.uid[:5]}"


def interval_of(backup: Backup) -> datetime:
    """When it began. The Backup's creation time would not do, since a restore changes that."""
    began = TIME_IN_NAME.search(backup.metadata.name)[1]
    return datetime.strptime(began, "%Y%m%d-%H%M%S").replace(tzinfo=UTC)


def is_owned_by(child: Object, parent: Object) -> bool:
    return any(owner.uid == parent.metadata.uid for owner in child.metadata.owner_references)


async def read_result(backup: Backup, writer: Writer) -> State | None:
    record = await writer.read(ConfigMap, backup.metadata.name)
    # It may be somebody else's ConfigMap, or be left from an earlier Backup of this name.
    return result_in(record.data) if record and is_owned_by(record, backup) else None


def schedule_state(unfinished: list[Backup], last: State | None, until_next: float) -> State:
    for backup in unfinished:
        if stall := backup.current_condition("Stalled"):
            message = f"No Backup starts until {backup.metadata.name} ends or is deleted."
            return stalled("BackupStalled", f"{message} {stall.message}")
    if last is None:
        return reconciling("FirstBackup", "No Backup has ended yet.", recheck_within=until_next)
    if last.type == "Stalled":
        return stalled("BackupFailed", last.message, recheck_within=until_next)
    return ready("BackedUp", last.message, recheck_within=until_next)


async def reconcile_backup(backup: Backup, writer: Writer) -> None:
    record = await writer.read(ConfigMap, backup.metadata.name)
    is_restored = SCHEDULE_LABEL in backup.metadata.labels and not backup.metadata.owner_references
    if record is None and is_restored:
        message = (
            "This Backup has lost its Schedule and its record, so it may have run already. Restore"
            f" its ConfigMap, or delete the Backup. To run it, remove its label {SCHEDULE_LABEL}."
        )
        state = stalled("RecordMissing", message)
    elif record and (state := result_in(record.data)):
        await writer.create(ConfigMap, {"data": record.data})
        if not writer.obstacle:
            await retire_job(backup, record.data, writer)
    elif record and not is_owned_by(record, backup):
        await writer.create(ConfigMap, {"data": record.data})
        state = reconciling("JobPending", "The record is being adopted.", recheck_within=1)
    else:
        state = await run_once(backup, record.data if record else {}, writer)
    await writer.write_status(writer.obstacle or state)


async def run_once(backup: Backup, record: dict[str, str], writer: Writer) -> State:
    """Create the Job suspended, record its uid, let it run, and then record its result.

    `create` alone would run the Job again after somebody has deleted it. Here a second Job has
    another uid than the record, so it never leaves suspension.
    """
    jobs = await writer.children(Job)
    job = next((job for job in jobs if job.metadata.name == backup.metadata.name), None)

    if job is None or not record:
        created = await writer.create(Job, job_manifest(backup, suspend=True))
        if created.child and not created.obstacle:
            await writer.create(ConfigMap, {"data": {"job": created.child.metadata.uid}})
        return reconciling("JobPending", "The Job is about to start.", recheck_within=1)

    if job.metadata.uid != record.get("job"):
        message = f"Job {job.metadata.name} was deleted before its result was recorded."
        state = stalled("JobDeleted", message)
    elif job.spec.suspend:
        state = job_state((await writer.apply(Job, job_manifest(backup, suspend=False))).child)
    else:
        state = job_state(job)

    if state.reason in ("JobComplete", "JobFailed", "JobDeleted"):
        outcome = {"reason": state.reason, "message": state.message}
        await writer.apply(ConfigMap, {"data": record | outcome})
        # Our own write causes no pass, and the next one must retire the Job.
        return replace(state, recheck_within=1)
    return state


async def retire_job(backup: Backup, record: dict[str, str], writer: Writer) -> None:
    """The Job that has run stays, for its log. A second Job, or a restored one, is deleted.

    A restore brings a Job back without its status, and only suspension keeps it from running then.
    """
    job = await writer.read(Job, backup.metadata.name)
    if job is None or job.metadata.deletion_timestamp:
        return
    suspended = job_manifest(backup, suspend=True)
    if job.metadata.uid != record.get("job"):
        await writer.create(Job, suspended)  # `delete` needs it adopted.
        await writer.delete(Job, job.metadata.name)
    elif job.spec.suspend:  # With `apply`, a release that has another pod template would stall.
        await writer.create(Job, suspended)
    else:
        await writer.apply(Job, suspended)


def result_in(record: dict[str, str]) -> State | None:
    if "reason" not in record:
        return None
    verdict = ready if record["reason"] == "JobComplete" else stalled
    return verdict(record["reason"], record["message"])


def job_manifest(backup: Backup, *, suspend: bool) -> Json:
    container = {
        "name": "backup",
        "image": backup.spec.image,
        "command": backup.spec.command,
        "env": [{"name": "BACKUP_NAME", "value": backup.metadata.name}],
    }
    return {
        "spec": {
            "suspend": suspend,
            "backoffLimit": 0,
            "activeDeadlineSeconds": backup.spec.timeout_seconds,
            "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
        }
    }


SCHEDULES = Controller(
    name="schedule-operator",
    model=Schedule,
    reconcile=reconcile_schedule,
    owns=[Backup],
    reads=[Backup, ConfigMap],
    columns={"Interval": ".spec.intervalSeconds", "Last success": ".status.lastSuccess"},
)
BACKUPS = Controller(
    name="backup-operator",
    model=Backup,
    reconcile=reconcile_backup,
    owns=[Job, ConfigMap],
    reads=[Job, ConfigMap],
)
MANAGER = Manager(name="backup-operator", controllers=[SCHEDULES, BACKUPS])

if __name__ == "__main__":
    MANAGER.main()
