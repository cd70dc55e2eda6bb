"""A pass that did not find a child among its `children` never overwrites it."""

import pytest

from specstatus.kinds import ConfigMap, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support import pages
from tests.e2e.support.generated_keys import keep_generated_keys, keys_and_their_uses
from tests.e2e.support.parents import Parent

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("parent_operator"),
]
MANAGED_BY = "app.kubernetes.io/managed-by"


def start(space, **given):
    parent = Parent(space, reconcile=keep_generated_keys, name="a", given=given)
    parent.wait()
    return parent


def back_up_and_delete(space):
    backup = space.list(Secret.KIND) + space.list(ConfigMap.KIND)
    space.kubectl("delete", "parent/a", "--cascade=orphan")
    space.kubectl("delete", "secrets,configmaps", "--all")
    return backup


def restore(space, backup, *also):
    """As docs/upgrades.md says: with the labels, and without the owner references."""
    for body in backup:
        fields = ("name", "labels", "annotations", *also)
        metadata = {field: body["metadata"].get(field) for field in fields}
        kind = Secret.KIND if "type" in body else ConfigMap.KIND
        space.api.create(kind.path(space.name), body | {"metadata": metadata})


@pytest.mark.parametrize("verb", ["apply", "create"])
@pytest.mark.parametrize("keep", [True, None])
@pytest.mark.parametrize("also", [[], ["managedFields"]], ids=["plain", "with managedFields"])
def test_a_key_outlives_a_restore(space, verb, keep, also):
    start(space, verb=verb, keep=keep)
    before = keys_and_their_uses(space)
    restore(space, back_up_and_delete(space), *also)
    parent = start(space, verb=verb, keep=keep)
    assert keys_and_their_uses(space) == before
    assert wait_for(parent.events, "an Event").keys() == {"Adopted"}


@pytest.mark.parametrize("keep", [True, None])
def test_the_documented_backup_and_restore_keep_a_key(cluster, space, tmp_path, keep):
    def follow(text):
        commands = pages.commands_with(text, "docs/upgrades.md")
        commands = commands.replace("=logins", "=parent-operator").replace("logins", "parents")
        pages.run(commands.replace("kubectl", f"kubectl -n {space.name}"), tmp_path, cluster)

    parent = start(space, keep=keep)
    before = keys_and_their_uses(space)
    follow("> parents.json")
    back_up_and_delete(space)
    follow("kubectl create")
    parent.wait()
    assert keys_and_their_uses(space) == before
    assert parent.get()["metadata"]["uid"] != parent.uid


def test_a_field_can_leave_a_child_that_was_restored_with_its_managed_fields(space):
    start(space, names=["one", "two"])
    restore(space, back_up_and_delete(space), "managedFields")
    parent = start(space, names=["one", "two"])
    parent.give(names=["one"]).wait()
    assert parent.child("ConfigMap")["data"].keys() == {"one"}


def test_many_restored_children_are_no_contest(space):
    names = [f"key-{number}" for number in range(12)]
    start(space, names=names)
    before = keys_and_their_uses(space)
    restore(space, back_up_and_delete(space))
    parent = start(space, names=names)
    assert keys_and_their_uses(space) == before
    assert wait_for(parent.events, "an Event").keys() == {"Adopted"}


@pytest.mark.parametrize(
    "lost",
    [{"labels": {MANAGED_BY: None}}, {"ownerReferences": None}, {"managedFields": [{}]}],
    ids=lambda lost: next(iter(lost)),
)
def test_a_key_outlives_the_loss_of_a_mark(space, lost):
    parent = start(space)
    before = keys_and_their_uses(space)
    space.api.merge(parent.child_path("Secret"), {"metadata": lost})
    wait_for(parent.events, "the repair")
    parent.give(again=True).wait()
    assert keys_and_their_uses(space) == before


def test_a_key_outlives_a_watch_that_is_late(space, scripted_proxy):
    """Another leader has made the Secret, and its event has not arrived."""
    parent = start(space, names=[])
    scripted_proxy.stall_watches("/secrets")
    metadata = parent.child("ConfigMap")["metadata"]
    metadata = {field: metadata[field] for field in ("name", "labels", "ownerReferences")}
    body = {"metadata": metadata, "stringData": {"key": "first"}}
    made = space.api.create(Secret.KIND.path(space.name), body, fieldManager="parent-operator")
    parent.give(names=["a"]).wait()
    assert keys_and_their_uses(space) == [made["data"], {"a": "first"}]
