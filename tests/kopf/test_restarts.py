"""Kills, restarts, the author's own storages, and objects from before the call."""

import pytest

from specstatus.sandbox import wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("storage", ["default", "prefix", "mixed", "status"])
def test_each_storage_keeps_the_truth_across_a_kill(group, storage):
    group.install("accounts")
    verbs = ("list", "watch") if storage == "status" else ("list", "watch", "patch")
    rules = group.rule("accounts", *verbs), group.rule("accounts/status", "patch")
    env = {"STORAGE": storage, "KUBECONFIG": group.grant(*rules)}
    group.start(**env)
    stalled = group.create("accounts", {"second": "permanent"}, size=1)
    resting, reverted = group.create("accounts", size=1), group.create("accounts", size=1)
    words = stalled.reaches("Stalled")
    resting.reaches("Ready")
    reverted.reaches("Ready")
    reverted.order(first="block")
    reverted.edit(size=2)
    reverted.await_calls("first", 2)

    # Killed inside a handler, kopf has stored nothing. Then the edit is undone.
    group.kill()
    reverted.order(first="")
    reverted.edit(size=1)
    if storage != "status":
        stalled.write_status(None)
    mark = group.sandbox.audit.mark()
    group.start(**env)
    reverted.reaches("Ready")
    assert reverted.sizes("first") == [("create", 1), ("update", 2), ("update", 1)]

    stalled.await_calls("resumed")
    resting.await_calls("resumed")
    assert stalled.reaches("Stalled") == words
    assert len(stalled.calls("second")) == 1
    stalled.order(second="")
    stalled.edit(size=2)
    stalled.reaches("Ready")
    assert stalled.sizes("first") == [("create", 1), ("update", 2)]
    assert resting.name not in {write.name for write in group.writes(mark)}
    assert "Traceback" not in group.log()
    if storage == "status":
        assert "annotations" not in stalled.get()["metadata"]
        resting.write_status(None)
        resting.await_calls("first", 2)
        resting.reaches("Ready")


def test_objects_from_before_the_call_get_a_status_and_no_handler_runs_twice(group):
    group.install("tickets")
    group.start(WITHOUT="1")
    done = group.create("tickets", size=1)
    half_done = group.create("tickets", {"second": "sleepy"}, size=1)
    wait_for(lambda: "last-handled" in str(done.get()), "kopf to finish")
    wait_for(lambda: "Come back tomorrow" in str(half_done.get()), "kopf to put it off")
    half_done.order(second="")
    group.start()
    done.reaches("Ready", "HandledEarlier")
    half_done.reaches("Ready", "Handled")
    assert (len(done.calls()), len(half_done.calls("first"))) == (2, 1)

    done.edit(size=2)
    done.reaches("Stalled", "SpecNotHandled")
    done.edit(size=1)
    done.reaches("Ready", "HandledEarlier")


def test_a_failing_resume_shows_until_a_restart_cures_it(group):
    group.install("accounts")
    group.start()
    account = group.create("accounts", {"resumed": "permanent"}, size=1)
    account.reaches("Ready")
    account.order(resumed="permanent")
    group.start()
    assert account.reaches("Stalled").startswith("resumed: ")
    account.order(resumed="")
    group.start()
    account.reaches("Ready")

    group.process.terminate()
    assert group.process.wait(60) == 0
    assert "Unclosed" not in group.log()
