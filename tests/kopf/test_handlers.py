"""What the handlers do, and the status that follows. One operator serves all these tests."""

import time

import pytest

import specstatus.kopf
from specstatus.sandbox import wait_for
from tests.kopf.support import RECORD, Group, come_to_rest, condition, holding


@pytest.fixture(scope="module")
def operator(sandbox, tmp_path_factory):
    group = Group(sandbox, tmp_path_factory.mktemp("script"))
    for plural in ("accounts", "tickets", "trees", "clusters", "strangers"):
        group.install(plural)
    group.install("planets", scope="Cluster")
    group.start()
    yield group
    group.close()


def ready_account(operator, **spec):
    account = operator.create("accounts", size=1, **spec)
    account.reaches("Ready")
    return account


def test_ready_comes_after_the_last_handler_and_leaves_the_results(operator):
    account = operator.create("accounts", {"second": "block"}, size=1)
    account.await_calls("second")
    assert holding(account.get()) is None
    account.order(second="")
    assert account.reaches("Ready", "Handled") == "No handler raised an error."
    account.edit(size=2)
    account.reaches("Ready")

    assert account.sizes("first") == account.sizes("second") == [("create", 1), ("update", 2)]
    assert account.get()["status"]["first"] == {"size": 2}
    assert account.states(1) == ["Ready"]
    ours = [m for m in account.get()["metadata"]["managedFields"] if "specstatus-" in m["manager"]]
    assert [entry.get("subresource") for entry in ours] == ["status"]


@pytest.mark.parametrize(
    ("outcome", "words"), [("temporary", "The bank is closed."), ("crash", "Not a number.")]
)
def test_a_retry_is_reconciling_in_the_handlers_words(operator, outcome, words):
    account = operator.create("accounts", {"second": outcome}, size=1)
    assert account.reaches("Reconciling", "HandlerRetrying") == f"second: {words}"
    account.order(second="")
    account.reaches("Ready")
    assert len(account.calls("first")) == 1


def test_exhausted_retries_are_stalled(operator):
    labelled = {"labels": {"impatient": "yes"}}
    account = operator.create("accounts", {"impatient": "crash"}, labelled, size=1)
    assert "2 retries" in account.reaches("Stalled", "HandlerFailed")
    assert len(account.calls("impatient")) == 2


def test_an_update_cures_a_failed_creation_if_one_function_handles_both(operator):
    account = operator.create("accounts", size=-1)
    words = account.reaches("Stalled", "HandlerFailed")
    assert words == "first: No such size: ünï\n✓; second: No such size: ünï\n✓"
    account.edit(size=1)
    account.reaches("Ready")
    assert account.sizes("first") == [("create", -1), ("update", 1)]
    assert "Stalled" not in account.states(2)


def test_a_failed_creation_stands_until_a_person_runs_the_command_in_its_message(operator):
    cluster = operator.create("clusters", {"take_over": "permanent"}, size=1)
    assert "kopf will not run take_over again" in cluster.reaches("Stalled", "HandlerFailed")
    cluster.order(take_over="")
    cluster.edit(size=2)
    cluster.run_command_in(cluster.reaches("Stalled", "HandlerFailed"))
    cluster.reaches_no_claim()
    assert [call[0] for call in cluster.calls()] == ["take_over", "resize"]


def test_a_refused_edit_that_is_undone_holds_back_no_later_edit(operator):
    cluster = operator.create("clusters", groups=1, size=1)
    cluster.reaches("Ready")
    for groups in (2, 1):
        cluster.edit(groups=groups)
        assert cluster.reaches("Stalled").startswith("resize: The groups cannot change. ")
    for size in (2, 3, 4):
        cluster.edit(size=size)
        cluster.reaches("Ready")
    assert cluster.sizes("resize") == [("update", 2), ("update", 3), ("update", 4)]


def test_one_edit_after_a_refused_one_runs_its_handler_once(operator):
    cluster = operator.create("clusters", type="small", size=1)
    cluster.reaches("Ready")
    cluster.edit(size=-1)
    cluster.reaches("Stalled")
    cluster.edit(size=1, type="large")
    cluster.reaches("Ready")
    assert [old for *_, old in cluster.calls("rebuild")] == [
        {"spec": {"size": -1, "type": "small"}}
    ]


@pytest.mark.parametrize(("outcome", "destructions"), [("permanent", 0), ("", 1)])
def test_a_handler_sees_an_empty_status_until_the_operator_fills_it(
    operator, outcome, destructions
):
    cluster = operator.create("clusters", {"take_over": outcome}, size=1)
    cluster.reaches("Stalled" if outcome else "Ready")
    operator.api.delete(cluster.path)
    wait_for(lambda: operator.api.find(cluster.path) is None, "the cluster to go")
    assert len(cluster.calls("destroy")) == destructions


def test_a_handler_can_send_its_body_back(operator):
    cluster = operator.create("clusters", {"take_over": "block", "replace": "yes"}, size=1)
    cluster.await_calls("take_over")
    come_to_rest(cluster)
    assert cluster.get()["status"] == {"observedGeneration": -1}
    cluster.order(take_over="")
    cluster.reaches("Ready")
    assert len(cluster.calls("take_over")) == 1


def test_a_create_handler_that_misses_an_edit_runs_once_and_is_named(operator):
    ticket = operator.create("tickets", {"second": "sleepy"}, size=1)
    ticket.reaches("Reconciling", "HandlerRetrying")
    ticket.order(second="")
    ticket.edit(size=2)
    ticket.reaches("Reconciling", "HandlerRetrying")
    ticket.end_delay()
    assert ticket.reaches("Stalled", "SpecNotHandled").startswith("first finished on an earlier")
    assert ticket.sizes("first") == [("create", 1)]
    assert ticket.sizes("second") == [("create", 1), ("create", 2)]


def test_the_next_update_that_succeeds_clears_a_missed_edit(operator):
    account = ready_account(operator)
    account.order(second="sleepy")
    account.edit(size=2)
    account.reaches("Reconciling", "HandlerRetrying")
    account.order(second="")
    account.edit(size=3)
    account.end_delay()
    account.reaches("Stalled", "SpecNotHandled")
    account.label(again="please")
    account.await_calls("second", 4)
    come_to_rest(account)
    account.reaches("Stalled", "SpecNotHandled")
    account.edit(size=4)
    account.reaches("Ready")
    assert [size for _, size in account.sizes("first")] == [1, 2, 3, 4]


def test_an_edit_that_is_undone_during_a_retry_is_a_stall(operator):
    account = ready_account(operator)
    account.order(second="sleepy")
    account.edit(size=2)
    account.reaches("Reconciling", "HandlerRetrying")
    account.edit(size=1)
    assert "kopf will not retry second" in account.reaches("Stalled", "HandlerFailed")
    assert account.sizes("first") == account.sizes("second") == [("create", 1), ("update", 2)]


def test_a_change_that_no_handler_matches_is_stalled_until_it_is_undone(operator):
    ticket = operator.create("tickets", size=1)
    ticket.reaches("Ready")
    ticket.edit(size=2)
    assert "No handler matches" in ticket.reaches("Stalled", "SpecNotHandled")
    ticket.edit(size=1)
    ticket.reaches("Ready")
    assert "Ready" not in ticket.states(2)
    assert len(ticket.calls()) == 2


def test_an_edit_of_another_field_does_not_hide_a_failure(operator):
    tree = operator.create("trees", colour="red", height=1)
    tree.reaches("Ready")
    tree.order(paint="permanent")
    tree.edit(colour="plaid")
    tree.reaches("Stalled")
    tree.edit(height=2)
    assert tree.reaches("Stalled").startswith("paint/spec.colour: ")
    assert "Ready" not in tree.states(3)


def test_a_failed_subhandler_is_a_stall_though_kopf_calls_its_parent_a_success(operator):
    tree = operator.create("trees", {"crown": "temporary"}, colour="red", height=1)
    words = tree.reaches("Reconciling", "HandlerRetrying")
    assert words == "grow/spec.height/crown: The bank is closed."
    tree.order(crown="permanent")
    tree.reaches("Stalled", "HandlerFailed")
    tree.order(crown="")
    tree.edit(height=2)
    tree.reaches("Ready")
    assert "Ready" not in tree.states(1)
    assert tree.calls("root")[-1][2]["height"] == tree.calls("crown")[-1][2]["height"] == 2


def test_a_subhandlers_failure_ends_when_its_parent_succeeds_without_it(operator):
    tree = operator.create("trees", {"crown": "permanent"}, height=1)
    tree.reaches("Stalled", "HandlerFailed")
    tree.order(parts="root")
    tree.edit(height=2)
    tree.reaches("Ready")


def test_a_label_change_runs_the_handlers_and_keeps_ready(operator):
    account = ready_account(operator)
    account.label(tier="gold")
    account.await_calls("second", 2)
    account.edit(size=2)
    account.reaches("Ready")
    assert account.states(1)[-1:] == ["Ready"]
    assert account.states(1).count("Ready") == 1


def test_a_retry_for_a_label_ends_when_the_label_is_put_back(operator):
    account = ready_account(operator)
    account.order(second="sleepy")
    account.label(tier="gold")
    account.reaches("Reconciling", "HandlerRetrying")
    account.label(tier=None)
    account.reaches("Ready")


def test_a_label_change_cures_a_failure_if_the_handler_then_succeeds(operator):
    account = operator.create("accounts", {"first": "permanent", "second": "permanent"}, size=1)
    account.reaches("Stalled")
    account.order(first="", second="")
    account.label(again="please")
    account.reaches("Ready")


def test_a_wiped_or_forged_status_is_rebuilt_with_no_handler_run(operator):
    account = operator.create("accounts", {"second": "permanent"}, size=1)
    words = account.reaches("Stalled")
    audited = condition("example.com/Audited")
    for forgery in (None, {"conditions": [audited, condition("Ready", observedGeneration=1)]}):
        account.write_status(forgery)
        assert account.reaches("Stalled") == words
    assert audited in account.get()["status"]["conditions"]
    assert len(account.calls()) == 2


def test_a_failing_deletion_shows(operator):
    guarded = {"labels": {"guarded": "yes"}}
    account = operator.create("accounts", {"deleted": "temporary"}, guarded, size=1)
    account.reaches("Ready")
    operator.api.delete(account.path)
    assert account.reaches("Reconciling", "HandlerRetrying") == "deleted: The bank is closed."
    account.order(deleted="")
    wait_for(lambda: operator.api.find(account.path) is None, "the account to go")


def test_a_permanent_error_in_on_delete_lets_the_object_go(operator):
    guarded = {"labels": {"guarded": "yes"}}
    account = operator.create("accounts", {"deleted": "permanent"}, guarded, size=1)
    account.reaches("Ready")
    operator.api.delete(account.path)
    wait_for(lambda: operator.api.find(account.path) is None, "the account to go")
    assert account.calls("deleted")


def test_the_verdict_is_asked_after_the_handlers_until_it_is_ready(operator):
    planet = operator.create("planets", {"first": "block", "verdict": "wait"}, size=1)
    planet.await_calls("first")
    assert planet.calls("verdict") == []
    planet.order(first="")
    assert "Still cold" in planet.reaches("Reconciling", "Warming")
    planet.order(verdict="")
    words = planet.reaches("Ready", "Warm")

    # Its message differs each time, so one more question would show.
    planet.write_status({"conditions": [*planet.get()["status"]["conditions"], condition("Other")]})
    come_to_rest(planet)
    assert planet.reaches("Ready") == words


def test_the_verdict_judges_the_latest_result_of_a_handler(operator):
    planet = operator.create("planets", {"verdict": "result"}, size=1)
    for size in range(1, 6):
        planet.edit(size=size)
        assert planet.reaches("Ready") == f"The size is {size}."


@pytest.mark.parametrize(
    ("outcome", "state", "reason", "words"),
    [
        ("crash", "Reconciling", "VerdictRetrying", "ValueError: Not a number."),
        ("temporary", "Reconciling", "VerdictRetrying", "The bank is closed."),
        ("permanent", "Stalled", "VerdictFailed", "No such size"),
        ("nonsense", "Stalled", "VerdictFailed", "returned a str, not a State"),
    ],
)
def test_a_verdict_that_fails_is_reported(operator, outcome, state, reason, words):
    planet = operator.create("planets", {"verdict": outcome}, size=1)
    assert words in planet.reaches(state, reason)
    operator.api.delete(planet.path)


@pytest.mark.parametrize("seconds", [-1, 0])
def test_a_verdict_whose_recheck_is_due_is_asked_again_after_a_short_pause(operator, seconds):
    began = time.monotonic()
    planet = operator.create("planets", {"verdict": f"recheck{seconds}"}, size=1)
    planet.await_calls("verdict", 20)
    assert len(planet.calls("verdict")) <= 1 + (time.monotonic() - began) / 0.1
    operator.api.delete(planet.path)


def test_a_copy_with_kopfs_annotations_is_a_stall_since_kopf_runs_nothing(operator):
    annotations = ready_account(operator).get()["metadata"]["annotations"]
    copy = operator.create("accounts", metadata={"annotations": annotations}, size=1)
    assert "a copy" in copy.reaches("Stalled", "SpecNotHandled")
    assert copy.calls() == []


@pytest.mark.parametrize(
    "text", ["{", '{"message": "[]"}', "[]", '{"message": "{\\"record\\": 1}"}']
)
def test_a_damaged_record_stops_no_handler(operator, text):
    account = ready_account(operator)
    damage = {"metadata": {"annotations": {RECORD: text}}, "spec": {"size": 2}}
    operator.api.merge(account.path, damage)
    account.reaches("Ready")
    assert account.sizes("second")[-1] == ("update", 2)


def test_the_record_holds_no_copy_of_a_spec(operator):
    ticket = operator.create("tickets", password="".join(map(str, range(9000))))
    ticket.reaches("Ready")
    ticket.edit(password="other")
    ticket.reaches("Stalled", "SpecNotHandled")
    assert len(ticket.get()["metadata"]["annotations"][RECORD]) < 250


def test_an_object_that_the_filters_of_every_handler_leave_out_says_so(operator):
    assert "filters" in operator.create("trees", age=1).reaches("Reconciling", "Handling")


def test_other_kinds_and_filtered_objects_get_no_status(operator):
    stranger = operator.create("strangers", size=1)
    elsewhere = operator.create("tickets", metadata={"labels": {"elsewhere": "yes"}}, size=1)
    elsewhere.await_calls("second")
    wait_for(lambda: "first" in stranger.get()["status"], "the handler's result")
    ready_account(operator)
    assert holding(stranger.get()) is holding(elsewhere.get()) is None
    assert RECORD not in stranger.get()["metadata"]["annotations"]


def test_a_verdict_that_is_no_function_is_refused():
    with pytest.raises(TypeError, match="verdict= takes a function"):
        specstatus.kopf.report_status("example.com", "v1", "accounts", verdict="Ready")
