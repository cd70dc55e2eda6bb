"""Controllers that differ from the usual scripted operator in one argument."""

import asyncio
from dataclasses import replace

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent, scripted_operator
from tests.e2e.support.scripted_operator import CONTROLLERS, KINDS, report

pytestmark = [pytest.mark.sandbox_only("it starts operators of its own"), pytest.mark.slow]

WITH_RESYNC = replace(CONTROLLERS["Parent"], resync=0.3)
WITH_TIMEOUT = replace(CONTROLLERS["Parent"], timeout=2)


def with_the_wrong_scope(name):
    kind = replace(KINDS[name], namespaced=not KINDS[name].namespaced)
    model = type(name, (CONTROLLERS[name].model,), {"KIND": kind})
    return replace(CONTROLLERS[name], owns=[], model=model)


WRONGLY_CLUSTER_SCOPED = with_the_wrong_scope("Parent")
WRONGLY_NAMESPACED = with_the_wrong_scope("ClusterParent")


@pytest.fixture
def start(request, cluster):
    def start(name, kind="Parent"):
        operator = scripted_operator(cluster, kind, controller=f"{__name__}:{name}")
        request.addfinalizer(operator.kill)
        operator.start()
        return operator

    return start


async def note_the_pass(parent, writer):
    print(f"{parent.metadata.name}: pass", flush=True)
    await report(writer)


async def hang(parent, writer):
    await asyncio.Event().wait()


def test_resync_gives_passes_with_no_event(space, start):
    operator, parent = start("WITH_RESYNC"), Parent(space, reconcile=note_the_pass)
    wait_for(lambda: operator.log().count(f"{parent.name}: pass") > 3, "passes with no event")


def test_a_pass_that_takes_too_long_is_cancelled_and_tried_again(space, start):
    start("WITH_TIMEOUT")
    parent = Parent(space, reconcile=hang)
    assert "longer than 2 s" in parent.message("Reconciling", "TimedOut")
    parent.switch_to(note_the_pass).wait()


@pytest.mark.parametrize(
    ("name", "kind", "right"),
    [("WRONGLY_CLUSTER_SCOPED", "Parent", True), ("WRONGLY_NAMESPACED", "ClusterParent", False)],
)
def test_a_scope_that_differs_from_the_servers_is_named(start, name, kind, right):
    start(name, kind).wait_until_unready(f"Give its Kind namespaced={right}")
