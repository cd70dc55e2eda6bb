"""Events that come late, and objects that change under our hands."""

import pytest

from specstatus.kinds import ConfigMap
from specstatus.sandbox import Sandbox, wait_for
from tests.e2e.support.operators import OperatorProcess
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.proxy import writes
from tests.e2e.support.scripted_operator import report
from tests.e2e.support.space import DEPLOY, DEPLOYMENT, FOO, Space, is_in, manifest

pytestmark = pytest.mark.sandbox_only("it delays requests and events")


def reconciled_again(operator):
    before = operator.metric("reconciles_total")
    return lambda: wait_for(lambda: operator.metric("reconciles_total") > before, "a reconcile")


def test_a_lagging_watch_repeats_no_write(space, start_operator, proxy, recorder):
    start_operator(via=proxy)
    space.create_ready(replicas=0)
    proxy.lag = 0.1
    for number in range(20):
        space.edit(progressDeadlineSeconds=1000 + number)
    written = recorder.written(space.ready())

    seen = [foo["status"]["observedGeneration"] for foo in written]
    assert (seen, seen[-1]) == (sorted(seen), 21)
    child = space.child()
    assert child["spec"]["progressDeadlineSeconds"] == 1019
    # Each accepted write changed something.
    accepted = [write.resource for write in space.writes() if write.code < 300]
    assert accepted.count("foos/status") == len(written)
    assert accepted.count("deployments") == child["metadata"]["generation"]
    assert space.events() == {}


def test_an_old_status_never_lands_on_a_new_foo(space, start_operator, proxy, recorder):
    start_operator(via=proxy)
    space.create_ready(replicas=2)
    proxy.hold(writes("/status"))
    space.edit(replicas=3)
    wait_for(lambda: proxy.held, "a status write to be under way")
    space.delete()
    # Another template, or the ReplicaSet would have the old one's name. Kubernetes retries a
    # ReplicaSet's status by name, so the old count could land on the new one.
    space.create(replicas=0, port=80)
    proxy.heal()
    written = recorder.written(space.ready())
    assert {(f["status"]["observedGeneration"], f["status"]["replicas"]) for f in written} == {
        (1, 0)
    }


def test_quick_re_creations_end_with_one_child_of_the_last(space, start_operator, recorder):
    start_operator()
    for number in range(30):
        space.create(replicas=number % 3)
        space.delete()
    foo = space.create_ready()
    [child] = space.list(DEPLOYMENT)
    assert child["metadata"]["ownerReferences"][0]["uid"] == foo["metadata"]["uid"]
    assert not any(is_in(body, "Stalled") for body in recorder.written(foo))


@pytest.mark.slow
def test_a_child_that_the_garbage_collector_misses_does_not_block_its_name_for_ever():
    with Sandbox(controllers=False) as sandbox:  # So no collector runs.
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        OperatorProcess(sandbox, short_timeouts=True).start()

        def create_and_await_child():
            uid = sandbox.api.create(FOO.path("default"), manifest())["metadata"]["uid"]
            path = DEPLOYMENT.path("default", "a")
            return wait_for(
                lambda: uid in str(child := sandbox.api.find(path)) and child, "a child"
            )

        first = create_and_await_child()
        sandbox.api.delete(FOO.path("default", "a"))
        assert create_and_await_child()["metadata"]["uid"] != first["metadata"]["uid"]


async def apply_a_config_map(parent, writer):
    await writer.apply(ConfigMap, {})
    await report(writer)


@pytest.mark.slow
def test_a_kind_that_admission_does_not_know_yet_is_no_stall():
    with Sandbox() as sandbox:
        sandbox.install(DEPLOY / "crds", DEPLOY / "rbac")
        OperatorProcess(sandbox).start()
        space = Space(sandbox, {})
        space.create_ready(replicas=0)  # For its child, admission reads which kinds there are.
        scripted_operator(sandbox).start()
        parent = Parent(space, reconcile=apply_a_config_map)
        parent.wait()
        assert parent.events() == {}


def test_a_stranger_who_wins_the_race_to_create_keeps_its_deployment(space, start_operator, proxy):
    start_operator(via=proxy)
    proxy.hold(writes("deployments"))
    space.create()
    wait_for(lambda: proxy.held, "the create to be under way")
    stranger = space.create_stranger()
    proxy.heal()
    space.stalled("NameTaken")
    assert space.child()["spec"] == stranger["spec"]
    assert "ownerReferences" not in space.child()["metadata"]


def test_a_late_update_does_not_undo_an_orphan_delete(space, start_operator, proxy):
    operator = start_operator(via=proxy)
    space.create_ready()
    proxy.hold(writes("deployments"))
    space.edit(replicas=2)
    wait_for(lambda: proxy.held, "the update to be under way")
    space.kubectl("delete", "foo/a", "--cascade=orphan")
    done = reconciled_again(operator)
    proxy.heal()
    done()
    assert "ownerReferences" not in space.child()["metadata"]


@pytest.mark.parametrize("cascade", ["Background", "Foreground", "Orphan"])
def test_a_deletion_that_the_child_watch_shows_first(
    cluster, space, start_operator, proxy, cascade
):
    operator = start_operator(via=proxy, short_timeouts=False)
    space.create_ready()
    proxy.stall_watches("foos")
    mark = cluster.audit.mark()
    space.delete(cascade=cascade)
    space.wait_gone(space.foo_path())
    wait_for(lambda: operator.metric("foos", state="ready") == 0, "the operator to find out")
    assert "deployments" not in {write.resource for write in space.writes(mark)}


def test_a_kill_between_the_two_writes(space, start_operator, proxy, timed):
    operator = start_operator(via=proxy)
    proxy.hold(writes("/status"))
    space.create()
    wait_for(lambda: proxy.held, "the status write to be under way")
    operator.kill()
    assert space.child() is not None
    assert space.get()["status"] == {"observedGeneration": -1}

    with timed("A start after SIGKILL between the two writes"):
        start_operator()
        space.ready()
    assert [write.resource for write in space.writes()].count("deployments") == 1
