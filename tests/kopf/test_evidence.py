"""Ready needs evidence that a handler has applied this spec, on this very object."""

import pytest

from specstatus.check.rules.fields import kstatus_result
from specstatus.sandbox import wait_for
from tests.e2e.support.judge import argo_health
from tests.kopf.support import RECORD, Group, come_to_rest, condition, conditions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def operator(sandbox, tmp_path_factory):
    group = Group(sandbox, tmp_path_factory.mktemp("script"))
    for plural in ("accounts", "tickets", "trees", "clusters", "planets"):
        group.install(plural)
    group.start()
    yield group
    group.close()


def ready(operator, plural, **spec):
    thing = operator.create(plural, **spec)
    thing.reaches("Ready")
    return thing


def label_and_wait(thing):
    thing.label(again="please")
    wait_for(lambda: "please" in str(thing.get()["metadata"]["annotations"]), "kopf to see it")
    come_to_rest(thing)


def test_an_object_from_before_the_call_gets_no_claim_until_there_is_evidence(group):
    for plural in ("accounts", "planets"):
        group.install(plural)
    group.start(WITHOUT="1")
    edited, labelled = (group.create("accounts", {"first": "permanent"}, size=1) for _ in range(2))
    planet = group.create("planets", size=1)
    for thing in (edited, labelled, planet):
        wait_for(lambda t=thing: "last-handled" in str(t.get()), "kopf to finish")
    group.start()
    planet.reaches("Ready", "Warm")  # Its verdict vouches for it.
    for account in (edited, labelled):
        account.await_calls("resumed")  # A handler that only resumes proves nothing.
        account.reaches_no_claim()
        account.order(first="")
    assert "conditions" not in edited.get()["status"]
    assert (kstatus_result(edited.get()), argo_health(edited.get())) == ("Current", "Healthy")

    edited.edit(size=2)
    labelled.label(again="please")
    for account in (edited, labelled):
        account.reaches("Ready", "Handled")
    assert edited.states(1) == []


def test_a_resume_is_evidence_if_its_function_also_creates_and_updates(group):
    habits = {"resumers": {"resume": True}}
    group.install("resumers")
    group.start_with_habits(habits, WITHOUT="1")
    resumer = group.create("resumers", size=1)
    wait_for(lambda: "last-handled" in str(resumer.get()), "kopf to finish")
    group.start_with_habits(habits)
    resumer.reaches("Ready", "Handled")
    assert resumer.values("apply") == [1, 1]


def test_an_object_that_is_made_again_has_no_success_and_keeps_its_failures(operator):
    done = ready(operator, "accounts", size=1)
    failed = operator.create("accounts", {"second": "permanent"}, size=1)
    words = failed.reaches("Stalled")
    for account in (done, failed):
        account.make_again()
    assert failed.reaches("Stalled") == words
    done.reaches_no_claim()
    assert len(done.calls()) == 2

    done.edit(size=2)
    done.reaches("Ready")
    assert done.states(1) == []


def test_a_ready_that_comes_back_from_a_backup_or_is_forged_goes(operator):
    ticket = ready(operator, "tickets", size=1)
    saved = ticket.get()["status"]
    ticket.make_again()
    ticket.reaches_no_claim()
    ticket.write_status(saved, manager="specstatus-kopf")  # Velero puts managedFields back too.
    ticket.reaches_no_claim()

    operator.api.merge(ticket.path, {"metadata": {"annotations": {RECORD: None}}})
    forged = condition("Ready", reason="Handled", observedGeneration=1)
    ticket.write_status({"conditions": [forged, condition("Audited")]})
    ticket.reaches_no_claim()
    assert conditions(ticket.get()).keys() == {"Audited"}


def test_a_stored_ready_outlasts_its_record_until_the_spec_changes(operator):
    ticket = ready(operator, "tickets", size=1)
    operator.api.merge(ticket.path, {"metadata": {"annotations": {RECORD: None}}})
    come_to_rest(ticket)
    ticket.reaches("Ready")
    ticket.edit(size=2)
    ticket.reaches("Stalled")
    ticket.edit(size=1)
    ticket.reaches_no_claim()


def test_a_label_clears_no_refusal_of_a_handler_that_takes_diff_or_old(operator):
    cluster = ready(operator, "clusters", groups=1, size=1)
    cluster.edit(groups=2)
    words = cluster.reaches("Stalled", "HandlerFailed")
    label_and_wait(cluster)
    assert cluster.calls("resize")  # kopf has called it, and it has succeeded.
    assert cluster.reaches("Stalled") == words
    assert cluster.states(2) == ["Stalled"]
    cluster.run_command_in(words)
    cluster.reaches_no_claim()


@pytest.mark.parametrize("edits", [[{"age": 2}, {"colour": 2}], [{"age": 2, "colour": 2}]], ids=len)
def test_a_handler_of_another_field_clears_no_edit_that_matched_none(operator, edits):
    tree = ready(operator, "trees", colour=1, age=1)
    for edit in edits:
        tree.edit(**edit)
        words = tree.reaches("Stalled", "SpecNotHandled")
    assert tree.calls("paint")[-1][2] == {"colour": 2, "age": 2}
    tree.run_command_in(words)
    tree.reaches_no_claim()
    tree.edit(colour=3)
    tree.reaches("Ready")


def test_only_the_whole_earlier_spec_undoes_an_edit_that_matched_no_handler(operator):
    tree = ready(operator, "trees", colour=1, age=1)
    for edit in ({"age": 2}, {"colour": 2}, {"age": 1}):
        tree.edit(**edit)
        assert "put the whole spec back" in tree.reaches("Stalled", "SpecNotHandled")
    tree.edit(colour=1)
    tree.reaches("Ready")


def test_a_handler_of_another_field_clears_no_edit_that_one_has_missed(operator):
    tree = ready(operator, "trees", colour=1, height=1)
    tree.order(crown="sleepy")
    tree.edit(colour=2, height=2)
    tree.reaches("Reconciling", "HandlerRetrying")
    tree.order(crown="")
    tree.edit(colour=3)
    tree.end_delay()
    words = tree.reaches("Stalled", "SpecNotHandled")
    assert words.startswith("paint/spec.colour finished")  # The height's handlers missed nothing.
    tree.edit(height=3)
    assert tree.reaches("Stalled", "SpecNotHandled") == words
    tree.edit(colour=4)
    tree.reaches("Ready")


def test_a_field_handler_clears_its_own_failure(operator):
    tree = ready(operator, "trees", colour=1)
    tree.order(paint="permanent")
    tree.edit(colour=2)
    tree.reaches("Stalled", "HandlerFailed")
    tree.order(paint="")
    tree.edit(colour=3)
    tree.reaches("Ready")
