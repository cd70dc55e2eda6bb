"""Data outlives a rollback, a restore, a parent, and a move from another operator."""

import asyncio
import json
import secrets
from pathlib import Path

import pytest

from specstatus import job_state
from specstatus.kinds import ConfigMap, Job, Secret
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import CLAIM, Parent, call, running_scripted_operator
from tests.e2e.support.restoring import restore_copy
from tests.e2e.support.scripted_operator import MODELS, USUALLY_OWNED, ParentStatus, report
from tests.e2e.support.space import POD, container, env

pytestmark = pytest.mark.sandbox_only("it starts an operator of its own")
TTL = "ttlSecondsAfterFinished"


@pytest.fixture(scope="module", autouse=True)
def parent_operator(cluster):
    yield from running_scripted_operator(
        cluster, env={"OWNS": f"{USUALLY_OWNED} Job PersistentVolumeClaim"}
    )


async def make_the_given_calls(parent, writer):
    for verb, kind, argument, options in parent.given["calls"]:
        await getattr(writer, verb)(MODELS[kind], argument, **options)
    if parent.given.get("prune", True):
        await writer.prune()
    children = [child for model in (Secret, ConfigMap) for child in await writer.children(model)]
    await report(writer, found={"children": [child.metadata.name for child in children]})


def start(space, *calls, name=None):
    parent = Parent(space, reconcile=make_the_given_calls, given={"calls": calls}, name=name)
    parent.wait()
    return parent


def release(parent, *calls, **given):
    """Returns the names that `children` then gives."""
    parent.give(calls=calls, once=secrets.token_hex(4), **given)
    return parent.wait()["status"]["found"]["children"]


def references(child):
    return [owner["uid"] for owner in child["metadata"].get("ownerReferences", ())]


def password():
    return {"stringData": {"password": secrets.token_hex()}}


def test_prune_spares_a_claim_and_says_so_once(space):
    parent = start(space, call("apply", "PersistentVolumeClaim", CLAIM))
    claim = parent.child("PersistentVolumeClaim")
    for _ in range(2):
        release(parent)
    assert "deletionTimestamp" not in parent.child("PersistentVolumeClaim")["metadata"]
    event = wait_for(lambda: parent.events().get("NotPruned"), "the Event")
    assert (event["count"], "writer.delete" in event["message"]) == (1, True)
    assert parent.child("PersistentVolumeClaim")["metadata"]["uid"] == claim["metadata"]["uid"]

    release(parent, call("delete", "PersistentVolumeClaim", parent.name))
    space.wait_gone(parent.child_path("PersistentVolumeClaim"))


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_a_kept_child_outlives_prune_and_its_parent(space, verb):
    manifest = password()
    first = start(space, call(verb, "Secret", manifest, keep=True), name="a")
    kept = first.child("Secret")
    assert (references(kept), release(first)) == ([], ["a"])
    space.kubectl("delete", "parent/a", "--cascade=foreground")

    second = start(space, name="a")
    assert release(second) == ["a"]
    release(second, call(verb, "Secret", password() if verb == "create" else manifest, keep=True))
    assert second.child("Secret") == kept
    assert release(second, call("delete", "Secret", "a")) == []
    assert second.child("Secret") is None


@pytest.mark.parametrize("first", ["create", "apply"])
@pytest.mark.parametrize("then", ["create", "apply"])
def test_only_an_explicit_keep_changes_the_reference(space, first, then):
    manifest = {"data": {"a": "1"}}
    parent = start(space, call(first, "ConfigMap", manifest))
    uid = parent.child("ConfigMap")["metadata"]["uid"]
    for verb, keep, owners in [(then, True, []), (first, None, []), (first, False, [parent.uid])]:
        assert release(parent, call(verb, "ConfigMap", manifest, keep=keep)) == [parent.name]
        child = parent.child("ConfigMap")
        assert (references(child), child["metadata"]["uid"]) == (owners, uid)
        assert child["data"] == {"a": "1"}
    assert release(parent) == []


def test_a_kept_child_is_repaired_and_a_copy_of_it_is_not_ours(space):
    parent = start(space, call("apply", "ConfigMap", {"data": {"a": "1"}}, keep=True))
    space.kubectl("label", f"cm/{parent.name}", "parents.example.com/parent-")
    wait_for(lambda: "DriftRepaired" in parent.events(), "the repair")
    copy = restore_copy(space, parent.child("ConfigMap"), name="copy")
    assert release(parent, call("delete", "ConfigMap", "copy")) == [parent.name]
    assert parent.child("ConfigMap", "copy") == copy


def test_keep_holds_beside_a_refused_manifest(space):
    parent = start(space, call("apply", "PersistentVolumeClaim", CLAIM))
    before = parent.child("PersistentVolumeClaim")["spec"]
    refused = {"spec": CLAIM["spec"] | {"accessModes": ["ReadWriteMany"]}}
    parent.give(calls=[call("apply", "PersistentVolumeClaim", refused, keep=True)])
    parent.wait("Stalled", "ChildRejected")
    space.kubectl("delete", f"parent/{parent.name}", "--cascade=foreground")
    claim = parent.child("PersistentVolumeClaim")
    assert (claim["spec"], "deletionTimestamp" in claim["metadata"]) == (before, False)


async def stop_keeping_when_told(parent, writer):
    folder = Path(parent.given["folder"])
    (folder / "started").touch()
    while not (folder / "go on").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    try:
        await getattr(writer, parent.given["verb"])(Secret, {}, keep=False)
    finally:
        (folder / "ended").touch()


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_a_kept_child_gets_no_owner_that_has_gone(space, tmp_path, verb):
    parent = start(space, call(verb, "Secret", {}, keep=True))
    before = parent.child("Secret")
    parent.switch_to(stop_keeping_when_told, folder=str(tmp_path), verb=verb)
    wait_for((tmp_path / "started").exists, "the pass to start")
    space.kubectl("delete", f"parent/{parent.name}", "--cascade=orphan")
    (tmp_path / "go on").touch()
    wait_for((tmp_path / "ended").exists, "the pass to end")
    assert parent.child("Secret") == before


async def prune_and_then_apply(parent, writer):
    await writer.prune()
    await writer.apply(ConfigMap, {"data": {"a": "1"}})
    await report(writer)


def test_a_prune_that_comes_too_early_stalls_and_does_not_loop(space):
    parent = Parent(space, reconcile=prune_and_then_apply)
    wait_for(lambda: "InternalError" in parent.give(once=secrets.token_hex()).events(), "a stall")
    uid = parent.child("ConfigMap")["metadata"]["uid"]
    assert "Call it last" in parent.give().message("Stalled", "InternalError")
    assert parent.child("ConfigMap")["metadata"]["uid"] == uid


def test_name_taken_says_whom_a_child_is_kept_for(space):
    named = call("create", "Secret", {"metadata": {"name": "shared"}}, keep=True)
    start(space, named, name="first")
    second = Parent(space, reconcile=make_the_given_calls, given={"calls": [named]})
    assert second.message("Stalled", "NameTaken").endswith("it is kept for first.")


def test_name_taken_gives_the_labels_that_hand_an_object_over(space):
    space.kubectl("create", "secret", "generic", "a", "--from-literal=password=mine")
    calls = [call("create", "Secret", password())]
    parent = Parent(space, reconcile=make_the_given_calls, given={"calls": calls}, name="a")
    labels = parent.message("Stalled", "NameTaken").partition("with the labels ")[2]
    space.kubectl("label", "secret/a", *labels.split())
    parent.wait()
    assert parent.child("Secret")["data"] == {"password": "bWluZQ=="}


def test_empty_owner_references_get_one_warning_that_names_keep(space, parent_operator):
    for _ in range(2):
        start(space, call("apply", "Secret", {"metadata": {"ownerReferences": []}}))
    assert parent_operator.log().count("pass keep=True") == 1


@pytest.mark.parametrize("verb", ["create", "apply"])
@pytest.mark.parametrize("options", [{}, {"keep": True}], ids=["owned", "kept"])
def test_a_restored_child_is_among_the_children_once_it_is_named(space, verb, options):
    named = call(verb, "Secret", password(), **options)
    old = start(space, named, name="a")
    backup = old.child("Secret")
    release(old, call("delete", "Secret", "a"))
    space.kubectl("delete", "parent/a")

    new = start(space, name="a")
    owners = [owner | {"uid": new.uid} for owner in backup["metadata"].get("ownerReferences", ())]
    restore_copy(space, backup, ownerReferences=owners)
    assert release(new) == []
    assert release(new, named) == ["a"]
    assert new.child("Secret")["data"] == backup["data"]


@pytest.mark.parametrize("is_named", [True, False])
def test_a_reference_follows_the_parents_version(space, is_named):
    named = call("create", "Secret", password())
    parent = start(space, named)
    release(parent, *[named] * is_named, prune=False)
    [owner] = parent.child("Secret")["metadata"]["ownerReferences"]
    as_stored = {"ownerReferences": [owner | {"apiVersion": "parents.example.com/v1alpha1"}]}
    space.api.merge(
        parent.child_path("Secret"), {"metadata": as_stored}, fieldManager="parent-operator"
    )
    wait_for(lambda: parent.child("Secret")["metadata"]["ownerReferences"] == [owner], "v1")


def job(image, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
    return {"spec": {"template": {"spec": pod}, **spec}}


async def run_a_job_until_told(parent, writer):
    if parent.given.get("is_done"):
        await report(writer)
        return
    manifest = job(parent.metadata.name, **parent.given["spec"])
    made = await getattr(writer, parent.given["verb"])(Job, manifest)
    await writer.write_status(made.obstacle or job_state(made.child), ParentStatus())


@pytest.mark.parametrize("verb", ["create", "apply"])
def test_a_jobs_ttl_starts_only_when_a_ready_pass_no_longer_names_it(cluster, space, verb):
    given = {"verb": verb, "spec": {TTL: 0}}
    parent = Parent(space, reconcile=run_a_job_until_told, given=given)
    uid = wait_for(lambda: parent.child("Job"), "the Job")["metadata"]["uid"]
    assert TTL not in parent.child("Job")["spec"]
    cluster.node.complete(parent.name)
    parent.wait()

    # As an earlier release has stored it.
    space.api.merge(parent.child_path("Job"), {"spec": {TTL: 600}}, fieldManager="parent-operator")
    wait_for(lambda: TTL not in parent.child("Job")["spec"], "the TTL to be held back")
    assert parent.child("Job")["metadata"]["uid"] == uid
    parent.give(is_done=True)
    space.wait_gone(parent.child_path("Job"))


async def run_a_job_until_its_success_is_recorded(parent, writer):
    if parent.status.found:
        await report(writer, found=parent.status.found)
        return
    made = await writer.create(Job, job(parent.metadata.name, **{TTL: 0}))
    state = made.obstacle or job_state(made.child)
    found = {"isDone": True} if state.type == "Ready" else None
    await writer.write_status(state, ParentStatus(found=found))


def test_a_jobs_ttl_starts_after_the_pass_that_records_its_success(cluster, space):
    parent = Parent(space, reconcile=run_a_job_until_its_success_is_recorded)
    wait_for(lambda: parent.child("Job"), "the Job")
    cluster.node.complete(parent.name)
    parent.wait()
    space.wait_gone(parent.child_path("Job"))


@pytest.mark.parametrize("verb", ["create", "apply"])
@pytest.mark.parametrize("keep", [True, None])
def test_a_job_that_is_named_again_with_no_ttl_loses_ours(space, verb, keep):
    parent = start(space, call(verb, "Job", job("app", suspend=True, **{TTL: 600})))
    release(parent, prune=False)
    wait_for(lambda: TTL in parent.child("Job")["spec"], "the TTL to be set")
    release(parent, call(verb, "Job", job("app", suspend=True), keep=keep))
    assert TTL not in parent.child("Job")["spec"]
    assert "ttl-seconds-after-finished" not in str(parent.child("Job")["metadata"]["annotations"])


def test_a_ttl_from_somebody_else_gets_one_warning(space, parent_operator):
    for _ in range(2):
        parent = start(space, call("create", "Job", job("app", suspend=True)))
        space.api.merge(parent.child_path("Job"), {"spec": {TTL: 600}})
        release(parent, call("create", "Job", job("app", suspend=True)))
    assert parent_operator.log().count("it will run again") == 1


def pods(image="app", variables=(), **spec):
    main = {"name": "main", "image": image} | ({"env": variables} if variables else {})
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [main]}}
    return {"spec": {"selector": {"matchLabels": {"app": "a"}}, "template": template, **spec}}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize("left_out", [{}, {"replicas": None}], ids=["absent", "null"])
def test_a_count_that_leaves_the_manifest_stays_until_another_sets_it(space, kind, left_out):
    def count_after(**spec):
        release(parent, call("apply", kind, pods(**spec)))
        return parent.child(kind)["spec"]["replicas"]

    parent = start(space, call("apply", kind, pods(replicas=3)))
    assert count_after(**left_out) == 3
    assert count_after(**left_out, minReadySeconds=1) == 3
    space.kubectl("scale", f"{kind}/{parent.name}", "--replicas=2")
    assert count_after(**left_out) == 2
    assert parent.events() == {}
    assert count_after(replicas=0) == 0
    assert count_after(**left_out) == 1  # No autoscaler scales from 0.


def create_as_the_earlier_operator(parent, kind, manifest):
    owner = {"apiVersion": parent.kind.api_version, "kind": "Parent", "name": parent.name}
    owners = [owner | {"uid": parent.uid, "controller": True}]
    body = manifest | {"metadata": {"name": parent.name, "ownerReferences": owners}}
    path = MODELS[kind].KIND.path(parent.space.name)
    return parent.api.create(path, body, fieldManager="earlier")


def test_a_move_from_another_operator_with_the_same_manifest_changes_no_spec(space):
    parent = start(space)
    create_as_the_earlier_operator(parent, "Deployment", pods(variables=env(A="1"), replicas=2))
    wait_for(lambda: len(space.list(POD)) == 2, "the pods")
    before = parent.child("Deployment")["spec"]
    release(parent, call("apply", "Deployment", pods(variables=env(A="1"))))
    assert parent.child("Deployment")["spec"] == before


def test_a_move_removes_what_the_earlier_operator_set_and_nothing_of_others(space):
    parent = start(space)
    create_as_the_earlier_operator(parent, "Deployment", pods(variables=env(OLD="1"), replicas=0))
    create_as_the_earlier_operator(parent, "Service", {"spec": {"ports": [{"port": 80}]}})
    space.kubectl("set", "env", f"deploy/{parent.name}", "THEIRS=1")
    address = parent.child("Service")["spec"]["clusterIP"]
    service = call("apply", "Service", {"spec": {"ports": [{"port": 81}]}})
    release(parent, call("apply", "Deployment", pods(replicas=0)), service)
    assert container(parent.child("Deployment"))["env"] == env(THEIRS="1")
    spec = parent.child("Service")["spec"]
    assert ([port["port"] for port in spec["ports"]], spec["clusterIP"]) == ([81], address)


def test_a_move_with_a_refused_manifest_changes_no_content_until_it_is_corrected(space):
    parent = start(space)
    before = create_as_the_earlier_operator(parent, "Service", {"spec": {"ports": [{"port": 80}]}})
    parent.give(calls=[call("apply", "Service", {"spec": {"ports": [{"port": -1}]}})])
    parent.wait("Stalled", "ChildRejected")
    assert parent.child("Service")["spec"] == before["spec"]

    release(parent, call("apply", "Service", {"spec": {"ports": [{"port": 81}]}}))
    assert [port["port"] for port in parent.child("Service")["spec"]["ports"]] == [81]


def test_after_downtime_only_the_drift_is_put_back(space, parent_operator):
    parent = start(space, call("apply", "Deployment", pods(replicas=0)))
    target = f"deploy/{parent.name}"
    space.kubectl("set", "env", target, "THEIRS=1")
    space.kubectl("set", "resources", target, "--limits=memory=1Gi")
    right = parent.child("Deployment")["spec"]
    parent_operator.stop()
    space.kubectl("set", "image", target, "main=other")
    parent_operator.start()
    wait_for(lambda: "DriftRepaired" in parent.events(), "the repair")
    assert parent.child("Deployment")["spec"] == right


def test_after_downtime_an_undo_to_a_revision_without_a_hash_is_undone_whole(
    space, parent_operator
):
    def revision():
        annotations = parent.child("Deployment")["metadata"].get("annotations", {})
        return annotations.get("deployment.kubernetes.io/revision")

    parent = start(space)
    create_as_the_earlier_operator(parent, "Deployment", pods("old", env(OLD="1"), replicas=0))
    wait_for(revision, "the first revision")
    release(parent, call("apply", "Deployment", pods("new", replicas=0)))
    wait_for(lambda: revision() == "2", "the second revision")
    right = parent.child("Deployment")["spec"]
    parent_operator.stop()
    space.kubectl("rollout", "undo", f"deploy/{parent.name}")
    assert "manifest-hash" not in json.dumps(parent.child("Deployment"))
    parent_operator.start()
    wait_for(lambda: "DriftRepaired" in parent.events(), "the repair")
    assert parent.child("Deployment")["spec"] == right
