"""writer.write_status: the author's own fields and conditions, timers, and mistakes."""

import pytest

from specstatus import ready, reconciling
from specstatus.kinds import ConfigMap, Job, Service
from specstatus.sandbox import wait_for
from tests.e2e.support.parents import Parent
from tests.e2e.support.scripted_operator import report
from tests.e2e.support.space import condition, conditions

pytestmark = [
    pytest.mark.sandbox_only("it starts an operator of its own"),
    pytest.mark.usefixtures("parent_operator"),
]
DONE = ready("Done", "")


async def set_the_conditions(parent, writer):
    states = {True: ready("AsGiven", ""), False: reconciling("AsGiven", "")}
    ours = {type: states[holds] for type, holds in parent.given.items()}
    await writer.write_status(DONE, conditions=ours)


def test_further_conditions_come_and_go_beside_those_of_others(space):
    def statuses():
        return {type: entry["status"] for type, entry in conditions(parent.wait()).items()}

    parent = Parent(space, reconcile=set_the_conditions, given={"One": True, "Two": False})
    theirs = [*parent.wait()["status"]["conditions"], condition("Theirs")]
    space.api.merge(f"{parent.path}/status", {"status": {"conditions": theirs}})
    assert statuses() == {"Ready": "True", "One": "True", "Two": "False", "Theirs": "True"}
    parent.give(Two=True)
    assert statuses() == {"Ready": "True", "Two": "True", "Theirs": "True"}


async def report_the_fields(parent, writer):
    await report(writer, **parent.given)


def test_a_status_that_the_server_refuses_withdraws_ready(space):
    parent = Parent(space, reconcile=report_the_fields, given={"size": 1})
    parent.wait()
    parent.give(size="large")
    assert "size in body must be of type integer" in parent.message("Stalled", "StatusRejected")
    parent.give().wait()


def test_a_key_leaves_a_map_in_the_status(space):
    parent = Parent(space, reconcile=report_the_fields, given={"found": {"a": 1, "b": 2}})
    parent.wait()
    status = parent.give(found={"a": 1}).wait()["status"]
    assert (status["found"], parent.events()) == ({"a": 1}, {})


async def wait_and_recheck(parent, writer):
    print(f"{parent.metadata.name}: pass", flush=True)
    await writer.write_status(reconciling("Waiting", "", recheck_within=parent.given["seconds"]))


def test_a_timed_pass_does_not_come_early(space, parent_operator):
    patient = Parent(space, reconcile=wait_and_recheck, given={"seconds": 60})
    eager = Parent(space, reconcile=wait_and_recheck, given={"seconds": 0.3})
    wait_for(
        lambda: parent_operator.log().count(f"{eager.name}: pass") > 5, "the eager one's passes"
    )
    assert parent_operator.log().count(f"{patient.name}: pass") == 1
    eager.delete()


async def apply_a_kind_that_is_not_owned(parent, writer):
    await writer.apply(Job, {})


async def read_a_kind_that_is_not_read(parent, writer):
    await writer.read(Service, "a")


async def set_an_undeclared_condition(parent, writer):
    await writer.write_status(DONE, conditions={"Three": DONE})


async def apply_twice(parent, writer):
    for _ in range(2):
        await writer.apply(ConfigMap, {"metadata": {"name": "c"}})


async def apply_in_another_namespace(parent, writer):
    await writer.apply(ConfigMap, {"metadata": {"namespace": "default"}})


async def name_another_kind(parent, writer):
    await writer.apply(ConfigMap, {"kind": "Secret"})


async def claim_ready_past_an_obstacle(parent, writer):
    await writer.apply(Service, {"metadata": {"name": "Not A Name"}})
    await writer.write_status(DONE)


async def say_nothing(parent, writer):
    pass


@pytest.mark.parametrize(
    ("reconcile", "says"),
    [
        (apply_a_kind_that_is_not_owned, "Job is not declared. Add it to owns."),
        (read_a_kind_that_is_not_read, "Service is not declared. Add it to reads."),
        (set_an_undeclared_condition, "The condition Three is not declared."),
        (apply_twice, "ConfigMap c is applied twice in one pass."),
        (apply_in_another_namespace, "can own only what is in"),
        (name_another_kind, "has kind 'Secret', not ConfigMap."),
        (claim_ready_past_an_obstacle, "Ready is not allowed while there is an obstacle"),
        (say_nothing, "reconcile returned without calling write_status."),
    ],
)
def test_an_authors_mistake_gets_one_line(space, parent_operator, reconcile, says):
    earlier = len(parent_operator.log())
    parent = Parent(space, reconcile=reconcile)
    assert says in parent.message("Stalled", "InternalError")
    parent_operator.wait_until_logged(says)
    parent.delete()
    assert "Traceback" not in parent_operator.log()[earlier:]
    assert parent_operator.log()[earlier:].count(says) == 1
