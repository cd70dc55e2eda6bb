"""No pass goes wrong in silence, and finished work is recorded.

tests/unit/test_pass.py has more cases of the same logic, with no server.
"""

import asyncio
import base64
import itertools
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest

from specstatus import ready, reconciling, stalled
from specstatus.kinds import ConfigMap, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, run_program
from tests.e2e.support.scripted_operator import CONTROLLERS, ParentStatus, report
from tests.e2e.support.space import conditions

pytestmark = [
    pytest.mark.sandbox_only("it starts operators of its own"),
    pytest.mark.usefixtures("parent_operator"),
]
PASSWORD = "hunter2 /+ü@password"


async def until_exists(path):
    """Lets a test decide how long a slow step takes."""
    while not await asyncio.to_thread(Path(path).exists):  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def fail():
    await asyncio.sleep(0)
    raise ZeroDivisionError


async def do_nothing(parent, writer):
    await report(writer)


def reads_of(name):
    return lambda request: request.method == "GET" and request.path.endswith(f"/{name}")


async def fail_in_a_task_group(parent, writer):
    async with asyncio.TaskGroup() as group:
        group.create_task(fail())


def test_an_exception_in_a_task_group_is_reported(space, parent_operator):
    parent = Parent(space, reconcile=fail_in_a_task_group)
    parent.wait("Stalled", "InternalError")
    assert "ZeroDivisionError" in parent_operator.log()
    parent.delete()


async def discard_a_failed_read(parent, writer):
    [secret] = await asyncio.gather(writer.read(Secret, "needed"), return_exceptions=True)
    if not isinstance(secret, Exception):
        await writer.apply(ConfigMap, {})
    await writer.prune()
    await writer.write_status(ready("Done", ""), conditions={"One": ready("Mine", "")})


def test_a_failed_read_that_is_discarded_is_still_an_obstacle(space, scripted_proxy):
    parent = Parent(space, reconcile=discard_a_failed_read)
    parent.wait()
    scripted_proxy.refuse(503, reads_of("needed"))
    parent.give(again=True).wait("Reconciling", "Retrying")
    assert parent.child("ConfigMap")


async def read_and_set_a_condition(parent, writer):
    await writer.read(Secret, "needed")
    await writer.write_status(ready("Done", ""), conditions={"One": ready("Mine", "")})


def test_the_authors_conditions_outlast_a_failed_read(space, scripted_proxy):
    parent = Parent(space, reconcile=read_and_set_a_condition)
    before = conditions(parent.wait())["One"]
    scripted_proxy.refuse(503, reads_of("needed"))
    assert conditions(parent.give(again=True).wait("Reconciling", "Retrying")).get("One") == before


async def leave_a_slow_apply_behind(parent, writer):
    async def apply_later():
        await until_exists(parent.given["gate"])
        try:
            await writer.apply(ConfigMap, {"data": {"from": "the old pass"}})
        finally:
            print(f"{parent.metadata.name}: the old branch has ended", flush=True)

    if "gate" in parent.given:
        await asyncio.gather(fail(), apply_later())
    await writer.apply(ConfigMap, {"data": {"from": "the new pass"}})
    await report(writer)


def test_a_branch_that_outlives_its_pass_writes_nothing(space, parent_operator, tmp_path):
    gate = tmp_path / "gate"
    parent = Parent(space, reconcile=leave_a_slow_apply_behind, given={"gate": str(gate)})
    parent.wait("Stalled", "InternalError")
    parent.give().wait()
    before = parent.child("ConfigMap")
    gate.touch()
    parent_operator.wait_until_logged(f"{parent.name}: the old branch has ended")
    parent_operator.wait_until_idle()
    assert parent.child("ConfigMap") == before


async def keep_the_password(parent, writer):
    found = await writer.read(Secret, parent.metadata.name)
    password = found.data["password"].decode() if found else "generated"
    await writer.apply(Secret, {"stringData": {"password": password}})
    await report(writer, size=len(password))


def test_a_rotation_that_only_the_childs_watch_has_shown_is_not_undone(space, scripted_proxy):
    parent = Parent(space, reconcile=keep_the_password)
    parent.wait()
    parent.give(read_it="once more").wait()
    scripted_proxy.stall_watches(
        when=lambda request: "PartialObjectMetadata" in request.headers["Accept"]
    )
    space.api.merge(parent.child_path("Secret"), {"stringData": {"password": "rotated"}})
    wait_for(lambda: parent.get()["status"]["size"] == 7 or parent.events(), "a pass")
    assert base64.b64decode(parent.child("Secret")["data"]["password"]) == b"rotated"
    assert parent.events() == {}


IDS = itertools.count(1)


async def get_an_id_from_outside(parent, writer):
    id = parent.status.size
    if id is None:
        id = next(IDS)
        print(f"{parent.metadata.name}: made the id {id}.", flush=True)
        await until_exists(parent.given["gate"])
    await report(writer, size=id, found=parent.metadata.labels)


def test_a_label_that_comes_during_a_pass_costs_no_second_id(space, parent_operator, tmp_path):
    gate = tmp_path / "gate"
    parent = Parent(space, reconcile=get_an_id_from_outside, given={"gate": str(gate)})
    parent_operator.wait_until_logged(f"{parent.name}: made the id")
    space.api.merge(parent.path, {"metadata": {"labels": {"team": "blue"}}})
    gate.touch()
    wait_for(lambda: parent.get()["status"].get("found") == {"team": "blue"}, "the label's pass")
    assert parent_operator.log().count(f"{parent.name}: made the id") == 1


async def clean_up_slowly(parent, writer):
    print(f"{parent.metadata.name}: cleaning up", flush=True)
    await until_exists(parent.given["gate"])


def test_a_label_that_comes_during_finalize_costs_no_second_call(
    space, cluster_parent_operator, tmp_path
):
    gate = tmp_path / "gate"
    functions = {"reconcile": do_nothing, "finalize": clean_up_slowly}
    cluster_parent = Parent(space, kind="ClusterParent", **functions, given={"gate": str(gate)})
    cluster_parent.wait()
    cluster_parent.delete()
    cluster_parent_operator.wait_until_logged(f"{cluster_parent.name}: cleaning up")
    space.api.merge(cluster_parent.path, {"metadata": {"labels": {"team": "blue"}}})
    gate.touch()
    space.wait_gone(cluster_parent.path)
    assert cluster_parent_operator.log().count(f"{cluster_parent.name}: cleaning up") == 1


async def pass_an_exception_as_the_message(parent, writer):
    return None if parent.given else stalled("Failed", OSError("no route"))


async def apply_in_finalize(parent, writer):
    applied = await writer.apply(ConfigMap, {"metadata": {"namespace": "default"}})
    return None if parent.given else applied.obstacle


@pytest.mark.parametrize(
    ("finalize", "state", "reason", "says"),
    [
        (pass_an_exception_as_the_message, "Stalled", "Failed", "no route"),
        (apply_in_finalize, "Reconciling", "Deleting", "apply does not write in finalize"),
    ],
)
def test_what_finalize_returns_is_reported(
    space, cluster_parent_operator, finalize, state, reason, says
):
    cluster_parent = Parent(space, kind="ClusterParent", reconcile=do_nothing, finalize=finalize)
    cluster_parent.wait()
    cluster_parent.delete()
    assert says in cluster_parent.message(state, reason)
    cluster_parent.give(let_go=True)
    space.wait_gone(cluster_parent.path)


async def wait_a_timedelta(parent, writer):
    await writer.write_status(reconciling("Waiting", "", recheck_within=timedelta(seconds=5)))


def test_a_recheck_that_is_no_number_is_named(space):
    parent = Parent(space, reconcile=wait_a_timedelta)
    assert "recheck_within is a number of seconds" in parent.message("Stalled", "InternalError")
    parent.delete()


async def wait_no_time(parent, writer):
    passes = (parent.status.size or 0) + 1
    state = reconciling("Waiting", "", recheck_within=0) if passes < 3 else ready("Done", "")
    await writer.write_status(state, ParentStatus(size=passes))


def test_a_recheck_of_zero_comes(space):
    Parent(space, reconcile=wait_no_time).wait()


async def apply_many_at_once(parent, writer):
    manifests = ({"metadata": {"name": f"c{number}"}} for number in range(100))
    await asyncio.gather(*(writer.apply(ConfigMap, manifest) for manifest in manifests))
    await report(writer)


def test_calls_that_start_together_reach_the_server_a_few_at_a_time(space, scripted_proxy):
    scripted_proxy.most_at_once = 0
    Parent(space, reconcile=apply_many_at_once).wait()
    assert (
        1 < scripted_proxy.most_at_once <= 16
    )  # Eight, and whatever earlier tests have left to do.


class NewerStatus(ParentStatus, frozen=True):
    extra: str | None = None


async def report_a_new_field(parent, writer):
    await writer.write_status(ready("Done", ""), NewerStatus(extra="new"))


def test_a_status_field_that_the_crd_lacks_is_named(space, parent_operator):
    advice = (
        "The installed CRD lacks status.extra, so it is from another release than the operator."
        " Apply this release's CRD, or run the release that the CRD is from."
    )
    parent = Parent(space, reconcile=report_a_new_field)
    assert parent.message("Stalled", "StatusRejected") == advice
    failures = parent_operator.metric("reconciles_total", result="error")
    wait_for(
        lambda: parent_operator.metric("reconciles_total", result="error") > failures + 1, "retries"
    )
    assert parent_operator.log().count(f"Cannot write a status. {advice}") == 1
    parent.delete()
    parent_operator.wait_until_ready()


async def quote_the_password(parent, writer):
    password = (await writer.read(Secret, "s")).data["password"].decode()
    raise ConnectionError(f"postgres://app:{quote(password, safe='')}@db")


async def leave_the_password_in_a_task(parent, writer):
    async def connect(password):
        raise ConnectionError(password)

    password = (await writer.read(Secret, "s")).data["password"].decode()
    asyncio.create_task(connect(password))  # noqa: RUF006
    await report(writer)


@pytest.mark.parametrize(
    ("reconcile", "logged"),
    [(quote_the_password, "postgres://app:"), (leave_the_password_in_a_task, "in connect")],
)
def test_a_password_does_not_reach_the_log(space, parent_operator, reconcile, logged):
    secret = {"metadata": {"name": "s"}, "stringData": {"password": PASSWORD}}
    space.api.create(f"{space.path}/secrets", secret)
    parent = Parent(space, reconcile=reconcile)
    parent_operator.wait_until_logged(logged)
    parent.delete()
    assert "hunter2" not in parent_operator.log()


WITH_A_FINALIZER = replace(CONTROLLERS["Parent"], finalize=clean_up_slowly)


def test_rbac_warns_that_a_role_can_go_before_the_finalizer():
    variant = {"CONTROLLER": f"{__name__}:WITH_A_FINALIZER"}
    with_finalizer = run_program("rbac", "--namespace=a", **variant)
    assert "ClusterRole parent-operator" in with_finalizer.stderr
    assert "kind: Role\n" in with_finalizer.stdout
    assert run_program("rbac", "--namespace=a").stderr == ""
    assert run_program("rbac", **variant).stderr == ""
