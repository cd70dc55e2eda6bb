"""What each release of the helper stored is read as it is, and no handler runs again."""

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.releases import LAST, SECOND, THIRD, unpack_release
from tests.kopf.support import RECORD, come_to_rest, holding

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[SECOND, THIRD])
def released(request, tmp_path_factory):
    """The environment in which an operator imports the release."""
    folder = unpack_release(request.param, tmp_path_factory.mktemp("release"))
    return {"PYTHONPATH": str(folder / "operator")}


def record_of(body):
    in_status = body["status"].get("bank", {}).get("progress", {}).get("specstatus-record")
    return str(in_status or body["metadata"]["annotations"][RECORD])


@pytest.mark.parametrize("storage", ["default", "status"])
def test_a_record_in_each_state_is_kept_and_goes_on(group, released, storage):
    for plural in ("accounts", "tickets", "trees"):
        group.install(plural)
    group.start(STORAGE=storage, **released)
    done, unhandled = group.create("tickets", size=1), group.create("tickets", size=1)
    failed = group.create("tickets", {"second": "permanent"}, size=1)
    retrying = group.create("tickets", {"second": "sleepy"}, size=1)
    refused = group.create("accounts", size=1)
    half_updated, undone, replaying = (group.create("trees", colour=0, height=1) for _ in range(3))
    for thing in (done, unhandled, refused, half_updated, undone, replaying):
        thing.reaches("Ready")
    unhandled.edit(size=2)
    refused.edit(size=-1)
    for tree in (half_updated, undone, replaying):
        tree.order(crown="sleepy")
        tree.edit(colour=1, height=2)
        tree.reaches("Reconciling", "HandlerRetrying")
    undone.edit(colour=0)
    replaying.edit(colour=0, height=1)  # kopf sees no change, but the release runs the handlers.
    states = {done: "Ready"} | dict.fromkeys([failed, refused, unhandled], "Stalled")
    states |= dict.fromkeys([retrying, half_updated, undone], "Reconciling")
    for thing, state in (states | {replaying: "Reconciling"}).items():
        thing.reaches(state)
    come_to_rest(*states, replaying)
    states[replaying] = "Stalled"

    def stored():
        records = [record_of(thing.get()) for thing in states]
        calls = [[call for call in thing.calls() if call[0] != "resumed"] for thing in states]
        return records, calls

    before = stored()
    assert all("trail" in record for record in before[0])
    group.start(STORAGE=storage)
    group.create("tickets", size=1).reaches("Ready")
    come_to_rest(*states)
    for thing, state in states.items():
        thing.reaches(state)
    assert stored() == before
    assert "kopf will not run second again" in failed.reaches("Stalled", "HandlerFailed")

    unhandled.edit(size=1)
    refused.edit(size=2)
    failed.run_command_in(failed.reaches("Stalled"))
    failed.reaches_no_claim()
    for thing in (unhandled, refused):
        thing.reaches("Ready")
    if storage == "default":
        for thing in (retrying, half_updated, undone):
            thing.order(second="", crown="")
            thing.end_delay()
        retrying.reaches("Ready")
        half_updated.reaches("Ready")
        assert undone.reaches("Stalled", "SpecNotHandled").count("paint/spec.colour") == 1


@pytest.mark.parametrize("released", [LAST], indirect=True)
@pytest.mark.parametrize("storage", ["default", "status"])
def test_the_last_releases_records_change_no_state_and_go_on(group, released, storage):
    for plural in ("accounts", "tickets", "trees"):
        group.install(plural)
    group.start(STORAGE=storage, WITHOUT="1")
    older = group.create("tickets", size=1)
    wait_for(lambda: "last-handled" in str(older.get()), "kopf to finish")
    group.start(STORAGE=storage, **released)
    older.reaches("Ready", "HandledEarlier")
    done, unhandled = group.create("tickets", size=1), group.create("tickets", size=1)
    refused, retrying = (group.create("trees", colour=0, height=1) for _ in range(2))
    for thing in (done, unhandled, refused, retrying):
        thing.reaches("Ready")
    unhandled.edit(size=2)
    refused.order(paint="permanent")
    refused.edit(colour=1)
    retrying.order(crown="sleepy")
    retrying.edit(colour=1, height=2)
    states = {older: "Ready", done: "Ready", unhandled: "Stalled", refused: "Stalled"}
    states[retrying] = "Reconciling"
    for thing, state in states.items():
        thing.reaches(state)
    come_to_rest(*states)

    def stored():
        found = [(holding(thing.get()), thing.calls()) for thing in states]
        return [(c["type"], c["reason"], c["lastTransitionTime"], calls) for c, calls in found]

    before, records = stored(), [record_of(thing.get()) for thing in list(states)[1:]]
    group.start(STORAGE=storage)
    group.create("tickets", size=1).reaches("Ready")
    come_to_rest(*states)
    assert stored() == before
    assert [record_of(thing.get()) for thing in list(states)[1:]] == records

    done.write_status({"conditions": None})
    unhandled.edit(size=1)
    refused.order(paint="")
    refused.edit(colour=2)
    for thing in (done, unhandled, refused):
        thing.reaches("Ready", "Handled")
    older.edit(size=2)
    older.reaches("Stalled")
    older.edit(size=1)
    older.reaches_no_claim()
    if storage == "default":
        retrying.order(crown="")
        retrying.end_delay()
        retrying.reaches("Ready", "Handled")


@pytest.mark.parametrize("released", [LAST], indirect=True)
def test_an_object_that_is_made_again_with_the_last_releases_record(group, released):
    group.install("tickets")
    group.start(**released)
    earlier, later = (group.create("tickets", size=1) for _ in range(2))
    for ticket in (earlier, later):
        ticket.reaches("Ready")
    earlier.make_again()
    earlier.reaches("Ready")
    group.start()
    later.make_again()
    later.reaches_no_claim()
    earlier.reaches("Ready")  # A release has stored that on this uid.


@pytest.mark.parametrize("released", [THIRD], indirect=True)
def test_a_change_of_ignored_fields_stays_ready(group, released):
    habits = {"timers": {"field": "spec.size", "arguments": {"ignore_fields": ["spec.ttl"]}}}
    group.install("timers")
    group.start_with_habits(habits, **released)
    timer = group.create("timers", size=1, ttl=1)
    timer.reaches("Ready")
    timer.edit(ttl=2)
    timer.reaches("Ready")
    assert "essences" in record_of(timer.get())

    group.start_with_habits(habits)
    timer.write_status(None)
    timer.reaches("Ready", "Handled")
    timer.edit(ttl=3)
    timer.reaches("Ready", "Handled")
    assert "essences" not in record_of(timer.get())


@pytest.mark.parametrize("released", [SECOND], indirect=True)
def test_our_conditions_in_kopfs_last_handled_state_start_no_update(group, released):
    habits = {"watchers": {"watches": "status.conditions", "verdict": True}}
    group.install("watchers")
    group.start_with_habits(habits, **released)
    watcher = group.create("watchers", size=1)
    watcher.reaches("Ready")
    come_to_rest(watcher)
    assert "PodsUp" in str(watcher.get()["metadata"]["annotations"])
    calls = watcher.calls("apply"), watcher.calls("watch")

    group.kill()
    watcher.order(verdict="down")
    group.start_with_habits(habits)
    watcher.reaches("Reconciling", "PodsLost")
    come_to_rest(watcher)
    assert (watcher.calls("apply"), watcher.calls("watch")) == calls
