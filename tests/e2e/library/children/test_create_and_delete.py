"""writer.create, children, delete and event."""

import secrets

import pytest

from specstatus import reconciling
from specstatus.kinds import ConfigMap, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent
from tests.e2e.support.scripted_operator import report

pytestmark = [
    pytest.mark.sandbox_only("it starts operators of its own"),
    pytest.mark.usefixtures("parent_operator"),
]


def named(name, **metadata):
    return {"metadata": {"name": name, **metadata}}


async def generate_a_password(parent, writer):
    created = await writer.create(Secret, {"stringData": {"password": secrets.token_hex(8)}})
    await writer.prune()
    await report(writer, size=created.child and len(created.child.data["password"]))


def test_a_created_child_is_never_changed_and_is_made_again_once_it_is_gone(space, parent_operator):
    parent = Parent(space, reconcile=generate_a_password)
    assert parent.wait()["status"]["size"] == 16
    rotated = space.api.merge(parent.child_path("Secret"), {"stringData": {"password": "mine"}})
    wait_for(lambda: parent.get()["status"]["size"] == 4, "the rotation to be seen")
    parent_operator.stop()
    parent_operator.start()
    parent.give(again=True).wait()
    assert parent.child("Secret") == rotated

    space.api.delete(parent.child_path("Secret"))
    wait_for(lambda: parent.get()["status"]["size"] == 16, "a new password")


async def prune_everything(parent, writer):
    await writer.prune()
    await report(writer)


def test_adoption_keeps_all_data_and_makes_the_child_ours(space):
    first = Parent(space, reconcile=generate_a_password, name="a")
    first.wait()
    data = first.child("Secret")["data"]
    space.kubectl("delete", "parent/a", "--cascade=orphan")

    second = Parent(space, reconcile=generate_a_password, name="a")
    second.wait()
    adopted = second.child("Secret")
    assert (adopted["data"], adopted["metadata"]["ownerReferences"][0]["uid"]) == (data, second.uid)
    second.switch_to(prune_everything).wait()
    assert second.child("Secret") is None


def test_create_leaves_anothers_object_alone(space):
    theirs = space.api.create(f"{space.path}/secrets", named("a"))
    parent = Parent(space, reconcile=generate_a_password, name="a")
    parent.wait("Stalled", "NameTaken")
    assert parent.child("Secret") == theirs


def test_a_created_child_gets_back_the_label_by_which_we_watch_it(space):
    parent = Parent(space, reconcile=generate_a_password)
    parent.wait()
    before = parent.child("Secret")
    space.kubectl("label", f"secret/{parent.name}", "app.kubernetes.io/managed-by-")
    labels = before["metadata"]["labels"]
    wait_for(lambda: parent.child("Secret")["metadata"]["labels"] == labels, "the label")
    assert parent.child("Secret")["data"] == before["data"]


async def create_and_delete_as_given(parent, writer):
    for name in parent.given.get("create", ()):
        await writer.create(ConfigMap, named(name))
    for name in parent.given.get("delete", ()):
        await writer.delete(ConfigMap, name)
    names = [child.metadata.name for child in await writer.children(ConfigMap)]
    await report(writer, found={"children": names})


def children_after(parent, state="Ready", **given):
    return parent.give(**given).wait(state)["status"]["found"]["children"]


def test_children_are_sorted_and_include_this_passes_writes(space):
    parent = Parent(space, reconcile=create_and_delete_as_given)
    assert children_after(parent, create=["b", "c", "a"]) == ["a", "b", "c"]
    assert children_after(parent, create=["d"], delete=["b"]) == ["a", "c", "d"]
    assert parent.child("ConfigMap", "b") is None


def test_a_child_that_is_being_deleted_is_left_out(space):
    parent = Parent(space, reconcile=create_and_delete_as_given)
    children_after(parent, create=["a"])
    space.hold("a", ConfigMap.KIND)
    assert children_after(parent, delete=["a"]) == []
    assert parent.child("ConfigMap", "a")
    space.hold("a", ConfigMap.KIND, held=False)


def test_delete_spares_all_that_is_not_this_parents_child(space):
    other = Parent(space, reconcile=create_and_delete_as_given, given={"create": ["others"]})
    other.wait()
    space.api.create(f"{space.path}/configmaps", named("strangers"))
    parent = Parent(space, reconcile=create_and_delete_as_given)
    assert children_after(parent, delete=["others", "strangers", "absent", "../x"]) == []
    assert {found["metadata"]["name"] for found in space.list(ConfigMap.KIND)} == {
        "others",
        "strangers",
    }


def test_delete_works_after_an_obstacle(space):
    parent = Parent(space, reconcile=create_and_delete_as_given)
    children_after(parent, create=["a"])
    assert children_after(parent, "Stalled", create=["Not A Name"], delete=["a"]) == []


async def replace_what_is_immutable(parent, writer):
    manifest = {"immutable": True, "data": parent.given}
    applied = await writer.apply(ConfigMap, manifest)
    if applied.obstacle and "immutable" in applied.obstacle.message:
        await writer.delete(ConfigMap, parent.metadata.name)
        await writer.apply(ConfigMap, manifest)
    await report(writer)


def test_a_deleted_child_can_be_applied_again_in_the_same_pass(space):
    parent = Parent(space, reconcile=replace_what_is_immutable, given={"a": "1"})
    parent.wait()
    parent.give(a="2").wait()
    assert (parent.child("ConfigMap")["data"], parent.events()) == ({"a": "2"}, {})


async def leave_a_farewell(parent, writer):
    created = await writer.create(ConfigMap, named("farewell", namespace=parent.given["namespace"]))
    if created.obstacle:
        return created.obstacle
    return None if created.child.data else reconciling("AwaitingAnswer", "")


def cluster_parent_with_a_farewell(space, namespace):
    functions = {"reconcile": prune_everything, "finalize": leave_a_farewell}
    cluster_parent = Parent(
        space, kind="ClusterParent", **functions, given={"namespace": namespace}
    )
    cluster_parent.wait()
    return cluster_parent


def test_create_writes_in_finalize(space, cluster_parent_operator):
    cluster_parent = cluster_parent_with_a_farewell(space, space.name)
    cluster_parent.delete()
    cluster_parent.wait("Reconciling", "AwaitingAnswer")
    space.api.merge(cluster_parent.child_path("ConfigMap", "farewell"), {"data": {"answer": "bye"}})
    space.wait_gone(cluster_parent.path)


def test_in_a_namespace_that_is_being_deleted_create_gives_deleting(
    space, new_space, cluster_parent_operator
):
    ending = new_space()
    ending.api.create(f"{ending.path}/configmaps", named("held", finalizers=["example.com/hold"]))
    ending.api.delete(ending.path)
    cluster_parent = cluster_parent_with_a_farewell(space, ending.name)
    cluster_parent.delete()
    assert "being terminated" in cluster_parent.message("Reconciling", "Deleting")
    space.api.merge(cluster_parent.path, {"metadata": {"finalizers": None}})
    ending.hold("held", ConfigMap.KIND, held=False)


async def announce_the_password(parent, writer):
    await writer.apply(Secret, {"stringData": {"password": "hunter2-password"}})
    writer.event("Rotated", "It is now hunter2-password.", warning=True)
    await report(writer)


def test_an_event_is_redacted_and_merged(space):
    parent = Parent(space, reconcile=announce_the_password)
    parent.wait()
    parent.give(again=True).wait()
    wait_for(lambda: parent.events().get("Rotated", {}).get("count", 0) > 1, "the repeat")
    event = parent.events()["Rotated"]
    assert (event["type"], event["message"]) == ("Warning", "It is now [redacted].")
