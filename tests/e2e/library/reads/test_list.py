"""writer.list: what it gives, when the parent runs again, and what it costs."""

import pytest

from specstatus.kinds import ConfigMap
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.proxy import watches
from tests.e2e.support.scripted_operator import report

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("parent_operator"),
]


async def report_the_list(parent, writer):
    listed = await writer.list(ConfigMap, **parent.given)
    values = [f"{found.metadata.name}={found.data.get('a')}" for found in listed]
    await report(writer, found={"listed": values})


def put(space, name, value="1", **labels):
    body = {"metadata": {"name": name, "labels": labels}, "data": {"a": value}}
    space.api.create(f"{space.path}/configmaps", body)


def change(space, name, **patch):
    space.api.merge(f"{space.path}/configmaps/{name}", patch)


def wait_until_listed(parent, *values):
    def is_listed():
        return parent.get()["status"].get("found") == {"listed": list(values)}

    wait_for(is_listed, f"the list to be {values}")


def fetches(space, mark):
    return [
        (request.verb, request.name)
        for request in space.cluster.audit.requests(mark)
        if (request.agent, request.resource) == ("parent-operator", "configmaps")
        if request.namespace == space.name
    ]


def test_the_parent_runs_again_when_an_object_joins_changes_leaves_or_goes(space):
    put(space, "b", app="web")
    put(space, "other", app="db")
    parent = Parent(space, reconcile=report_the_list, given={"selector": "app=web"})
    wait_until_listed(parent, "b=1")
    put(space, "a", app="web")
    wait_until_listed(parent, "a=1", "b=1")
    change(space, "b", data={"a": "2"})
    wait_until_listed(parent, "a=1", "b=2")
    change(space, "b", metadata={"labels": {"app": "db"}})
    wait_until_listed(parent, "a=1")
    space.api.delete(f"{space.path}/configmaps/a")
    wait_until_listed(parent)


def test_it_looks_in_the_parents_namespace_unless_another_is_named(space, new_space):
    other = new_space()
    put(space, "here")
    put(other, "there")
    parent = Parent(space, reconcile=report_the_list)
    wait_until_listed(parent, "here=1")
    wait_until_listed(parent.give(namespace=other.name), "there=1")


@pytest.mark.parametrize(
    "given",
    [{"namespace": "*"}, {"namespace": "../.."}, {"namespace": "a", "all_namespaces": True}],
)
def test_no_text_means_all_namespaces(space, given):
    parent = Parent(space, reconcile=report_the_list, given=given)
    assert "all_namespaces" in parent.message("Stalled", "InternalError")
    parent.delete()


def test_all_namespaces_are_listed_with_one_request(space, new_space):
    first, second = sorted((space, new_space()), key=lambda each: each.name)
    put(first, "z", test=space.name)
    mark = space.cluster.audit.mark()
    given = {"selector": f"test={space.name}", "all_namespaces": True}
    parent = Parent(space, reconcile=report_the_list, given=given)
    wait_until_listed(parent, "z=1")
    lists = [
        request.namespace
        for request in space.cluster.audit.requests(mark)
        if (request.agent, request.verb, request.resource)
        == ("parent-operator", "list", "configmaps")
    ]
    assert lists == [""]
    put(second, "a", test=space.name)
    wait_until_listed(parent, "z=1", "a=1")


def test_all_namespaces_are_those_that_the_process_serves(
    cluster, space, new_space, parent_operator
):
    served, other = new_space(), new_space()
    put(served, "served")
    put(other, "other")
    parent_operator.stop()
    operator = scripted_operator(cluster, "Parent", f"-n{space.name}", f"-n{served.name}")
    operator.start()
    try:
        parent = Parent(space, reconcile=report_the_list, given={"all_namespaces": True})
        wait_until_listed(parent, "served=1")
    finally:
        operator.kill()
        parent_operator.start()


def test_a_cluster_scoped_parent_lists_every_namespace(space, new_space, cluster_parent_operator):
    first, second = sorted((space, new_space()), key=lambda each: each.name)
    put(first, "z", test=space.name)
    given = {"selector": f"test={space.name}"}
    cluster_parent = Parent(space, kind="ClusterParent", reconcile=report_the_list, given=given)
    wait_until_listed(cluster_parent, "z=1")
    put(second, "a", test=space.name)
    wait_until_listed(cluster_parent, "z=1", "a=1")
    cluster_parent.delete()
    space.wait_gone(cluster_parent.path)


def test_a_first_list_is_one_request_and_a_change_fetches_only_that_object(space, parent_operator):
    names = [f"c{number:02}" for number in range(30)]
    for name in names:
        put(space, name, app="web")
    mark = space.cluster.audit.mark()
    parent = Parent(space, reconcile=report_the_list, given={"selector": "app=web"})
    wait_until_listed(parent, *(f"{name}=1" for name in names))
    put(space, "unrelated")
    change(space, "c00", data={"a": "2"})
    wait_until_listed(parent, "c00=2", *(f"{name}=1" for name in names[1:]))
    wait_for(lambda: len(fetches(space, mark)) >= 2, "the requests to be logged")
    assert fetches(space, mark) == [("list", ""), ("get", "c00")]

    parent_operator.stop()
    mark = space.cluster.audit.mark()
    parent_operator.start()
    parent_operator.wait_until_idle()
    assert wait_for(lambda: fetches(space, mark), "the list to be logged") == [("list", "")]


def test_a_list_that_fails_interrupts_the_pass(space, scripted_proxy):
    put(space, "a")
    parent = Parent(space, reconcile=report_the_list)
    wait_until_listed(parent, "a=1")
    scripted_proxy.refuse(503, lambda request: request.path == f"{space.path}/configmaps")
    status = parent.give(selector="!x").wait("Reconciling", "Retrying")["status"]
    assert status["found"] == {"listed": ["a=1"]}


def test_no_pass_runs_while_the_watch_of_a_listed_kind_is_down(
    space, scripted_proxy, parent_operator
):
    scripted_proxy.refuse(403, watches("configmaps"))
    parent_operator.wait_until_unready("403")
    put(space, "a")
    parent = Parent(space, reconcile=report_the_list)
    wait_for(lambda: parent_operator.metric("queue_depth"), "the parent to wait")
    assert parent.get()["status"] == {"observedGeneration": -1}
    scripted_proxy.heal()
    wait_until_listed(parent, "a=1")


def test_a_bad_selector_gets_one_line(space):
    parent = Parent(space, reconcile=report_the_list, given={"selector": "app: web"})
    assert "'app: web' is not a label requirement" in parent.message("Stalled", "InternalError")
    parent.delete()
