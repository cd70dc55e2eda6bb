"""What the handlers do, and the status that follows. One operator serves all these tests."""

import base64
import random

import pytest

import specstatus.kopf
from specstatus.sandbox import wait_for
from tests.kopf.support import Group, condition, holding

RECORD = "kopf.zalando.org/specstatus-record"


@pytest.fixture(scope="module")
def accounts_operator(sandbox, tmp_path_factory):
    group = Group(sandbox, tmp_path_factory.mktemp("script"))
    for plural in ("accounts", "tickets", "trees", "strangers"):
        group.install(plural)
    group.install("planets", scope="Cluster")
    group.start()
    yield group
    group.close()


def ready_account(accounts_operator, **spec):
    account = accounts_operator.create("accounts", size=1, **spec)
    account.reaches("Ready")
    return account


def test_ready_comes_after_the_last_handler_and_leaves_the_results(accounts_operator):
    account = accounts_operator.create("accounts", {"second": "block"}, size=1)
    account.await_calls("second")
    account.reaches("Reconciling", "Handling")
    account.order(second="")
    account.reaches("Ready", "Handled")
    account.edit(size=2)
    account.reaches("Ready")

    assert account.sizes("first") == account.sizes("second") == [("create", 1), ("update", 2)]
    assert account.get()["status"]["first"] == {"size": 2}
    assert account.states(1) == ["Reconciling", "Ready"]
    ours = [m for m in account.get()["metadata"]["managedFields"] if "specstatus-" in m["manager"]]
    assert [entry.get("subresource") for entry in ours] == ["status"]


@pytest.mark.parametrize(
    ("outcome", "words"), [("temporary", "The bank is closed."), ("crash", "Not a number.")]
)
def test_a_retry_is_reconciling_in_the_handlers_words(accounts_operator, outcome, words):
    account = accounts_operator.create("accounts", {"second": outcome}, size=1)
    assert account.reaches("Reconciling", "HandlerRetrying") == f"second: {words}"
    account.order(second="")
    account.reaches("Ready")
    assert len(account.calls("first")) == 1


def test_exhausted_retries_are_stalled(accounts_operator):
    labelled = {"labels": {"impatient": "yes"}}
    account = accounts_operator.create("accounts", {"impatient": "crash"}, labelled, size=1)
    assert "2 retries" in account.reaches("Stalled", "HandlerFailed")
    assert len(account.calls("impatient")) == 2


@pytest.mark.parametrize("plural", ["accounts", "tickets"])
def test_the_edit_that_cures_a_failed_creation_creates(accounts_operator, plural):
    thing = accounts_operator.create(plural, size=-1)
    assert "first: No such size: ünï\n✓" in thing.reaches("Stalled", "HandlerFailed")
    thing.await_calls("second")
    thing.edit(size=1)
    thing.reaches("Ready")
    assert thing.sizes("first") == [("create", -1), ("create", 1)]
    assert "Stalled" not in thing.states(2)


def test_an_edit_does_not_wait_for_the_last_specs_retry(accounts_operator):
    account = ready_account(accounts_operator)
    account.order(second="sleepy")
    account.edit(size=2)
    account.reaches("Reconciling", "HandlerRetrying")
    account.order(second="")
    account.edit(size=3)
    account.reaches("Ready")


@pytest.mark.parametrize("last", [3, 1], ids=["edit", "revert"])
def test_a_change_between_two_handlers_reaches_the_first(accounts_operator, last):
    account = ready_account(accounts_operator)
    account.order(second="sleepy")
    account.edit(size=2)
    account.reaches("Reconciling", "HandlerRetrying")
    account.order(first="block", second="")
    account.edit(size=last)
    account.await_calls("first", 3)
    assert "Ready" not in account.states(3)
    account.order(first="")
    account.reaches("Ready")

    assert account.sizes("first")[1:] == [("update", 2), ("update", last)]
    assert account.calls("first")[-1][3] == {"spec": {"size": 2}}  # `old` is what it last did
    assert account.sizes("second")[1:] == [("update", 2), ("update", last)]


@pytest.mark.parametrize(("plural", "again"), [("accounts", "update"), ("tickets", "create")])
def test_an_edit_during_creation_reaches_the_first_handler(accounts_operator, plural, again):
    thing = accounts_operator.create(plural, {"second": "sleepy"}, size=1)
    thing.reaches("Reconciling", "HandlerRetrying")
    thing.order(second="")
    thing.edit(size=2)
    thing.reaches("Ready")
    assert thing.sizes("first") == [("create", 1), (again, 2)]
    assert thing.sizes("second") == [("create", 1), ("create", 2)]


def test_a_change_that_no_handler_matches_is_stalled_until_it_is_undone(accounts_operator):
    ticket = accounts_operator.create("tickets", size=1)
    ticket.reaches("Ready")
    ticket.edit(size=2)
    assert "No handler matches" in ticket.reaches("Stalled", "SpecNotHandled")
    ticket.edit(size=1)
    ticket.reaches("Ready")
    assert "Ready" not in ticket.states(2)
    assert len(ticket.calls()) == 2


def test_an_edit_of_another_field_does_not_hide_a_failure(accounts_operator):
    tree = accounts_operator.create("trees", colour="red", height=1)
    tree.reaches("Ready")
    tree.order(paint="permanent")
    tree.edit(colour="plaid")
    tree.reaches("Stalled")
    tree.edit(height=2)
    assert tree.reaches("Stalled").startswith("paint/spec.colour: ")
    assert "Ready" not in tree.states(3)


def test_a_failed_subhandler_is_a_stall_though_kopf_calls_its_parent_a_success(accounts_operator):
    tree = accounts_operator.create("trees", {"crown": "temporary"}, colour="red", height=1)
    words = tree.reaches("Reconciling", "HandlerRetrying")
    assert words == "grow/spec.height/crown: The bank is closed."
    tree.order(crown="permanent")
    tree.reaches("Stalled", "HandlerFailed")
    tree.order(crown="")
    tree.edit(height=2)
    tree.reaches("Ready")
    assert "Ready" not in tree.states(1)
    assert tree.calls("root")[-1][2]["height"] == tree.calls("crown")[-1][2]["height"] == 2


def test_a_label_change_runs_the_handlers_and_keeps_ready(accounts_operator):
    account = ready_account(accounts_operator)
    account.label(tier="gold")
    account.await_calls("second", 2)
    account.edit(size=2)
    account.reaches("Ready")
    assert account.states(1)[-1:] == ["Ready"]
    assert account.states(1).count("Ready") == 1


def test_a_retry_for_a_label_ends_when_the_label_is_put_back(accounts_operator):
    account = ready_account(accounts_operator)
    account.order(second="sleepy")
    account.label(tier="gold")
    account.reaches("Reconciling", "HandlerRetrying")
    account.label(tier=None)
    account.reaches("Ready")


def test_a_handler_that_a_label_cures_gets_the_change_that_it_failed_on(accounts_operator):
    account = ready_account(accounts_operator)
    account.order(second="permanent")
    account.edit(size=2)
    account.reaches("Stalled")
    account.order(second="")
    account.label(again="please")
    account.reaches("Ready")
    assert account.calls("second")[-1][3] == {"spec": {"size": 1}}


def test_a_wiped_or_forged_status_is_rebuilt_with_no_handler_run(accounts_operator):
    account = accounts_operator.create("accounts", {"second": "permanent"}, size=1)
    words = account.reaches("Stalled")
    audited = condition("example.com/Audited")
    for forgery in (None, {"conditions": [audited, condition("Ready", observedGeneration=1)]}):
        account.write_status(forgery)
        assert account.reaches("Stalled") == words
    assert audited in account.get()["status"]["conditions"]
    assert len(account.calls()) == 2


def test_a_failing_deletion_shows(accounts_operator):
    guarded = {"labels": {"guarded": "yes"}}
    account = accounts_operator.create("accounts", {"deleted": "temporary"}, guarded, size=1)
    account.reaches("Ready")
    accounts_operator.api.delete(account.path)
    assert account.reaches("Reconciling", "HandlerRetrying") == "deleted: The bank is closed."
    account.order(deleted="")
    wait_for(lambda: accounts_operator.api.find(account.path) is None, "the account to go")


def test_a_permanent_error_in_on_delete_lets_the_object_go(accounts_operator):
    guarded = {"labels": {"guarded": "yes"}}
    account = accounts_operator.create("accounts", {"deleted": "permanent"}, guarded, size=1)
    account.reaches("Ready")
    accounts_operator.api.delete(account.path)
    wait_for(lambda: accounts_operator.api.find(account.path) is None, "the account to go")
    assert account.calls("deleted")


def test_the_verdict_is_asked_after_the_handlers_until_it_is_ready(accounts_operator):
    planet = accounts_operator.create("planets", {"first": "block", "verdict": "wait"}, size=1)
    planet.reaches("Reconciling", "Handling")
    assert planet.calls("verdict") == []
    planet.order(first="")
    assert "Still cold" in planet.reaches("Reconciling", "Warming")
    planet.order(verdict="")
    words = planet.reaches("Ready", "Warm")

    # Its message differs each time, so one more question would show.
    planet.label(tier="gold")
    planet.await_calls("first", 2)
    assert planet.reaches("Ready") == words


@pytest.mark.parametrize(
    ("outcome", "state", "reason", "words"),
    [
        ("crash", "Reconciling", "VerdictRetrying", "ValueError: Not a number."),
        ("temporary", "Reconciling", "VerdictRetrying", "The bank is closed."),
        ("permanent", "Stalled", "VerdictFailed", "No such size"),
        ("nonsense", "Stalled", "VerdictFailed", "returned a str, not a State"),
    ],
)
def test_a_verdict_that_fails_is_reported(accounts_operator, outcome, state, reason, words):
    planet = accounts_operator.create("planets", {"verdict": outcome}, size=1)
    assert words in planet.reaches(state, reason)
    accounts_operator.api.delete(planet.path)


def test_a_copy_of_an_object_is_created_though_it_has_kopfs_annotations(accounts_operator):
    annotations = ready_account(accounts_operator).get()["metadata"]["annotations"]
    copy = accounts_operator.create("accounts", metadata={"annotations": annotations}, size=1)
    copy.reaches("Ready")
    assert copy.sizes("second") == [("create", 1)]


@pytest.mark.parametrize("text", ["{", '{"message": "[]"}', "[]"])
def test_a_damaged_record_stops_no_handler(accounts_operator, text):
    account = ready_account(accounts_operator)
    damage = {"metadata": {"annotations": {RECORD: text}}, "spec": {"size": 2}}
    accounts_operator.api.merge(account.path, damage)
    account.reaches("Ready")
    assert account.sizes("second")[-1] == ("update", 2)


def test_a_spec_with_no_room_for_a_second_copy_is_still_followed(accounts_operator):
    blob = base64.b64encode(random.Random(1).randbytes(150_000)).decode()
    account = ready_account(accounts_operator, blob=blob)
    account.order(second="sleepy")
    account.edit(size=2)
    account.reaches("Reconciling", "HandlerRetrying")
    account.order(second="")
    account.edit(size=1)
    account.reaches("Ready")
    assert account.sizes("first")[-1] == ("update", 1)


def test_edits_over_a_lasting_failure_do_not_grow_the_record(accounts_operator):
    account, lengths = ready_account(accounts_operator), []
    account.order(second="sleepy")
    for size in range(2, 8):
        account.edit(size=size)
        account.reaches("Reconciling", "HandlerRetrying")
        lengths.append(len(account.get()["metadata"]["annotations"][RECORD]))
    assert max(lengths[2:]) < lengths[1] + 20


def test_other_kinds_and_filtered_objects_get_no_status(accounts_operator):
    stranger = accounts_operator.create("strangers", size=1)
    elsewhere = accounts_operator.create(
        "tickets", metadata={"labels": {"elsewhere": "yes"}}, size=1
    )
    elsewhere.await_calls("second")
    wait_for(lambda: "first" in stranger.get()["status"], "the handler's result")
    ready_account(accounts_operator)
    assert holding(stranger.get()) is holding(elsewhere.get()) is None
    assert RECORD not in stranger.get()["metadata"]["annotations"]


def test_a_verdict_that_is_no_function_is_refused():
    with pytest.raises(TypeError, match="verdict= takes a function"):
        specstatus.kopf.report_status("example.com", "v1", "accounts", verdict="Ready")


def test_a_handler_sees_the_undoing_of_a_field_that_it_failed_on(accounts_operator):
    account = ready_account(accounts_operator, colour="red")
    account.order(second="sleepy")
    account.edit(colour="blue")
    account.reaches("Reconciling", "HandlerRetrying")
    account.order(second="")
    account.edit(colour="red", size=2)
    account.reaches("Ready")
    assert account.calls("second")[-1][3] == {"spec": {"colour": "blue", "size": 1}}
