"""The API server goes away, freezes or refuses. The operator recovers in the same process."""

import itertools
import time

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.proxy import watches, writes
from tests.e2e.support.space import CRD_FILE, conditions, is_in

pytestmark = [pytest.mark.sandbox_only("it breaks connections"), pytest.mark.slow]


def test_an_outage_with_changes_in_the_gap(cluster, space, start_operator, proxy, timed):
    operator = start_operator(via=proxy)
    for name in ("edited", "childless", "deleted", "reborn"):
        space.create_ready(name)
    lost_uid = space.child("childless")["metadata"]["uid"]

    proxy.hold(lambda request: True)
    cluster.kill_api_server()
    operator.wait_until_unready()
    cluster.start_api_server()
    space.edit("edited", replicas=2)
    space.api.delete(space.child_path("childless"))
    space.delete("deleted")
    space.delete("reborn")
    space.create("reborn", replicas=0)
    mark = cluster.audit.mark()

    with timed("The API server is back, its history expired", 10):
        proxy.heal()
        assert space.ready("edited")["status"]["replicas"] == 2
        space.wait_child(lambda child: child["metadata"]["uid"] != lost_uid, "childless")
        assert space.ready("reborn")["status"]["replicas"] == 0
        space.ready("childless")
    operator.wait_until_ready()
    wait_for(lambda: operator.metric("foos") == 3, "the deleted Foo to leave the cache")
    assert any(r.agent == "foo-operator" and r.verb == "list" for r in cluster.audit.requests(mark))
    assert "deleted" not in {write.name for write in space.writes(mark)}


def test_a_start_before_the_server_is_up(cluster, space, start_operator, timed):
    user = {"token": cluster.service_account_token("foo-system", "foo-operator")}
    space.create(replicas=0)
    cluster.kill_api_server()
    try:
        operator = start_operator(ready=False, user=user)
        operator.wait_until_unready(f"Cannot reach {cluster.server}: Connection refused")
        assert operator.fetch("/healthz")[0] == 200
    finally:
        cluster.start_api_server()
    with timed("The API server comes up after the operator", 10):
        space.ready()
    assert operator.log().count("Connection refused") == 1
    assert "Traceback" not in operator.log()


def test_a_start_while_discovery_is_incomplete(space, start_operator, proxy, timed):
    proxy.hide_group("apps")
    operator = start_operator(ready=False, via=proxy)
    space.create()
    operator.wait_until_logged("kopf is not watching /apis/apps/v1/deployments")
    operator.wait_until_unready("/apis/apps/v1/deployments")
    assert space.child() is None
    with timed("Discovery becomes complete"):
        proxy.heal()
        space.ready()
    operator.wait_until_ready()


@pytest.mark.parametrize("deleted", ["before the start", "while running"])
def test_a_missing_crd(cluster, space, start_operator, timed, deleted):
    operator = None
    if deleted == "while running":
        operator = start_operator()
        space.create_ready("casualty")
    cluster.kubectl("delete", "-f", CRD_FILE)
    try:
        operator = operator or start_operator(ready=False)
        operator.wait_until_unready("does not serve foos.try.com at v1alpha1. Install its CRD")
    finally:
        cluster.install(CRD_FILE)
    with timed(f"The CRD, deleted {deleted}, is installed"):
        space.create_ready()
    operator.wait_until_ready()
    assert operator.metric("foos") == 1


def test_frozen_connections(space, start_operator, proxy, timed):
    start_operator(via=proxy)
    for name in "abcdefgh":
        space.create(name)
    for name in "abcdefgh":
        space.ready(name)
    with timed("Connections freeze without closing", 45):
        proxy.freeze()
        space.edit(replicas=2)
        assert space.ready()["status"]["replicas"] == 2


@pytest.mark.parametrize("refused", ["everything", "writes"])
@pytest.mark.parametrize("code", [429, 500])
def test_a_long_refusal(request, space, start_operator, proxy, timed, code, refused):
    operator = start_operator(via=proxy)
    space.create_ready()
    when = writes() if refused == "writes" else lambda request: True
    proxy.refuse(code, when, retry_after=1 if code == 429 else None)
    if refused == "everything":
        proxy.cut()
    space.edit(replicas=2)
    operator.wait_until_unready(f"The proxy says {code}")

    span = 120 if request.config.getoption("--default-timing") else 3
    wait_for(lambda: proxy.refused[-1] - proxy.refused[0] > span, "more refusals", 200)
    assert len(proxy.refused) < 20 + 5 * (proxy.refused[-1] - proxy.refused[0])
    if (code, refused) == (429, "writes"):
        assert min(b - a for a, b in itertools.pairwise(proxy.refused)) > 0.95
    with timed(f"{code} to {refused} for {span} s ends", 10):
        proxy.heal()
        assert space.ready()["status"]["replicas"] == 2
    operator.wait_until_ready()


def test_a_429_for_one_kind_pauses_no_other(start_operator, proxy):
    renewals = []

    def is_of_deployments(request):
        if watches("foos")(request):
            renewals.append(time.monotonic())
        return watches("deployments")(request)

    start_operator(via=proxy, short_timeouts=True)  # Its watches are renewed every 2 s.
    proxy.refuse(429, is_of_deployments, retry_after=5)
    wait_for(lambda: len(proxy.refused) > 1, "the end of a pause")
    began, ended = proxy.refused[:2]
    assert ended - began >= 5
    assert any(began + 1 < renewal < began + 5 for renewal in renewals)


@pytest.mark.parametrize("code", [409, 503])
def test_a_passing_fault_is_reconciling(space, start_operator, proxy, recorder, code):
    start_operator(via=proxy)
    proxy.refuse(code, writes("deployments"))
    space.create()
    assert conditions(space.reconciling("Retrying"))["Ready"]["message"] == f"The proxy says {code}"
    proxy.heal()
    assert not any(is_in(foo, "Stalled") for foo in recorder.written(space.ready()))
    space.event("Recovered")


def test_a_410_in_place_of_a_watch_ends_kopf_which_is_started_again(space, start_operator, proxy):
    operator = start_operator(via=proxy)
    space.create_ready()
    proxy.refuse(410, watches())
    proxy.cut()
    operator.wait_until_logged("Starting the watches again")
    space.api.delete(space.child_path())
    proxy.heal()
    space.event("DriftRepaired")
    space.ready()


def test_a_restart_of_kopf_leaves_no_watch_of_the_old_one(start_operator, proxy):
    operator = start_operator(via=proxy, short_timeouts=False)
    for _ in range(3):
        proxy.refuse(410, watches("foos"))
        proxy.cut()
        operator.wait_until_unready("Starting the watches again")
        proxy.heal()
        operator.wait_until_ready()
    wait_for(lambda: proxy.open_watches == 2, "only the two new watches to be open", 20)
    operator.stop()
    assert "Traceback" not in operator.log()


def test_nothing_is_judged_while_one_watch_is_down(space, start_operator, proxy):
    operator = start_operator(via=proxy)
    space.create_ready()
    proxy.refuse(500, lambda request: request.path == "/apis/apps/v1/deployments")
    proxy.cut()
    operator.wait_until_unready("The proxy says 500")
    space.edit_child(replicas=0)
    wiped = space.write_status()
    wait_for(lambda: operator.metric("foos", state="unobserved"), "the wipe to be seen")
    since = time.monotonic()
    wait_for(lambda: proxy.refused[-1] > since, "another attempt to watch")
    assert space.get() == wiped
    proxy.heal()
    assert space.ready()["status"]["availableReplicas"] == 1
