"""We remove only what we applied, and a refused manifest changes nothing."""

import base64
import json

import pytest

from specstatus import Model
from specstatus.kinds import ConfigMap, Deployment, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, running_scripted_operator
from tests.e2e.support.restoring import restore
from tests.e2e.support.scripted_operator import MODELS, USUALLY_OWNED, report
from tests.e2e.support.space import APPLY, container

pytestmark = pytest.mark.sandbox_only("it starts an operator of its own")


@pytest.fixture(scope="module", autouse=True)
def parent_operator(cluster):
    yield from running_scripted_operator(cluster, env={"OWNS": f"{USUALLY_OWNED} Job Gateway"})


async def apply_what_is_given(parent, writer):
    for kind, manifest in parent.given.items():
        await writer.apply(MODELS[kind], manifest)
    await writer.prune()
    await report(writer)


def parent_of(space, name=None, **manifests):
    parent = Parent(space, reconcile=apply_what_is_given, given=manifests, name=name)
    parent.wait()
    return parent


def add_theirs(parent, kind, **patch):
    return parent.api.merge(parent.child_path(kind), patch, fieldManager="them")


def values(secret):
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}


def pods(**fields):
    labels = {"app": "a"}
    pod = {"containers": [{"name": "main", "image": "app", **fields}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}}


def test_a_secret_that_would_grow_too_large_stays_as_it_was(space):
    parent = parent_of(space, Secret={"stringData": {"ours": "small"}})
    before = add_theirs(parent, "Secret", stringData={"one": "x" * 300_000, "two": "y" * 300_000})
    parent.give(Secret={"stringData": {"ours": "z" * 600_000}}).wait("Stalled", "ChildRejected")
    assert parent.child("Secret") == before
    parent.delete()


@pytest.mark.parametrize(
    ("kind", "good", "theirs", "refused"),
    [
        (
            "Secret",
            {"stringData": {"ours": "1"}},
            {"stringData": {"theirs": "2"}},
            {"stringData": {"ours": "1", "not a key": "1"}},
        ),
        ("Gadget", {"spec": {}}, {"spec": {"right": "b"}}, {"spec": {"left": "a"}}),
        (
            "Gadget",
            {"spec": {"text": "old", "filled": {"a": "1"}}},
            {"spec": {"right": "b"}},
            {"spec": {"text": "new", "filled": {}}},
        ),
        (
            "Deployment",
            pods(),
            {"spec": {"minReadySeconds": 3}},
            {"spec": pods()["spec"] | {"replicas": -1}},
        ),
    ],
    ids=["an invalid key", "their field excludes ours", "an emptied map", "a workload"],
)
def test_a_refused_manifest_writes_nothing(cluster, space, kind, good, theirs, refused):
    parent = parent_of(space, **{kind: good})
    add_theirs(parent, kind, **theirs)
    mark = cluster.audit.mark()
    parent.give(**{kind: refused}).wait("Stalled", "ChildRejected")
    writes = [
        request
        for request in cluster.audit.requests(mark)
        if (request.agent, request.name) == ("parent-operator", parent.name)
        if request.is_write and request.resource != "parents/status" and "dryRun" not in request.uri
    ]
    assert {write.code for write in writes} <= {409, 422}


@pytest.mark.parametrize("kind", ["Secret", "ConfigMap"])
def test_a_restored_child_keeps_their_key_when_our_last_one_goes(space, kind):
    restore(space, kind, "a", data={"ours": "MQ==", "theirs": "Mg=="})
    parent = parent_of(space, "a", **{kind: {"data": {"ours": "MQ=="}}})
    parent.give(**{kind: {}}).wait()
    assert parent.child(kind)["data"] == {"theirs": "Mg=="}


def test_a_restored_custom_child_keeps_their_field_when_our_block_goes(space):
    restore(space, "Gadget", "a", spec={"left": "ours", "text": "theirs"})
    parent = parent_of(space, "a", Gadget={"spec": {"left": "ours"}})
    parent.give(Gadget={}).wait()
    assert parent.child("Gadget")["spec"] == {"text": "theirs", "count": 3}


def test_a_restored_empty_list_costs_no_write_at_a_restart(cluster, space, parent_operator):
    spec = {"left": "ours", "keyed": [], "set": []}
    restore(space, "Gadget", "a", spec=spec)
    parent_of(space, "a", Gadget={"spec": spec})
    parent_operator.stop()
    mark = cluster.audit.mark()
    parent_operator.start()
    parent_operator.wait_until_idle()
    assert space.writes(mark, agent=parent_operator.agent) == []


@pytest.mark.parametrize("ours", [["a"], None])
def test_a_list_that_somebody_has_emptied_is_put_back(space, ours):
    parent = parent_of(space, Gadget={"spec": {"free": {"list": ours}}})
    add_theirs(parent, "Gadget", spec={"free": {"list": []}})
    wait_for(lambda: "DriftRepaired" in parent.events(), "the repair")
    assert parent.child("Gadget")["spec"]["free"] == {"list": ours}


def test_a_key_that_nobody_owns_stays_when_our_last_one_goes(space):
    parent = parent_of(space, Secret={"stringData": {"ours": "1"}})
    # The server records the owner of stringData, which it does not store.
    theirs = {"apiVersion": "v1", "kind": "Secret", "stringData": {"theirs": "2"}}
    space.api.request("PATCH", parent.child_path("Secret"), theirs, APPLY, fieldManager="them")
    parent.give(Secret={}).wait()
    assert values(parent.child("Secret")) == {"theirs": "2"}


def test_what_comes_with_a_drift_stays_in_a_kind_that_holds_data(space):
    parent = parent_of(space, Gadget={"spec": {"nested": {"a": {"ours": 1}}}})
    add_theirs(parent, "Gadget", spec={"nested": {"a": {"ours": 2, "theirs": 3}}})
    wait_for(lambda: "DriftRepaired" in parent.events(), "the repair")
    assert parent.child("Gadget")["spec"]["nested"] == {"a": {"ours": 1, "theirs": 3}}


def test_our_item_stays_while_it_holds_their_value(space):
    parent = parent_of(space, Gadget={"spec": {"nested": {"a": {"ours": 1}, "b": {}}}})
    before = add_theirs(parent, "Gadget", spec={"nested": {"a": {"theirs": 2}}})
    parent.give(Gadget={"spec": {"nested": {"b": {}}}})
    assert "spec.nested.a.theirs" in parent.message("Stalled", "FieldInUse")
    assert parent.child("Gadget") == before

    add_theirs(parent, "Gadget", spec={"nested": {"a": {"theirs": None}}})
    parent.wait()
    assert parent.child("Gadget")["spec"]["nested"] == {"b": {}}


def test_of_their_fields_only_the_one_that_excludes_ours_goes(space):
    parent = parent_of(space, Deployment=pods())
    space.kubectl("set", "resources", f"deploy/{parent.name}", "--limits=cpu=1,memory=1Gi")
    parent.give(Deployment=pods(resources={"requests": {"memory": "2Gi"}})).wait()
    resources = container(parent.child("Deployment"))["resources"]
    assert resources == {"limits": {"cpu": "1"}, "requests": {"memory": "2Gi"}}


@pytest.mark.parametrize("flags", [[], ["--show-managed-fields"]])
def test_prune_spares_a_copy_and_logs_what_it_deletes(space, parent_operator, flags):
    parent = parent_of(space, ConfigMap={"data": {"a": "1"}})
    copy = json.loads(space.kubectl("get", f"cm/{parent.name}", "-o=json", *flags).stdout)
    copy["metadata"] |= {"name": "kept", "resourceVersion": None, "uid": None}
    passes = parent_operator.metric("reconciles_total")
    space.kubectl("create", body=copy)
    wait_for(lambda: parent_operator.metric("reconciles_total") > passes, "the copy to be seen")
    parent.give().wait()
    assert parent.child("ConfigMap") is None
    assert parent.child("ConfigMap", "kept")["data"] == {"a": "1"}
    assert f"Deleted ConfigMap {parent.name}." in parent_operator.log()


def test_an_emptied_list_stays_in_a_custom_kind_of_a_kubernetes_group(space):
    parent = parent_of(space, Gateway={"spec": {"listeners": [{"name": "a"}]}})
    parent.give(Gateway={"spec": {"listeners": []}}).wait()
    assert parent.child("Gateway").get("spec") == {"listeners": []}


async def copy_the_password(parent, writer):
    password = (await writer.read(Secret, "source")).data["password"]
    await writer.apply(Secret, {"stringData": {"password": password}})
    await writer.apply(ConfigMap, {"data": {"text": password}, "binaryData": {"raw": password}})
    await report(writer)


def test_bytes_are_stored_as_they_are(space):
    def set_source(password):
        data = {"password": base64.b64encode(password).decode()}
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "source"}, "data": data}
        space.kubectl("apply", body=body)
        return data

    stored = set_source("pässword".encode())
    parent = Parent(space, reconcile=copy_the_password)
    parent.wait()
    assert parent.child("Secret")["data"] == stored
    assert parent.child("ConfigMap")["data"] == {"text": "pässword"}
    assert parent.child("ConfigMap")["binaryData"] == {"raw": stored["password"]}

    stored = set_source(b"\xff not UTF-8")
    assert "The key text of a ConfigMap's data" in parent.message("Stalled", "InternalError")
    assert parent.child("Secret")["data"] == stored


def test_a_secrets_metadata_does_not_depend_on_its_values(space):
    def annotations_and_labels():
        metadata = parent.child("Secret")["metadata"]
        return metadata.get("annotations"), metadata["labels"]

    parent = parent_of(space, Secret={"stringData": {"password": "one"}})
    before = annotations_and_labels()
    parent.give(Secret={"stringData": {"password": "two"}}).wait()
    assert values(parent.child("Secret")) == {"password": "two"}
    assert annotations_and_labels() == before


def test_a_restored_secret_loses_an_old_hash(space):
    annotations = {"parents.example.com/manifest-hash": "0123", "theirs": "kept"}
    restore(space, "Secret", "a", metadata={"annotations": annotations}, data={"a": "MQ=="})
    parent = parent_of(space, "a", Secret={"data": {"a": "MQ=="}})
    assert parent.child("Secret")["metadata"]["annotations"] == {"theirs": "kept"}


def test_a_secret_follows_a_change_made_while_the_operator_was_down(space, parent_operator):
    parent = parent_of(space, Secret={"stringData": {"password": "one"}})
    parent_operator.stop()
    parent.give(Secret={"stringData": {"password": "two"}})
    parent_operator.start()
    parent.wait()
    assert values(parent.child("Secret")) == {"password": "two"}


class Variable(Model, frozen=True):
    name: str


async def pass_sets(parent, writer):
    words = frozenset(parent.given["words"])
    await writer.apply(Deployment, pods(args=words, env=frozenset(map(Variable, words))))
    await report(writer)


def test_a_set_has_a_fixed_order(space):
    parent = Parent(space, reconcile=pass_sets, given={"words": list("hgfedcba")})
    parent.wait()
    main = container(parent.child("Deployment"))
    assert main["args"] == [variable["name"] for variable in main["env"]] == list("abcdefgh")


def test_a_service_that_stays_headless_is_stalled_until_it_is_deleted(space):
    ports = [{"port": 80}]
    parent = parent_of(space, Service={"spec": {"ports": ports, "clusterIP": "None"}})
    parent.give(Service={"spec": {"ports": ports}})
    assert "spec.clusterIP" in parent.message("Stalled", "ChildRejected")
    space.api.delete(parent.child_path("Service"))
    parent.wait()
    assert parent.child("Service")["spec"]["clusterIP"] != "None"


def test_an_immutable_field_is_named_without_its_value(space):
    def job(image):
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": image}]}
        return {"spec": {"suspend": True, "template": {"spec": pod}}}

    parent = parent_of(space, Job=job("one"))
    message = parent.give(Job=job("two")).message("Stalled", "ChildRejected")
    assert message == f'Job.batch "{parent.name}" is invalid: spec.template: field is immutable'


def test_generate_name_gets_one_warning(space, parent_operator):
    for _ in range(2):
        assert parent_of(space, ConfigMap={"metadata": {"generateName": "a-"}}).child("ConfigMap")
    assert parent_operator.log().count("The generateName of a ConfigMap is ignored") == 1
