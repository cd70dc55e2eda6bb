"""Several controllers in one process, the lifespan, and kinds whose CRD may be absent."""

import os
import subprocess
import sys
from functools import partial

import pytest
import yaml

from specstatus.sandbox import wait_for
from tests.e2e.library.process import shop_operator
from tests.e2e.library.process.shop_operator import Box, Monitor, Shelf
from tests.e2e.support.space import LEASE, ROOT, conditions, is_in

pytestmark = pytest.mark.sandbox_only("it starts operators of its own")
PROGRAM = shop_operator.__file__
MONITORS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: monitors.monitors.example.com}
spec:
  group: monitors.example.com
  scope: Namespaced
  names: {kind: Monitor, plural: monitors}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
"""


@pytest.fixture(scope="module")
def manifests(cluster, tmp_path_factory):
    """Printed with a lifespan that would fail, since crd and rbac must not enter it."""
    folder, env = tmp_path_factory.mktemp("shop"), {"PYTHONPATH": str(ROOT), "SHOP": "locked"}
    for word in ("crd", "rbac"):
        printed = subprocess.check_output([sys.executable, PROGRAM, word], env=os.environ | env)
        (folder / f"{word}.yaml").write_bytes(printed)
    cluster.install(folder)
    return folder


@pytest.fixture
def start(cluster, space, start_operator, manifests):
    yield partial(
        start_operator,
        f"--namespace={space.name}",
        program=[PROGRAM],
        user={"token": cluster.service_account_token("default", "shop")},
        serves=("shelf-operator", "shelves"),
    )
    for box in space.list(Box.KIND):
        space.hold(box["metadata"]["name"], Box.KIND, held=False)


def create(space, model, name="a", **fields):
    kind = model.KIND
    body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}
    space.api.create(kind.path(space.name), body | fields)


def wait(space, model, state="Ready", reason=None, name="a"):
    def check():
        found = space.api.find(model.KIND.path(space.name, name))
        return found and is_in(found, state, reason) and found

    return wait_for(check, f"the {model.KIND.name} to be {state}")


def test_each_controller_keeps_its_own_name_under_one_account_and_lease(space, start):
    operator = start("--leader-elect", "--lease-namespace=default")
    create(space, Shelf)
    wait(space, Shelf)
    box = wait(space, Box)["metadata"]
    assert box["finalizers"] == ["shop.example.com/box-operator"]
    assert {entry["manager"] for entry in box["managedFields"]} == {
        "shelf-operator",
        "box-operator",
    }
    assert space.api.find(LEASE.path("default", "shop"))
    for name in ("ready", "leader", "reconciles_total"):
        assert operator.metric(f"shelf_operator_{name}")
        assert operator.metric(f"box_operator_{name}")
    assert operator.metric("shop_opened_total") == 1
    operator.stop()


def test_controllers_that_read_one_kind_share_its_watch(cluster, space, start):
    mark = cluster.audit.mark()
    start(short_timeouts=False)

    def lists():
        requests = cluster.audit.requests(mark)
        listed = (r.resource for r in requests if r.agent == "shop" and r.verb == "list")
        return [resource for resource in listed if resource != "leases"]

    wait_for(lambda: len(lists()) >= 4, "the lists to be logged")
    assert sorted(lists()) == ["boxes", "boxes", "configmaps", "shelves"]


def test_rbac_has_the_authors_further_permissions(cluster, manifests):
    documents = list(yaml.safe_load_all((manifests / "rbac.yaml").read_text()))
    assert {document["metadata"]["name"] for document in documents} == {"shop"}
    question = ("auth", "can-i", "get", "pods", "--subresource=log")
    assert cluster.kubectl(*question, "--as=system:serviceaccount:default:shop").stdout == "yes\n"


def test_one_controllers_trouble_stops_no_other(space, start, proxy):
    proxy.refuse(403, lambda request: request.path.endswith("/shelves"))
    operator = start(via=proxy, ready=False)
    create(space, Box)
    wait(space, Box)
    operator.wait_until_unready("403")


def test_the_lifespan_surrounds_every_pass_and_a_standby_enters_it_too(space, start):
    flags = ("--leader-elect", "--lease-namespace=default", f"--lease-name={space.name}")
    create(space, Box)
    leader = start(*flags)
    wait(space, Box)
    standby = start(*flags)
    for operator in (standby, leader):
        operator.stop()

    def said(operator):
        words = ("opening", "filling a box", "closed")
        return [line for line in operator.log().splitlines() if line in words]

    assert said(standby) == ["opening", "closed"]
    assert [said(leader)[0], *set(said(leader)[1:-1]), said(leader)[-1]] == [
        "opening",
        "filling a box",
        "closed",
    ]


def test_a_lifespan_that_fails_ends_the_process(start):
    operator = start(env={"SHOP": "locked"}, ready=False)
    assert operator.process.wait(60) == 1
    assert "the door is locked" in operator.log()


def test_sigterm_ends_a_lifespan_that_hangs(start):
    operator = start(env={"SHOP": "jammed"}, ready=False)
    operator.wait_until_logged("opening")
    assert operator.readyz() != "ok"
    operator.stop()


@pytest.mark.slow
def test_an_optional_kind_comes_and_goes(request, cluster, space, start):
    def remove_the_crd():
        cluster.kubectl("delete", "--ignore-not-found", "--wait=false", "-f-", stdin=MONITORS)

    def wait_until_monitored(expected):
        wait_for(lambda: wait(space, Shelf)["status"]["monitored"] == expected, "another pass")

    request.addfinalizer(remove_the_crd)
    operator = start()
    create(space, Shelf)
    create(space, Shelf, "insisting", spec={"alwaysMonitor": True})
    wait_until_monitored(False)
    stalled = wait(space, Shelf, "Stalled", "KindNotServed", "insisting")
    assert "monitors.monitors.example.com" in conditions(stalled)["Stalled"]["message"]

    cluster.kubectl("apply", "-f-", stdin=MONITORS)
    wait_until_monitored(True)
    wait(space, Shelf, name="insisting")
    assert len(space.list(Monitor.KIND)) == 2

    operator.stop()
    mark = cluster.audit.mark()
    operator.start()
    operator.wait_until_ready()
    wait_for(lambda: operator.metric("reconciles_total") >= 2, "a pass over each")
    assert not [r for r in cluster.audit.requests(mark) if r.is_write and "-operator" in r.agent]

    # While this one stays, the CRD is terminating, and the server refuses to create others.
    create(space, Monitor, "slow")
    space.hold("slow", Monitor.KIND)
    remove_the_crd()
    wait(space, Shelf, "Reconciling", "WaitingForKind")
    space.hold("slow", Monitor.KIND, held=False)
    wait_until_monitored(False)
    assert "ChildRejected" not in operator.log()
    wait(space, Shelf, "Stalled", "KindNotServed", "insisting")
    assert operator.readyz() == "ok"
    assert "Not ready" not in operator.log()
    assert "ERROR" not in operator.log()
