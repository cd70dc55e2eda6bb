"""A cluster-scoped kind with a finalizer, and with children in any namespace."""

import pytest

from specstatus import reconciling
from specstatus.kinds import ConfigMap
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent
from tests.e2e.support.proxy import writes
from tests.e2e.support.scripted_operator import MODELS, report

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("cluster_parent_operator"),
]
OURS, THEIRS = "parents.example.com/clusterparent-operator", "example.com/hold"


async def note_the_pass(cluster_parent, writer):
    print(
        f"{cluster_parent.metadata.name}: pass with {list(cluster_parent.metadata.finalizers)}",
        flush=True,
    )
    await report(writer)


async def note_the_farewell(cluster_parent, writer):
    print(f"{cluster_parent.metadata.name}: farewell", flush=True)


@pytest.fixture
def new_cluster_parent(space):
    """A namespace's end does not remove them, so this does."""
    made = []

    def make(reconcile=note_the_pass, finalize=note_the_farewell, **options):
        made.append(
            Parent(space, kind="ClusterParent", reconcile=reconcile, finalize=finalize, **options)
        )
        return made[-1]

    yield make
    for cluster_parent in made:
        if cluster_parent.api.find(cluster_parent.path):
            cluster_parent.api.merge(cluster_parent.path, {"metadata": {"finalizers": [OURS]}})
            cluster_parent.delete()
            space.wait_gone(cluster_parent.path)


def test_the_finalizer_is_on_before_the_first_pass(new_cluster_parent, cluster_parent_operator):
    cluster_parent = new_cluster_parent(finalizers=[THEIRS])
    assert cluster_parent.wait()["metadata"]["finalizers"] == [THEIRS, OURS]
    passes = {
        line
        for line in cluster_parent_operator.log().splitlines()
        if f"{cluster_parent.name}: pass" in line
    }
    assert passes == {f"{cluster_parent.name}: pass with {[THEIRS, OURS]}"}


def test_a_finalizer_that_is_added_meanwhile_stays(space, new_cluster_parent, scripted_proxy):
    held = scripted_proxy.held
    scripted_proxy.hold(writes("clusterparents"))
    cluster_parent = new_cluster_parent()
    wait_for(lambda: scripted_proxy.held > held, "the write to be under way")
    space.api.merge(cluster_parent.path, {"metadata": {"finalizers": [THEIRS]}})
    scripted_proxy.heal()
    assert cluster_parent.wait()["metadata"]["finalizers"] == [THEIRS, OURS]


def test_finalize_is_called_once_and_lets_the_object_go(
    space, new_cluster_parent, cluster_parent_operator
):
    cluster_parent = new_cluster_parent()
    cluster_parent.wait()
    cluster_parent.delete()
    space.wait_gone(cluster_parent.path)
    assert cluster_parent_operator.log().count(f"{cluster_parent.name}: farewell") == 1


def test_anothers_finalizer_stays_and_reconcile_is_called_no_more(
    new_cluster_parent, cluster_parent_operator
):
    cluster_parent = new_cluster_parent(finalizers=[THEIRS])
    cluster_parent.wait()
    cluster_parent_operator.wait_until_idle()
    passes = cluster_parent_operator.log().count(f"{cluster_parent.name}: pass")
    cluster_parent.delete()
    assert cluster_parent.wait("Reconciling", "Deleting")["metadata"]["finalizers"] == [THEIRS]
    assert cluster_parent_operator.log().count(f"{cluster_parent.name}: pass") == passes
    cluster_parent.api.merge(cluster_parent.path, {"metadata": {"finalizers": None}})


async def wait_for_permission(cluster_parent, writer):
    if await writer.read(ConfigMap, "permission", namespace=cluster_parent.given["namespace"]):
        return None
    return reconciling("Waiting", "")


def test_a_state_from_finalize_is_reported_and_holds_the_object(space, new_cluster_parent):
    cluster_parent = new_cluster_parent(
        finalize=wait_for_permission, given={"namespace": space.name}
    )
    cluster_parent.wait()
    cluster_parent.delete()
    cluster_parent.wait("Reconciling", "Waiting")
    space.api.create(f"{space.path}/configmaps", {"metadata": {"name": "permission"}})
    space.wait_gone(cluster_parent.path)


async def make_a_namespace_with_a_config_map(cluster_parent, writer):
    await writer.apply(MODELS["Namespace"], {})
    await writer.apply(ConfigMap, {"metadata": {"namespace": cluster_parent.metadata.name}})
    await report(writer)


def test_it_owns_children_of_either_scope_and_has_its_events_in_default(space, new_cluster_parent):
    cluster_parent = new_cluster_parent(make_a_namespace_with_a_config_map)
    cluster_parent.wait()
    assert (
        cluster_parent.child("Namespace")["metadata"]["ownerReferences"][0]["uid"]
        == cluster_parent.uid
    )
    config_map = ConfigMap.KIND.path(cluster_parent.name, cluster_parent.name)
    space.api.delete(config_map)
    event = wait_for(cluster_parent.events, "the repair")["DriftRepaired"]
    assert event["metadata"]["namespace"] == "default"
    assert space.api.find(config_map)


async def name_no_namespace(cluster_parent, writer):
    await writer.apply(ConfigMap, {})


def test_a_child_needs_a_namespace(new_cluster_parent):
    message = new_cluster_parent(name_no_namespace).message("Stalled", "InternalError")
    assert "needs metadata.namespace" in message
