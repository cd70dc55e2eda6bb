"""writer.apply and prune, on a parent with children of several kinds."""

import json

import pytest

from specstatus import rollout_state
from specstatus.kinds import ConfigMap, Secret, Service, StatefulSet
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent
from tests.e2e.support.scripted_operator import MODELS, report
from tests.e2e.support.space import UNPULLABLE

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("parent_operator"),
]


def named(name, **content):
    return {"metadata": {"name": name}, **content}


def workload(image="app", **spec):
    labels = {"app": "a"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": image}]}}
    return {"spec": {"selector": {"matchLabels": labels}, "template": pod, **spec}}


async def apply_three_children(parent, writer):
    await writer.apply(ConfigMap, {"data": {"a": "1"}})
    await writer.apply(ConfigMap, named("second", data={"b": "2"}))
    await writer.apply(Service, named("front", spec={"ports": [{"port": 80}]}))
    await report(writer)


def test_each_child_is_repaired_under_its_own_name(space):
    parent = Parent(space, reconcile=apply_three_children)
    parent.wait()
    space.api.merge(parent.child_path("ConfigMap", "second"), {"data": {"b": "x", "theirs": "y"}})
    space.api.delete(parent.child_path("Service", "front"))
    wait_for(lambda: parent.child("Service", "front"), "the Service to be back")
    wait_for(lambda: parent.child("ConfigMap", "second")["data"]["b"] == "2", "the repair")
    assert parent.child("ConfigMap", "second")["data"]["theirs"] == "y"
    wait_for(lambda: "DriftRepaired" in parent.events(), "an Event")


async def apply_the_names(parent, writer):
    for name in parent.given["names"]:
        await writer.apply(ConfigMap, named(name))
    if parent.given.get("prune"):
        await writer.prune()
    await report(writer)


def with_config_maps(space, *names, **metadata):
    return Parent(space, reconcile=apply_the_names, given={"names": names}, **metadata)


def test_a_child_that_is_no_longer_applied_stays_without_prune(space):
    parent = with_config_maps(space, "one")
    parent.wait()
    parent.give(names=[]).wait()
    assert parent.child("ConfigMap", "one")


def test_prune_deletes_this_parents_other_children_of_every_kind(space):
    parent, other = Parent(space, reconcile=apply_three_children), with_config_maps(space, "others")
    parent.wait()
    other.wait()
    parent.switch_to(apply_the_names, names=["second"], prune=True).wait()
    assert (parent.child("ConfigMap"), parent.child("Service", "front")) == (None, None)
    assert parent.child("ConfigMap", "second")
    assert other.child("ConfigMap", "others")


def test_prune_does_nothing_after_an_obstacle(space):
    parent = with_config_maps(space, "one")
    parent.wait()
    parent.give(names=["Not A Name"], prune=True).wait("Stalled", "ChildRejected")
    assert parent.child("ConfigMap", "one")


def test_prune_needs_no_memory(space, parent_operator):
    parent = with_config_maps(space, "old")
    parent.wait()
    parent_operator.stop()
    parent.give(names=[], prune=True)
    parent_operator.start()
    parent.wait()
    assert parent.child("ConfigMap", "old") is None


def test_nothing_is_pruned_while_the_parent_is_being_deleted(space):
    parent = with_config_maps(space, "one", finalizers=["example.com/hold"])
    parent.wait()
    parent.delete()
    parent.give(names=[], prune=True).wait()
    assert parent.child("ConfigMap", "one")
    space.api.merge(parent.path, {"metadata": {"finalizers": None}})


def test_the_worst_obstacle_is_reported_and_anothers_object_is_left_alone(space):
    going = {"metadata": {"name": "going", "finalizers": ["example.com/hold"]}}
    space.api.create(f"{space.path}/configmaps", going)
    space.api.delete(f"{space.path}/configmaps/going")
    taken = space.api.create(f"{space.path}/configmaps", named("taken"))
    parent = with_config_maps(space, "going", "taken", "fine")
    assert "ConfigMap taken" in parent.message("Stalled", "NameTaken")
    assert parent.child("ConfigMap", "taken") == taken
    assert parent.child("ConfigMap", "fine")
    space.hold("going", ConfigMap.KIND, held=False)


@pytest.mark.parametrize("name", ["", "..", "../configmaps/x", "x?watch=1", "x#y", "%78", "a,b=c"])
def test_a_name_from_a_spec_stays_a_name(space, name):
    space.api.create(f"{space.path}/configmaps", named("x"))
    with_config_maps(space, name).wait("Stalled", "ChildRejected")


async def run_a_stateful_set(parent, writer):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
    claims = [named("d", spec=claim)]
    manifest = workload(parent.given["image"], replicas=2, volumeClaimTemplates=claims)
    applied = await writer.apply(StatefulSet, manifest)
    await writer.write_status(applied.obstacle or rollout_state(applied.child, parent))


def test_a_stateful_set_with_claims_costs_no_write_after_a_restart(cluster, space, parent_operator):
    parent = Parent(space, reconcile=run_a_stateful_set, given={"image": "app"})
    parent.wait("Ready", "RolloutComplete")
    mark = cluster.audit.mark()
    parent_operator.stop()
    parent_operator.start()
    parent_operator.wait_until_idle()
    assert space.writes(mark, agent=parent_operator.agent) == []

    parent.give(image=UNPULLABLE)
    wait_for(lambda: "1 of 2 pods are updated" in parent.message("Reconciling", None), "a rollout")


def events_so_far(parent):
    """Events are posted in order. So once a later one has come, no earlier one is on its way."""
    parent.api.merge(f"{parent.path}/status", {"status": {"size": 9}})
    wait_for(lambda: "StatusRepaired" in parent.events(), "a later Event")
    return parent.events().keys() - {"StatusRepaired"}


async def mirror_the_secrets_keys(parent, writer):
    secret = await writer.read(Secret, "s")
    await writer.apply(ConfigMap, {"data": dict.fromkeys(secret.data, "")})
    await report(writer)


def test_a_manifest_that_changed_while_it_was_down_is_no_drift(space, parent_operator):
    space.api.create(f"{space.path}/secrets", named("s", stringData={"a": "1"}))
    parent = Parent(space, reconcile=mirror_the_secrets_keys)
    parent.wait()
    parent_operator.stop()
    space.api.merge(f"{space.path}/secrets/s", {"stringData": {"b": "2"}})
    parent_operator.start()
    wait_for(lambda: "b" in parent.child("ConfigMap")["data"], "the update")
    assert events_so_far(parent) == set()


async def apply_the_manifest(parent, writer):
    [(kind, manifest)] = parent.given.items()
    await writer.apply(MODELS[kind], manifest)
    await report(writer)


def after_an_edit(space, kind, first, second):
    parent = Parent(space, reconcile=apply_the_manifest, given={kind: first})
    parent.wait()
    parent.give(**{kind: second}).wait()
    return parent.child(kind)


@pytest.mark.slow
def test_a_new_version_of_a_childs_kind_is_no_drift(space, parent_operator, monkeypatch):
    def applied_in():
        return parent.child("Gadget")["metadata"]["managedFields"][0]["apiVersion"]

    given = {"Gadget": {"spec": {"left": "a", "set": ["b"]}}}
    parent = Parent(space, reconcile=apply_the_manifest, given=given)
    parent.wait()
    parent_operator.stop()
    monkeypatch.setitem(parent_operator.env, "GADGET_VERSION", "v2")
    parent_operator.start()
    wait_for(lambda: applied_in().endswith("/v2"), "an apply in the new version")
    parent.give(Gadget={"spec": {"set": ["b"]}}).wait()
    assert parent.child("Gadget")["spec"] == {"set": ["b"], "count": 3}
    assert events_so_far(parent) == set()
    parent_operator.stop()
    monkeypatch.undo()
    parent_operator.start()
    parent_operator.wait_until_ready()


def test_replicas_go_from_null_to_zero(space):
    child = after_an_edit(space, "Deployment", workload(replicas=None), workload(replicas=0))
    assert child["spec"]["replicas"] == 0


def test_a_default_that_excludes_a_new_field_gives_way(space):
    recreating = workload(replicas=0, strategy={"type": "Recreate"})
    child = after_an_edit(space, "Deployment", workload(replicas=0), recreating)
    assert child["spec"]["strategy"] == {"type": "Recreate"}


def test_a_map_that_is_emptied_stays_as_an_empty_map(space):
    filled, emptied = {"nested": {"a": {"b": 1}}, "set": ["a"]}, {"nested": {}, "set": []}
    child = after_an_edit(space, "Gadget", {"spec": filled}, {"spec": emptied})
    assert child["spec"] == emptied | {"count": 3}


def test_a_key_that_leaves_string_data_is_removed(space):
    two, one = {"stringData": {"a": "1", "b": "2"}}, {"stringData": {"a": "1"}}
    assert after_an_edit(space, "Secret", two, one)["data"] == {"a": "MQ=="}


def test_a_value_from_string_data_is_repaired(space):
    given = {"Secret": {"stringData": {"a": "1"}}}
    parent = Parent(space, reconcile=apply_the_manifest, given=given)
    parent.wait()
    space.api.merge(parent.child_path("Secret"), {"stringData": {"a": "by hand"}})
    wait_for(lambda: parent.child("Secret")["data"] == {"a": "MQ=="}, "the repair")


@pytest.mark.parametrize(
    "given",
    [
        {"ConfigMap": {"data": {"port": 80}}},
        {"ConfigMap": {"typo": {}}},
        {"Secret": {"data": {"a": "not base64"}}},
        {"Deployment": workload(replicas="two")},
        {"Gadget": {"spec": {"typo": 1}}},
    ],
    ids=lambda given: json.dumps(given)[:30],
)
def test_a_manifest_of_the_wrong_shape_is_rejected_not_retried(space, given):
    parent = Parent(space, reconcile=apply_the_manifest, given=given)
    parent.wait("Stalled", "ChildRejected")
    parent.delete()
