"""A parent that moves to another shard keeps all its children, and their data."""

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.generated_keys import keep_generated_keys, keys_and_their_uses
from tests.e2e.support.parents import CLAIM, Parent, call, scripted_operator
from tests.e2e.support.restoring import restore_copy
from tests.e2e.support.scripted_operator import MODELS, report

pytestmark = pytest.mark.sandbox_only("it starts operators of its own")
SHARD = "example.com/shard"
KINDS = ("ConfigMap", "PersistentVolumeClaim", "Secret")


@pytest.fixture(scope="module", autouse=True)
def shards(cluster):
    started = [
        scripted_operator(cluster, "Parent", f"-l{selector}", env={"OWNS": " ".join(KINDS)})
        for selector in (f"{SHARD}!=b", f"{SHARD}=b")
    ]
    for shard in started:
        shard.start()
    for shard in started:
        shard.wait_until_ready()
    yield started
    for shard in started:
        shard.stop()
        print(shard.log())


def move(parent, shard, **given):
    """The edit makes the new shard write a status, by which we know that it has had its pass."""
    parent.space.kubectl("label", f"parent/{parent.name}", f"{SHARD}={shard}", "--overwrite")
    return parent.give(shard=shard, **given).wait()


async def make_calls_and_report_children(parent, writer):
    for verb, kind, argument, options in parent.given.get("calls", ()):
        await getattr(writer, verb)(MODELS[kind], argument, **options)
    if parent.given.get("prune"):
        await writer.prune()
    kinds = parent.given.get("list", ())
    found = {kind: len(await writer.children(MODELS[kind])) for kind in kinds}
    await report(writer, found=found)


@pytest.fixture
def parent(space):
    """It has a kept claim, a ConfigMap and a Secret, which no pass applies any more."""
    calls = [
        call("apply", "PersistentVolumeClaim", CLAIM, keep=True),
        call("apply", "ConfigMap", {}),
        call("create", "Secret", {}),
    ]
    parent = Parent(space, reconcile=make_calls_and_report_children, given={"calls": calls})
    parent.wait()
    parent.give().wait()
    return parent


@pytest.mark.parametrize("keep", [True, None])
def test_a_key_follows_its_parent(space, keep):
    parent = Parent(space, reconcile=keep_generated_keys, given={"keep": keep})
    parent.wait()
    before = keys_and_their_uses(space)
    for shard in "bab":
        move(parent, shard, keep=keep)
        assert keys_and_their_uses(space) == before
        assert parent.child("Secret")["metadata"]["labels"][SHARD] == shard
    assert parent.events() == {}


def test_children_gives_the_same_and_leaves_a_copy_alone(space, parent):
    original = parent.child("ConfigMap")
    copy = restore_copy(
        space, original, name="copy", ownerReferences=original["metadata"]["ownerReferences"]
    )
    for shard in "bab":
        assert move(parent, shard, list=KINDS)["status"]["found"] == dict.fromkeys(KINDS, 1)
    assert parent.child("ConfigMap", "copy") == copy

    space.kubectl("label", f"parent/{parent.name}", f"{SHARD}-")
    wait_for(lambda: SHARD not in parent.child("Secret")["metadata"]["labels"], "the label to go")


def test_prune_deletes_the_same(parent):
    move(parent, "b", prune=True)
    assert [kind for kind in KINDS if parent.child(kind)] == ["PersistentVolumeClaim"]


def test_delete_finds_the_child(parent):
    move(parent, "b", calls=[call("delete", "Secret", parent.name)])
    assert parent.child("Secret") is None


def test_a_further_pass_over_an_unchanged_parent_costs_no_list(cluster, space, parent, shards):
    parent.give(list=["ConfigMap"]).wait()
    shards[0].wait_until_idle()
    mark, passes = cluster.audit.mark(), shards[0].metric("reconciles_total")
    space.kubectl("annotate", f"configmap/{parent.name}", "note=1")
    wait_for(lambda: shards[0].metric("reconciles_total") > passes, "a pass")
    requests = cluster.audit.requests(mark)
    assert [r for r in requests if (r.agent, r.namespace) == ("parent-operator", space.name)] == []
