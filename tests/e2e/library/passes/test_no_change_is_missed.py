"""No change is missed, no deletion rests on a cache, and a fight is slowed and announced."""

import asyncio
import secrets
from pathlib import Path

import pytest

from specstatus import reconciling, rollout_state
from specstatus.kinds import ConfigMap, Deployment, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.scripted_operator import report
from tests.e2e.support.space import is_in

pytestmark = [
    pytest.mark.sandbox_only("it starts operators of its own"),
    pytest.mark.usefixtures("parent_operator"),
]


class Gate:
    """Holds a pass between two calls while it is closed. The operator shares only the folder."""

    def __init__(self, folder):
        self.closed, self.reached = Path(folder, "closed"), Path(folder, "reached")

    async def passing(self):
        while self.closed.exists():
            self.reached.touch()
            await asyncio.sleep(0.02)

    def hold_the_pass_that_follows(self, act):
        self.closed.touch()
        act()
        wait_for(self.reached.exists, "a pass at the gate")


def wait_until_delivered(space):
    """Events of one kind come in order, so a later repair shows that the earlier ones have come."""
    witness = Parent(space, reconcile=apply_both)
    witness.wait()
    for kind in ("ConfigMap", "Deployment"):
        space.api.delete(witness.child_path(kind))
        wait_for(lambda kind=kind: witness.child(kind), "the repair")


def pods(image, replicas=1):
    template = {
        "metadata": {"labels": {"app": image}},
        "spec": {"containers": [{"name": "main", "image": image}]},
    }
    selector = {"matchLabels": {"app": image}}
    return {"spec": {"replicas": replicas, "selector": selector, "template": template}}


async def apply_both(parent, writer):
    await writer.apply(ConfigMap, {})
    await writer.apply(Deployment, pods("witness", replicas=0))
    await report(writer)


async def apply_and_then_list_the_children(parent, writer):
    applied = await writer.apply(Deployment, pods(parent.metadata.name))
    await Gate(parent.given["gate"]).passing()
    await writer.children(Deployment)
    await writer.write_status(applied.obstacle or rollout_state(applied.child, parent))


def test_a_pod_that_crashes_between_apply_and_children_withdraws_ready(cluster, space, tmp_path):
    gate = Gate(tmp_path)
    given = {"gate": str(tmp_path)}
    parent = Parent(space, reconcile=apply_and_then_list_the_children, given=given)
    parent.wait()
    gate.hold_the_pass_that_follows(lambda: parent.give(**given, again=True))
    cluster.node.fail(parent.name)
    wait_for(lambda: not parent.child("Deployment")["status"].get("readyReplicas"), "the crash")
    wait_until_delivered(space)
    gate.closed.unlink()
    parent.wait("Reconciling")


async def list_and_then_read(parent, writer):
    listed = await writer.list(ConfigMap, "app=web")
    await Gate(parent.given["gate"]).passing()
    await writer.read(ConfigMap, "late")
    await report(writer, size=len(listed))


def test_an_object_that_joins_between_list_and_read_is_counted(space, tmp_path):
    gate, given = Gate(tmp_path), {"gate": str(tmp_path)}
    parent = Parent(space, reconcile=list_and_then_read, given=given)
    parent.wait()
    gate.hold_the_pass_that_follows(lambda: parent.give(**given, again=True))
    late = {"metadata": {"name": "late", "labels": {"app": "web"}}}
    space.api.create(f"{space.path}/configmaps", late)
    gate.closed.unlink()
    wait_for(lambda: parent.get()["status"]["size"] == 1, "another pass")


async def make_a_password_for_each_listed(parent, writer):
    for user in await writer.list(ConfigMap, "role=user"):
        manifest = {"metadata": {"name": user.metadata.name}}
        await writer.create(Secret, manifest | {"stringData": {"password": secrets.token_hex()}})
    await writer.prune()
    await report(writer)


def test_a_new_leader_whose_list_is_behind_prunes_nothing(cluster, space, proxy, parent_operator):
    def start(**options):
        lease = ("--leader-elect", "--lease-namespace=default", f"--lease-name={space.name}")
        operator = scripted_operator(cluster, "Parent", f"-n{space.name}", *lease, **options)
        started.append(operator)
        operator.start()
        operator.wait_until_ready()
        return operator

    started = []
    parent_operator.stop()
    try:
        leader = start()
        parent = Parent(space, reconcile=make_a_password_for_each_listed)
        parent.wait()
        standby = start(via=proxy, short_timeouts=False)
        proxy.stall_watches(when=lambda request: "PartialObject" in request.headers["Accept"])
        user = {"metadata": {"name": "alice", "labels": {"role": "user"}}}
        space.api.create(f"{space.path}/configmaps", user)
        password = wait_for(lambda: parent.child("Secret", "alice"), "the password")
        leader.stop()
        wait_for(lambda: standby.metric("reconciles_total"), "the new leader's pass")
        standby.wait_until_idle()
        assert parent.child("Secret", "alice") == password
    finally:
        for operator in started:
            operator.kill()
        parent_operator.start()


async def wait_for_a_change(turn):
    await asyncio.to_thread(turn.touch)
    while turn.exists() and not turn.with_name("peace").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def list_the_children_and_then_apply(parent, writer):
    for child in await writer.children(ConfigMap):
        # The test changes the child before each pass gets to write it.
        await wait_for_a_change(Path(parent.given["folder"], child.metadata.resource_version))
    await writer.apply(ConfigMap, {"data": {"value": parent.given["value"]}})
    await report(writer)


def test_a_pass_that_is_superseded_again_and_again_says_so(space, tmp_path):
    def meddle():
        for turn in tmp_path.iterdir():
            patch = {"metadata": {"annotations": {"meddled": secrets.token_hex()}}}
            space.api.merge(parent.child_path("ConfigMap"), patch)
            turn.unlink()
        return is_in(parent.get(), "Reconciling", "Contested")

    given = {"folder": str(tmp_path)}
    parent = Parent(space, reconcile=list_the_children_and_then_apply, given=given | {"value": "1"})
    parent.wait()
    parent.give(**given, value="2")
    wait_for(meddle, "Contested")
    assert f"ConfigMap {parent.name} keeps changing" in parent.message("Reconciling", "Contested")
    (tmp_path / "peace").touch()
    parent.wait()
    assert parent.child("ConfigMap")["data"] == {"value": "2"}


async def call_an_outside_service(parent, writer):
    if await asyncio.to_thread(Path(parent.given["service"]).exists):
        await report(writer)
    else:
        await writer.write_status(reconciling("ServiceDown", "", failure=True))


def test_a_reported_failure_is_tried_again(space, tmp_path):
    service = tmp_path / "up"
    parent = Parent(space, reconcile=call_an_outside_service, given={"service": str(service)})
    parent.wait("Reconciling", "ServiceDown")
    service.touch()
    parent.wait()


async def apply_a_fixed_value(parent, writer):
    await writer.apply(ConfigMap, {"data": {"release": "ours"}})
    await report(writer)


async def create_a_password(parent, writer):
    await writer.create(Secret, {"stringData": {"password": secrets.token_hex()}})
    await report(writer)


def write_as_another_release(parent):
    """It has the same field manager, and the hash of its own manifest."""
    live = parent.child("ConfigMap")
    metadata = {name: live["metadata"][name] for name in ("name", "labels", "ownerReferences")}
    metadata["annotations"] = {"parents.example.com/manifest-hash": "theirs"}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"release": "b"}}
    flags = ("--server-side", "--force-conflicts", "--field-manager=parent-operator")
    parent.space.kubectl("apply", *flags, body=body)


def delete_the_password(parent):
    if parent.child("Secret"):
        parent.api.delete(parent.child_path("Secret"))


@pytest.mark.parametrize(
    ("reconcile", "undo"),
    [(apply_a_fixed_value, write_as_another_release), (create_a_password, delete_the_password)],
)
def test_whoever_keeps_undoing_a_child_is_a_contest(space, reconcile, undo):
    parent = Parent(space, reconcile=reconcile)
    parent.wait()
    wait_for(lambda: undo(parent) or "Contested" in parent.events(), "Contested")
    assert "DriftRepaired" in parent.events()
    parent.wait()


async def report_before_applying(parent, writer):
    await report(writer)
    await writer.apply(ConfigMap, {"data": {"not a key": ""}})


def test_an_obstacle_that_comes_after_ready_withdraws_it(space):
    parent = Parent(space, reconcile=report_before_applying)
    parent.wait("Stalled", "ChildRejected")
    parent.delete()
