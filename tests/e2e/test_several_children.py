"""writer.apply and prune, on a parent with children of several kinds."""

import json

import pytest

from specstatus import rollout_state
from specstatus.kinds import ConfigMap, Secret, Service, StatefulSet
from specstatus.sandbox import wait_for
from tests.e2e.support.puppet_operator import MODELS, report
from tests.e2e.support.puppets import Puppet
from tests.e2e.support.space import UNPULLABLE

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("puppeteer"),
]


def named(name, **content):
    return {"metadata": {"name": name}, **content}


def workload(image="app", **spec):
    labels = {"app": "a"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": image}]}}
    return {"spec": {"selector": {"matchLabels": labels}, "template": pod, **spec}}


async def apply_three_children(puppet, writer):
    await writer.apply(ConfigMap, {"data": {"a": "1"}})
    await writer.apply(ConfigMap, named("second", data={"b": "2"}))
    await writer.apply(Service, named("front", spec={"ports": [{"port": 80}]}))
    await report(writer)


def test_each_child_is_repaired_under_its_own_name(space):
    puppet = Puppet(space, reconcile=apply_three_children)
    puppet.wait()
    space.api.merge(puppet.child_path("ConfigMap", "second"), {"data": {"b": "x", "theirs": "y"}})
    space.api.delete(puppet.child_path("Service", "front"))
    wait_for(lambda: puppet.child("Service", "front"), "the Service to be back")
    wait_for(lambda: puppet.child("ConfigMap", "second")["data"]["b"] == "2", "the repair")
    assert puppet.child("ConfigMap", "second")["data"]["theirs"] == "y"
    wait_for(lambda: "DriftRepaired" in puppet.events(), "an Event")


async def apply_the_names(puppet, writer):
    for name in puppet.given["names"]:
        await writer.apply(ConfigMap, named(name))
    if puppet.given.get("prune"):
        await writer.prune()
    await report(writer)


def with_config_maps(space, *names, **metadata):
    return Puppet(space, reconcile=apply_the_names, given={"names": names}, **metadata)


def test_a_child_that_is_no_longer_applied_stays_without_prune(space):
    puppet = with_config_maps(space, "one")
    puppet.wait()
    puppet.give(names=[]).wait()
    assert puppet.child("ConfigMap", "one")


def test_prune_deletes_this_parents_other_children_of_every_kind(space):
    puppet, other = Puppet(space, reconcile=apply_three_children), with_config_maps(space, "others")
    puppet.wait()
    other.wait()
    puppet.switch_to(apply_the_names, names=["second"], prune=True).wait()
    assert (puppet.child("ConfigMap"), puppet.child("Service", "front")) == (None, None)
    assert puppet.child("ConfigMap", "second")
    assert other.child("ConfigMap", "others")


def test_prune_does_nothing_after_an_obstacle(space):
    puppet = with_config_maps(space, "one")
    puppet.wait()
    puppet.give(names=["Not A Name"], prune=True).wait("Stalled", "ChildRejected")
    assert puppet.child("ConfigMap", "one")


def test_prune_needs_no_memory(space, puppeteer):
    puppet = with_config_maps(space, "old")
    puppet.wait()
    puppeteer.stop()
    puppet.give(names=[], prune=True)
    puppeteer.start()
    puppet.wait()
    assert puppet.child("ConfigMap", "old") is None


def test_nothing_is_pruned_while_the_parent_is_being_deleted(space):
    puppet = with_config_maps(space, "one", finalizers=["example.com/hold"])
    puppet.wait()
    puppet.delete()
    puppet.give(names=[], prune=True).wait()
    assert puppet.child("ConfigMap", "one")
    space.api.merge(puppet.path, {"metadata": {"finalizers": None}})


def test_the_worst_obstacle_is_reported_and_anothers_object_is_left_alone(space):
    going = {"metadata": {"name": "going", "finalizers": ["example.com/hold"]}}
    space.api.create(f"{space.path}/configmaps", going)
    space.api.delete(f"{space.path}/configmaps/going")
    taken = space.api.create(f"{space.path}/configmaps", named("taken"))
    puppet = with_config_maps(space, "going", "taken", "fine")
    assert "ConfigMap taken" in puppet.message("Stalled", "NameTaken")
    assert puppet.child("ConfigMap", "taken") == taken
    assert puppet.child("ConfigMap", "fine")
    space.hold("going", ConfigMap.KIND, held=False)


@pytest.mark.parametrize("name", ["", "..", "../configmaps/x", "x?watch=1", "x#y", "%78", "a,b=c"])
def test_a_name_from_a_spec_stays_a_name(space, name):
    space.api.create(f"{space.path}/configmaps", named("x"))
    with_config_maps(space, name).wait("Stalled", "ChildRejected")


async def run_a_stateful_set(puppet, writer):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
    claims = [named("d", spec=claim)]
    manifest = workload(puppet.given["image"], replicas=2, volumeClaimTemplates=claims)
    applied = await writer.apply(StatefulSet, manifest)
    await writer.write_status(applied.obstacle or rollout_state(applied.child, puppet))


def test_a_stateful_set_with_claims_costs_no_write_after_a_restart(cluster, space, puppeteer):
    puppet = Puppet(space, reconcile=run_a_stateful_set, given={"image": "app"})
    puppet.wait("Ready", "RolloutComplete")
    mark = cluster.audit.mark()
    puppeteer.stop()
    puppeteer.start()
    puppeteer.wait_until_idle()
    assert space.writes(mark, agent=puppeteer.agent) == []

    puppet.give(image=UNPULLABLE)
    wait_for(lambda: "1 of 2 pods are updated" in puppet.message("Reconciling", None), "a rollout")


def events_so_far(puppet):
    """Events are posted in order. So once a later one has come, no earlier one is on its way."""
    puppet.api.merge(f"{puppet.path}/status", {"status": {"size": 9}})
    wait_for(lambda: "StatusRepaired" in puppet.events(), "a later Event")
    return puppet.events().keys() - {"StatusRepaired"}


async def mirror_the_secrets_keys(puppet, writer):
    secret = await writer.read(Secret, "s")
    await writer.apply(ConfigMap, {"data": dict.fromkeys(secret.data, "")})
    await report(writer)


def test_a_manifest_that_changed_while_it_was_down_is_no_drift(space, puppeteer):
    space.api.create(f"{space.path}/secrets", named("s", stringData={"a": "1"}))
    puppet = Puppet(space, reconcile=mirror_the_secrets_keys)
    puppet.wait()
    puppeteer.stop()
    space.api.merge(f"{space.path}/secrets/s", {"stringData": {"b": "2"}})
    puppeteer.start()
    wait_for(lambda: "b" in puppet.child("ConfigMap")["data"], "the update")
    assert events_so_far(puppet) == set()


async def apply_the_manifest(puppet, writer):
    [(kind, manifest)] = puppet.given.items()
    await writer.apply(MODELS[kind], manifest)
    await report(writer)


def after_an_edit(space, kind, first, second):
    puppet = Puppet(space, reconcile=apply_the_manifest, given={kind: first})
    puppet.wait()
    puppet.give(**{kind: second}).wait()
    return puppet.child(kind)


@pytest.mark.slow
def test_a_new_version_of_a_childs_kind_is_no_drift(space, puppeteer, monkeypatch):
    def applied_in():
        return puppet.child("Gadget")["metadata"]["managedFields"][0]["apiVersion"]

    given = {"Gadget": {"spec": {"left": "a", "set": ["b"]}}}
    puppet = Puppet(space, reconcile=apply_the_manifest, given=given)
    puppet.wait()
    puppeteer.stop()
    monkeypatch.setitem(puppeteer.env, "GADGET_VERSION", "v2")
    puppeteer.start()
    wait_for(lambda: applied_in().endswith("/v2"), "an apply in the new version")
    puppet.give(Gadget={"spec": {"set": ["b"]}}).wait()
    assert puppet.child("Gadget")["spec"] == {"set": ["b"], "count": 3}
    assert events_so_far(puppet) == set()
    puppeteer.stop()
    monkeypatch.undo()
    puppeteer.start()
    puppeteer.wait_until_ready()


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
    puppet = Puppet(space, reconcile=apply_the_manifest, given=given)
    puppet.wait()
    space.api.merge(puppet.child_path("Secret"), {"stringData": {"a": "by hand"}})
    wait_for(lambda: puppet.child("Secret")["data"] == {"a": "MQ=="}, "the repair")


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
    puppet = Puppet(space, reconcile=apply_the_manifest, given=given)
    puppet.wait("Stalled", "ChildRejected")
    puppet.delete()
