"""Two operators and one Lease."""

import json

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.proxy import writes
from tests.e2e.support.space import LEASE

pytestmark = [pytest.mark.sandbox_only("it signals and cuts off processes"), pytest.mark.slow]


@pytest.fixture
def pair(space, start_operator, proxy):
    """A leader behind the proxy, a standby, and a settled Foo."""
    leader = start_operator(*space.election, via=proxy)
    space.create_ready()
    standby = start_operator(*space.election)
    assert (leader.metric("leader"), standby.metric("leader")) == (1, 0)
    return leader, standby


def wait_to_lead(operator):
    wait_for(lambda: operator.metric("leader"), "a take-over")


def writes_to_objects(operator):
    return operator.metric("writes_total") - operator.metric("writes_total", resource="leases")


@pytest.mark.parametrize(("signal", "promised"), [("SIGTERM", 3), ("SIGKILL", 20)])
def test_a_warm_standby_takes_over_and_writes_nothing(
    cluster, space, pair, timed, signal, promised
):
    leader, standby = pair
    space.edit(replicas=2)
    settled = space.ready()
    wait_for(lambda: standby.metric("foos", state="ready") == 1, "the standby's cache")
    assert standby.metric("writes_total") == 0
    mark = cluster.audit.mark()

    with timed(f"The standby leads after the leader's {signal}", promised):
        leader.stop() if signal == "SIGTERM" else leader.kill()
        wait_to_lead(standby)
    wait_for(lambda: standby.metric("reconciles_total", result="ready"), "it to have looked")
    assert (space.get(), writes_to_objects(standby)) == (settled, 0)
    assert not any(
        r.agent == "foo-operator" and r.verb == "list" for r in cluster.audit.requests(mark)
    )
    assert space.api.get(space.lease_path)["spec"]["leaseTransitions"] == 1
    space.edit(replicas=1)
    space.ready()


def test_sigterm_gives_the_lease_back(space, start_operator):
    operator = start_operator(*space.election)
    wait_to_lead(operator)
    operator.stop()
    assert not space.api.get(space.lease_path)["spec"].get("holderIdentity")


@pytest.mark.parametrize("who", ["an administrator", "the operator's account"])
def test_a_process_without_the_flag_exits_beside_a_leader(cluster, space, start_operator, who):
    """An administrator finds the Lease in any namespace, and the account only in its own."""
    lease = LEASE.path("foo-system", "foo-operator")
    leader = start_operator(
        "--leader-elect", "--lease-namespace=foo-system", "--namespace=kube-public"
    )
    wait_to_lead(leader)
    space.create()

    config = json.loads(cluster.kubeconfig.read_text())
    if who == "the operator's account":
        config = json.loads(cluster.kubeconfig_for("foo-system", "foo-operator").read_text())
        config["contexts"][0]["context"]["namespace"] = "foo-system"
    (kubeconfig := cluster.folder / f"{space.name}.kubeconfig").write_text(json.dumps(config))
    options = {"env": {"KUBECONFIG": str(kubeconfig)}, "short_timeouts": False}
    second = start_operator(ready=False, **options)
    assert second.process.wait(60) == 1
    assert space.api.get(lease)["spec"]["holderIdentity"] in second.log()
    assert "--leader-elect --lease-name" in second.log()
    assert space.child() is None

    leader.kill()  # Its name stays in the Lease.
    start_operator(**options)
    space.ready()
    space.api.delete(lease)


def test_a_leader_cut_off_from_its_lease_stops_first(space, pair, proxy):
    leader, standby = pair
    proxy.hold(lambda request: "leases" in request.path)
    wait_to_lead(standby)

    def logged_at(operator, text):
        return next(line.split()[0] for line in operator.log().splitlines() if text in line)

    assert logged_at(leader, "Lost Lease") < logged_at(standby, "Leading")
    before = writes_to_objects(leader)
    space.edit(replicas=2)
    space.ready()
    assert writes_to_objects(leader) == before
    leader.wait_until_unready("Lease")

    proxy.heal()
    standby.stop()
    space.edit(replicas=3)
    assert space.ready()["status"]["replicas"] == 3


def test_a_deposed_leader_does_not_stay_unready_over_its_old_failures(space, pair, proxy):
    leader, standby = pair
    proxy.refuse(500, writes("/status"))
    space.edit(replicas=2)
    leader.wait_until_unready("Cannot write a status")
    proxy.refuse(500, writes("leases"))
    wait_to_lead(standby)
    proxy.heal()
    space.ready()
    leader.wait_until_ready()


def test_a_paused_leader_does_not_finish_its_reconcile(space, pair, proxy):
    leader, standby = pair
    proxy.hold(writes("deployments"))
    space.edit(replicas=2)
    wait_for(lambda: proxy.held, "the child write to be under way")
    status_writes = leader.metric("writes_total", resource="foos/status")
    leader.pause()
    proxy.heal()
    wait_to_lead(standby)
    space.edit(replicas=3)
    space.ready()

    leader.resume()
    leader.wait_until_logged("Lost Lease")
    assert leader.metric("writes_total", resource="foos/status") == status_writes
    assert space.child()["spec"]["replicas"] == 3


def test_a_deleted_lease_makes_no_second_leader(space, pair):
    leader, standby = pair
    path = space.lease_path
    holder = space.api.get(path)["spec"]["holderIdentity"]
    space.api.delete(path)
    assert wait_for(lambda: space.api.find(path), "a new Lease")["spec"]["holderIdentity"] == holder
    assert (leader.metric("leader"), standby.metric("leader")) == (1, 0)
