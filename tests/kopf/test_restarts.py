"""Kills, restarts, the author's own storages, and objects from before the call."""

import pytest

from specstatus.sandbox import wait_for
from tests.kopf.support import come_to_rest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("storage", ["default", "prefix", "mixed", "status"])
def test_each_storage_keeps_the_truth_across_a_kill(group, storage):
    group.install("accounts")
    verbs = ("list", "watch") if storage == "status" else ("list", "watch", "patch")
    rules = group.rule("accounts", *verbs), group.rule("accounts/status", "patch")
    env = {"STORAGE": storage, "KUBECONFIG": group.grant(*rules)}
    group.start(**env)
    stalled = group.create("accounts", {"second": "permanent"}, size=1)
    resting, interrupted = group.create("accounts", size=1), group.create("accounts", size=1)
    words = stalled.reaches("Stalled")
    resting.reaches("Ready")
    interrupted.reaches("Ready")
    interrupted.order(second="block")
    interrupted.edit(size=2)
    interrupted.await_calls("second", 2)

    group.kill()
    interrupted.order(second="")
    interrupted.edit(size=3)
    if storage != "status":
        stalled.write_status(None)
    mark = group.sandbox.audit.mark()
    group.start(**env)
    interrupted.run_command_in(interrupted.reaches("Stalled", "SpecNotHandled"))
    interrupted.reaches_no_claim()
    assert interrupted.sizes("first") == [("create", 1), ("update", 2)]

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


def test_objects_from_before_the_call_get_no_claim_and_no_handler_runs_twice(group):
    group.install("tickets")
    group.start(WITHOUT="1")
    done = group.create("tickets", size=1)
    half_done = group.create("tickets", {"second": "sleepy"}, size=1)
    wait_for(lambda: "last-handled" in str(done.get()), "kopf to finish")
    wait_for(lambda: "Come back tomorrow" in str(half_done.get()), "kopf to put it off")
    half_done.order(second="")
    group.start()
    done.reaches_no_claim()
    assert half_done.reaches("Reconciling", "HandlerRetrying") == "second: Come back tomorrow."
    half_done.end_delay()
    half_done.reaches("Ready", "Handled")
    assert (len(done.calls()), len(half_done.calls("first"))) == (2, 1)

    done.edit(size=2)
    done.reaches("Stalled", "SpecNotHandled")
    done.edit(size=1)
    done.reaches_no_claim()


def test_a_failure_ends_when_its_handler_is_no_longer_registered(group):
    group.install("tickets")
    group.start()
    ticket = group.create("tickets", {"extra": "permanent"}, {"labels": {"extra": "yes"}}, size=1)
    ticket.reaches("Stalled", "HandlerFailed")
    group.start(EXTRA="renamed")
    ticket.reaches("Ready")


def test_nothing_is_written_under_a_resume_handler_and_the_status_follows_it(group):
    group.install("accounts")
    group.start()
    account = group.create("accounts", size=1)
    account.reaches("Ready")
    group.kill()
    account.order(resumed="block")
    wiped = account.write_status(None)
    group.start()
    account.await_calls("resumed")
    come_to_rest(account)
    assert account.get() == wiped
    account.order(resumed="")
    account.reaches("Ready", "Handled")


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
