"""foo_operator/handlers.py under faults. The tests that it shares are marked `both_operators`."""

import json
import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.proxy import writes
from tests.e2e.support.space import (
    CRD_FILE,
    DEPLOYMENT,
    EXAMPLES,
    conditions,
    container,
    env,
    is_in,
)
from tests.e2e.support.webhook import patching, refusing, replace

pytestmark = [pytest.mark.sandbox_only("it starts processes"), pytest.mark.slow]


@pytest.fixture
def implementation():
    return "plain-kopf"


def message(foo):
    return conditions(foo)["Ready"]["message"]


def let_it_set_owners(space):
    """Most clusters let anybody do so. The sandbox refuses it unless one may also delete."""
    accounts = "--group=system:serviceaccounts:foo-system"
    space.kubectl("create", "rolebinding", "operators", "--clusterrole=edit", accounts)


def test_importing_it_needs_no_cluster_and_no_controller():
    script = "import sys, foo_operator.handlers; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], env={}, text=True).split()
    assert "foo_operator.handlers" in modules
    assert "specstatus.controller" not in modules


def test_the_probe_runs_it_and_finds_nothing():
    programs = Path(sys.executable).parent
    command = [programs / "specstatus", "probe", EXAMPLES / "foo.yaml", "--strict", "--format=json"]
    command += ['--change={"spec": {"replicas": 3}}', "--settle=2", "--rest=2"]
    command += ["--install", CRD_FILE, "--run=kopf run --standalone -A -m foo_operator.handlers"]
    env = os.environ | {"PATH": os.pathsep.join([str(programs), os.defpath])}
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run
    assert json.loads(run.stdout)["findings"] == []


def test_a_switch_restarts_no_pod_and_a_field_can_still_leave(
    space, no_operator, shared_operator, shared_plain_kopf
):
    def switch(old, new):
        old.stop()
        new.start()

    shared_operator.start()
    space.create_ready("running")
    space.create_ready("from-the-controller", replicas=0, env=env(A="1"))
    pods = space.pod_identities("running")

    switch(shared_operator, shared_plain_kopf)
    space.create_ready("from-kopf", replicas=0, env=env(A="1"))
    space.edit("from-the-controller", env=None)
    space.ready("from-the-controller")
    assert "env" not in container(space.child("from-the-controller"))

    switch(shared_plain_kopf, shared_operator)
    space.edit("from-kopf", env=None)
    space.ready("from-kopf")
    assert "env" not in container(space.child("from-kopf"))
    shared_operator.wait_until_idle()
    assert space.ready("running")["status"]["availableReplicas"] == 1
    assert space.pod_identities("running") == pods


@pytest.mark.parametrize("hanging", ["one Foo", "a namespace"])
def test_writes_that_hang_stop_no_other_foo(new_space, proxy, start_plain_kopf, hanging):
    def hangs(request):
        is_held = writes("/deployments/hanging")(request)
        if is_held:
            held.add(request.transport)
        return is_held

    held, space = set(), new_space()
    elsewhere = space if hanging == "one Foo" else new_space()
    proxy.hold(hangs)
    for number in range(1 if hanging == "one Foo" else 40):
        space.create(f"hanging-{number}", replicas=0)
    start_plain_kopf(via=proxy)
    wait_for(lambda: proxy.held, "a write to hang")

    elsewhere.create_ready(replicas=0)
    assert not any(each.is_closing() for each in held.copy()), "It waited for a timeout."


def test_a_deployment_created_at_the_same_moment_is_left_alone(space, proxy, start_plain_kopf):
    let_it_set_owners(space)
    proxy.hold(writes("/deployments/"))
    space.create()
    start_plain_kopf(via=proxy)
    wait_for(lambda: proxy.held, "the apply to be on its way")
    stranger = space.create_stranger()
    proxy.heal()

    space.wait(lambda foo: foo["status"]["observedGeneration"] == 1)
    assert "ownerReferences" not in space.child()["metadata"]
    assert space.child()["spec"] == stranger["spec"]
    space.stalled("NameTaken")


def test_a_late_apply_does_not_take_back_an_orphan(space, proxy, start_plain_kopf):
    let_it_set_owners(space)
    start_plain_kopf(via=proxy)
    space.create_ready(replicas=0)
    proxy.hold(writes("/deployments/"))
    space.edit(port=80)
    wait_for(lambda: proxy.held, "the apply to be on its way")
    space.kubectl("delete", "foo/a", "--cascade=orphan")
    proxy.heal()

    space.create(replicas=0)
    space.stalled("NameTaken")
    assert "ownerReferences" not in space.child()["metadata"]


def test_it_exits_after_a_start_during_incomplete_discovery(start_proxy, start_plain_kopf):
    blind = {}
    for group, plural in (("try.com", "foos"), ("apps", "deployments")):
        proxy = start_proxy()
        proxy.hide_group(group)
        blind[plural] = start_plain_kopf(via=proxy)
    for plural, operator in blind.items():
        assert f"Discovery has no {plural}." in operator.last_words()


@pytest.mark.parametrize("lost", ["a permission", "its login"])
def test_it_exits_when_the_server_refuses_it(cluster, space, start_plain_kopf, lost):
    operator = start_plain_kopf()
    space.create_ready(replicas=0)
    if lost == "a permission":
        no_status = '[{"op": "remove", "path": "/rules/1"}]'
        cluster.kubectl("patch", "clusterrole", operator.account, "--type=json", "-p", no_status)
    else:
        cluster.kubectl("delete", "--namespace=foo-system", "serviceaccount", operator.account)

    # The server remembers an accepted token for some seconds.
    deadlines = count(100)
    wait_for(
        lambda: space.edit(progressDeadlineSeconds=next(deadlines)) and not operator.running,
        "it to exit",
    )
    assert operator.process.returncode == 1
    said = 'cannot patch resource "foos/status"' if lost == "a permission" else "Unauthorized"
    assert said in operator.log().partition("The API server refuses the operator: ")[2]


def test_a_fault_that_will_pass_is_reported_and_tried_again(space, proxy, start_plain_kopf):
    proxy.refuse(503, writes("/deployments/"))
    space.create(replicas=0)
    start_plain_kopf(f"--namespace={space.name}", via=proxy)
    assert message(space.reconciling("Retrying")) == "The proxy says 503"
    proxy.heal()
    proxy.refuse(500, writes("/status"))
    refused = len(proxy.refused)
    wait_for(lambda: len(proxy.refused) > refused, "a status to be refused")
    proxy.heal()
    space.ready()


def test_a_refusal_in_ever_new_words_starts_no_loop(space, operator, start_webhook):
    numbers, started = count(), time.monotonic()
    webhook = start_webhook(space, lambda body: refusing(403, f"Ticket {next(numbers)}.")(body))
    for name in "abc":
        space.create(name)
        space.stalled("ChildRejected", name)
    attempts_for_each = 1 + (time.monotonic() - started) // 10
    assert webhook.calls <= 3 * attempts_for_each


def test_a_capped_replica_count_is_not_ready(space, operator, start_webhook):
    start_webhook(space, lambda body: patching(replace("/spec/replicas", 1)))
    space.create(replicas=2)
    space.wait(lambda foo: is_in(foo, "Stalled", "ChildAltered") and foo["status"]["readyReplicas"])


def test_the_deployment_of_an_earlier_foo_is_no_stall(space, operator, recorder):
    space.create_ready(replicas=0)
    space.hold(kind=DEPLOYMENT)
    space.delete()
    space.create(replicas=0)
    space.reconciling("WaitingForName")
    space.hold(kind=DEPLOYMENT, held=False)
    assert not any(is_in(foo, "Stalled") for foo in recorder.written(space.ready()))


@pytest.mark.parametrize(
    "owner",
    [
        {"apiVersion": "samplecontroller.k8s.io/v1alpha1", "kind": "Foo", "name": "a"},
        {"apiVersion": "try.com/v1alpha1", "kind": "Foo", "name": "b"},
    ],
    ids=["a Foo of another group", "a Foo of another name"],
)
def test_another_owners_deployment_is_name_taken(space, operator, owner):
    # The garbage collector deletes the child of an absent Foo, but leaves that of an unknown kind.
    uid = space.create("b", replicas=0)["metadata"]["uid"]
    space.create_stranger(ownerReferences=[owner | {"uid": uid, "controller": True}])
    space.create()
    foo = space.wait(lambda foo: foo["status"]["observedGeneration"] == 1)
    assert is_in(foo, "Stalled", "NameTaken")
    assert message(foo) == "The Deployment a is not this Foo's. Give the Foo another name."


def test_ready_goes_with_the_owner_reference(space, operator):
    space.create_ready(replicas=0)
    space.api.merge(space.child_path(), {"metadata": {"ownerReferences": None}})
    space.stalled("NameTaken")


@pytest.mark.parametrize("function", ["_container", "FooStatus"])
def test_a_bug_is_an_internal_error_with_a_traceback(space, start_plain_kopf, tmp_path, function):
    (bug := tmp_path / "bug.py").write_text(
        "from foo_operator import deployment\n"
        f"deployment.{function} = lambda *_, **__: dict()['hunter2']\n"
    )
    operator = start_plain_kopf(beside=[bug])
    space.create()
    foo = space.wait(lambda foo: foo["status"]["observedGeneration"] == 1)
    assert is_in(foo, "Stalled", "InternalError")
    assert message(foo) == "KeyError. The operator's log says where."
    assert 'bug.py", line 2' in operator.log()


def test_a_webhook_that_refuses_with_409_is_no_race(space, operator, start_webhook):
    start_webhook(space, refusing(409, "Not today."))
    space.create()
    assert "Not today." in message(space.stalled("ChildRejected"))


def test_after_a_rollout_undo_it_puts_back_only_its_own_fields(space, operator):
    space.create_ready(replicas=0, image="app:1", command=["old"])
    space.edit(image="app:2", command=None)
    space.ready()
    space.kubectl("rollout", "undo", "deploy/a")
    child = space.wait_child(lambda child: container(child)["image"] == "app:2")
    assert container(child)["command"] == ["old"]


def test_it_outlasts_an_outage_or_exits_with_the_cause(cluster, space, start_plain_kopf):
    def is_ready():
        if not operator.running:
            assert "The API server refuses the operator: " in operator.last_words()
            operator.start()
        return is_in(space.get(), "Ready")

    operator = start_plain_kopf()
    space.create_ready(replicas=0)
    cluster.kill_api_server()
    try:
        operator.wait_until_logged("ClientConnectorError")
    finally:
        cluster.start_api_server()
    space.edit(port=80)
    wait_for(is_ready, "Ready", timeout=120)
