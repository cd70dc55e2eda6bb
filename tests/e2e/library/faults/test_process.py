"""Signals, bugs, dying tasks, and other controllers that fight us."""

import threading
import time
from contextlib import contextmanager, suppress

import pytest

from specstatus.errors import ApiError
from specstatus.sandbox import wait_for
from tests.e2e.support.proxy import writes
from tests.e2e.support.space import conditions, env

pytestmark = [pytest.mark.sandbox_only("it signals or sabotages the process"), pytest.mark.slow]


@pytest.mark.parametrize("when", ["at rest", "under load", "during an outage", "while frozen"])
def test_sigterm(space, start_operator, proxy, timed, when):
    for number in range(300 if when == "under load" else 1):
        space.create(f"foo-{number}", replicas=0)
    operator = start_operator(*space.election, via=proxy)
    space.wait(lambda foo: foo["status"]["observedGeneration"] == 1, "foo-0")
    if when == "during an outage":
        proxy.refuse(503)
        proxy.cut()
        operator.wait_until_unready()
    if when == "while frozen":
        proxy.hold(lambda request: True)
        space.edit("foo-0", replicas=1)
        wait_for(lambda: proxy.held, "a request to hang")
    with timed(f"Exit 0 after SIGTERM {when}", 2):
        operator.stop()
    assert operator.log().endswith("Stopped.\n")
    assert "Traceback" not in operator.log()


@pytest.mark.parametrize("cause", ["a bug", "a write that hangs", "a write that fails"])
def test_one_bad_foo_holds_up_no_other(space, start_operator, proxy, cause):
    operator = start_operator(via=proxy, env={"BUGGY": "1"})
    if cause == "a write that hangs":
        proxy.hold(writes("deployments/bad"))
    if cause == "a write that fails":
        proxy.refuse(500, writes("deployments/bad"))
    started = time.monotonic()
    space.create("bad", env=env(RAISE="boom") if cause == "a bug" else [])
    for name in "abcdefgh":
        space.create_ready(name)
    wait_for(lambda: operator.metric("reconciles_total", result="error") >= 2, "retries", 120)
    assert operator.metric("reconciles_total", result="error") < 6 + 2 * (
        time.monotonic() - started
    )
    assert conditions(space.get("bad"))["Ready"]["reason"] in ("InternalError", "Retrying")
    assert operator.readyz() == "ok"

    proxy.heal()
    space.edit("bad", env=None)
    space.ready("bad")


@contextmanager
def meddling(act):
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.02):
            with suppress(ApiError):
                act()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("field", ["deployments", "foos/status"])
def test_a_fight_is_bounded_and_reported(cluster, space, start_operator, timed, field):
    def repairs():
        return sum(w.resource == field and w.code == 200 for w in space.writes(mark))

    operator = start_operator()
    space.create_ready(replicas=0)
    mark, started = cluster.audit.mark(), time.monotonic()
    if field == "deployments":
        fight = meddling(lambda: space.edit_child(progressDeadlineSeconds=77))
    else:
        fight = meddling(lambda: space.write_status(replicas=77))
    with fight:
        assert space.event("Contested")["type"] == "Warning"
        wait_for(lambda: repairs() >= 7, "repairs to go on")
        if field == "deployments":
            space.reconciling("Contested")
        assert repairs() <= 6 + (time.monotonic() - started) / 1.5

    with timed(f"A fight over {field} ends"):
        space.wait(lambda foo: foo["status"]["replicas"] == 0)
        space.wait_child(lambda child: child["spec"]["progressDeadlineSeconds"] == 600)
        space.ready()
    repair = "DriftRepaired" if field == "deployments" else "StatusRepaired"
    wait_for(lambda: space.events()[repair]["count"] >= 7, "the repeats to be counted")
    assert operator.readyz() == "ok"


@pytest.mark.parametrize(
    "task", ["watcher for foos", "watcher for deployments", "resource observer"]
)
def test_a_dead_kopf_task_is_restarted(space, start_operator, timed, task):
    operator = start_operator(env={"BUGGY": "1"})
    with timed(f"kopf's {task} dies"):
        space.create(env=env(CANCEL=task))
        operator.wait_until_logged("Starting the watches again")
        space.create_ready("b")
    operator.wait_until_ready()


@pytest.mark.parametrize("task", ["Workers.run", "Events.run", "Watches.run"])
def test_a_dead_task_of_ours_ends_the_process(space, start_operator, task):
    operator = start_operator(env={"BUGGY": "1"})
    space.create(env=env(CANCEL=task))
    assert operator.process.wait(60) == 1
    assert "Exiting, because a task died" in operator.log()


def test_passes_that_never_end_fail_readyz_but_not_a_standbys(space, start_operator, timed):
    leader = start_operator(*space.election, env={"BUGGY": "1"})
    wait_for(lambda: leader.metric("leader"), "it to lead")
    standby = start_operator(*space.election)
    with timed("Passes that never end are named", 65):
        for number in range(17):
            space.create(f"hung-{number}", env=env(HANG=""))
        assert f"Foo {space.name}/hung-0." in leader.wait_until_unready("none has finished")
    assert leader.metric("oldest_work_age_seconds") > 10
    assert (standby.readyz(), standby.metric("oldest_work_age_seconds")) == ("ok", 0)
    leader.stop()
    space.ready("hung-16")
    standby.wait_until_ready()


def test_an_error_inside_kopf_reaches_the_log(space, start_operator):
    operator = start_operator(env={"BUGGY": "1"})
    space.create(env=env(BREAK_HANDLER=""))
    operator.wait_until_logged("the handler is broken")
