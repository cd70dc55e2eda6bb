"""Operators that write their own status. The call takes nothing from them, with no argument."""

import time

import pytest

from specstatus.backoff import FREE_ATTEMPTS
from specstatus.sandbox import wait_for
from tests.kopf.support import (
    RECORD,
    Group,
    come_to_rest,
    condition,
    conditions,
    free_form_version,
    holding,
)

STYLES = {"replacers": "replace", "editors": "edit", "adders": "add if absent"}
HABITS = {
    "guards": {"guard": True},
    "watchers": {"retry": True, "watches": "status.conditions"},
    "spies": {"retry": True, "watches": "status.observedGeneration"},
    **{plural: {"writes": "Ready", "style": style} for plural, style in STYLES.items()},
    "clients": {"writes": "Ready", "client": True},
    "stallers": {"writes": "Stalled"},
    "syncers": {"writes": "Synced", "retry": True},
    "insisters": {"writes": "Ready", "style": "replace", "insists": True},
}
# The server tracks the managers of each condition in a map, but only of the whole of a plain list.
HABITS |= {f"plain{plural}": HABITS[plural] for plural in ("editors", "clients", "syncers")}


@pytest.fixture(scope="module")
def host(sandbox, tmp_path_factory):
    group = Group(sandbox, tmp_path_factory.mktemp("script"))
    for plural in HABITS:
        group.install(plural, free_form_version() if plural.startswith("plain") else None)
    group.start_with_habits(HABITS)
    yield group
    group.close()


def test_a_handler_that_is_guarded_by_observed_generation_applies_every_spec(host):
    guard = host.create("guards", {"apply": "temporary"}, size=1)
    for size in (1, 2, 3):
        guard.order(apply="temporary")
        guard.edit(size=size)
        guard.reaches("Reconciling", "HandlerRetrying")
        assert guard.get()["status"]["observedGeneration"] == (size - 1 or -1)
        guard.order(apply="")
        guard.reaches("Ready")
    assert guard.values("apply") == [1, 2, 3]
    assert host.log().count("Pass observed_generation=False") == 1


def test_the_observed_generation_of_a_failure_does_not_stop_a_guarded_handler(host):
    guard = host.create("guards", {"apply": "permanent"}, size=1)
    guard.reaches("Stalled")
    guard.order(apply="")
    guard.label(again="please")
    guard.await_calls("apply")


def test_an_observed_generation_of_the_operators_is_left_behind_after_a_failure(host):
    guard = host.create("guards", size=1)
    guard.reaches("Ready")
    guard.order(apply="permanent")
    guard.edit(size=2)
    guard.await_condition("Stalled", "True")
    come_to_rest(guard)
    assert guard.get()["status"]["observedGeneration"] == 1


def test_a_forged_observed_generation_is_withdrawn_and_stops_no_handler(host):
    guard = host.create("guards", {"apply": "temporary"}, size=1)
    guard.reaches("Reconciling", "HandlerRetrying")
    guard.write_status({"observedGeneration": 1})
    wait_for(lambda: guard.get()["status"]["observedGeneration"] == -1, "the repair")
    guard.order(apply="")
    guard.reaches("Ready")
    assert guard.get()["status"]["size"] == 1


@pytest.mark.parametrize("plural", [*STYLES, "clients", "plaineditors", "plainclients"])
def test_the_operators_own_ready_stays(host, plural):
    thing = host.create(plural, size=1)
    for size in (1, 2):
        thing.edit(size=size)
        thing.await_condition("Handled", "True")
        found = conditions(thing.get())
        message = "Size 1." if plural == "adders" else f"Size {size}."
        own = condition("Ready", status="False", reason="PodsDown", message=message)
        assert (found["Ready"], set(found)) == (own, {"Ready", "Handled"})
    said = [conditions(body).get("Ready", {}).get("reason") for body in thing.history()]
    assert set(said[said.index("PodsDown") :]) == {"PodsDown"}
    [line] = [line for line in host.log().splitlines() if f"On some {plural}." in line]
    assert 'Pass condition="Handled"' in line


def test_the_operators_ready_stays_its_own_where_we_make_no_claim(host):
    thing = host.create("plaineditors", size=1)
    thing.await_condition("Handled", "True")
    thing.order(apply="permanent")
    thing.edit(size=2)
    thing.await_condition("Handled", "False")
    host.api.merge(thing.path, {"metadata": {"annotations": {RECORD: None}}})
    thing.await_condition("Handled", "Unknown", "NoEvidence")
    come_to_rest(thing)
    assert conditions(thing.get())["Ready"]["reason"] == "PodsDown"


def test_the_operators_own_stalled_stays(host):
    staller = host.create("stallers", size=1)
    staller.await_condition("Handled", "True")
    assert set(conditions(staller.get())) == {"Stalled", "Handled"}


@pytest.mark.parametrize("plural", ["editors", "plaineditors"])
def test_the_operators_ready_outlasts_a_third_writer_and_ours_returns_when_it_goes(host, plural):
    thing = host.create(plural, size=1)
    thing.await_condition("Handled", "True")
    thing.write_status({"conditions": [*thing.get()["status"]["conditions"], condition("Audited")]})
    come_to_rest(thing)
    found = conditions(thing.get())
    assert found["Ready"]["reason"] == "PodsDown"

    thing.write_status({"conditions": [found["Handled"], found["Audited"]]})
    thing.reaches("Ready", "Handled")
    assert set(conditions(thing.get())) == {"Ready", "Audited"}


@pytest.mark.parametrize("plural", ["syncers", "plainsyncers"])
def test_an_operator_that_adds_another_condition_does_not_take_ready(host, plural):
    syncer = host.create(plural, size=1)
    for size in (1, 2):
        syncer.edit(size=size)
        syncer.reaches("Ready")
        assert set(conditions(syncer.get())) == {"Ready", "Synced"}
    shown = ["Ready" in conditions(body) for body in syncer.history()]
    assert all(shown[shown.index(True) :])

    # A timer sends back the list as it was when it read it.
    earlier = next(b for b in syncer.history() if (holding(b) or {}).get("type") == "Reconciling")
    syncer.write_status({"conditions": earlier["status"]["conditions"]}, manager="kopf")
    syncer.reaches("Ready")
    assert f"On some {plural}." not in host.log()


@pytest.mark.parametrize("plural", ["watchers", "spies"])
def test_our_own_fields_start_no_update(host, plural):
    watcher = host.create(plural, size=1)
    watcher.reaches("Ready")
    come_to_rest(watcher)
    assert watcher.calls() == [["attempt", 1], ["attempt", 1], ["apply", 1]]


def test_a_handler_that_watches_the_conditions_still_sees_those_of_others(host):
    watcher = host.create("watchers", size=1)
    watcher.reaches("Ready")
    ours = watcher.get()["status"]["conditions"]
    watcher.write_status({"conditions": [*ours, condition("Audited")]})
    wait_for(lambda: "Audited" in str(watcher.get()["metadata"]["annotations"]), "the update")
    watcher.write_status({"conditions": ours})
    watcher.await_calls("watch", 2)
    assert watcher.values("watch") == [[condition("Audited")], []]


def test_an_operator_that_replaces_the_list_on_every_event_has_the_last_word(host):
    insister = host.create("insisters", size=1)
    wait_for(lambda: "keeps replacing status.conditions" in host.log(), "the helper to give way")
    come_to_rest(insister)
    assert set(conditions(insister.get())) == {"Ready"}


def test_a_forgery_that_keeps_coming_back_is_put_right_after_a_growing_pause(host):
    syncer = host.create("syncers", size=1)
    syncer.reaches("Ready")
    started_at = time.monotonic()
    for _ in range(FREE_ATTEMPTS + 2):
        syncer.write_status({"conditions": [condition("Ready", status="False")]})
        syncer.reaches("Ready")
    assert time.monotonic() - started_at >= 1 + 2


def test_no_line_is_logged_for_an_event(host):
    host.create("guards", size=1).reaches("Ready")
    assert "Handler 'create' succeeded" in host.log()
    assert "Handler 'report_status" not in host.log()
    assert "Traceback" not in host.log()


@pytest.mark.slow
def test_what_the_operator_wrote_and_removed_is_no_evidence(group):
    group.install("plains", free_form_version())
    group.install("maps")
    plain, mapped = group.create("plains", size=1), group.create("maps", size=1)
    # kopf stays the manager of the empty status, and of the empty list.
    for status in ({"note": 1}, {"note": None}):
        plain.write_status(status, manager="kopf")
    for listed in ([condition("Synced")], []):
        mapped.write_status({"conditions": listed}, manager="kopf")
    group.start_with_habits({"plains": {"client": True}, "maps": {}})
    for thing in (plain, mapped):
        thing.reaches("Ready")
        thing.write_status({"conditions": [condition("Ready", status="False")]})
        thing.edit(size=2)
        thing.reaches("Ready")
    assert "On some" not in group.log()


@pytest.mark.slow
def test_who_wrote_what_outlasts_a_restart(group):
    habits = {
        "editors": {"writes": "Ready", "guard": True, "verdict": True},
        "syncers": {"writes": "Synced", "verdict": True},
        "guards": {"guard": True, "resume": True},
    }
    for plural in habits:
        group.install(plural, free_form_version())
    group.start_with_habits(habits)
    editor, syncer = group.create("editors", size=1), group.create("syncers", size=1)
    failed = group.create("guards", {"apply": "permanent"}, size=1)
    editor.await_condition("Handled", "True")
    syncer.reaches("Ready", "PodsUp")
    failed.reaches("Stalled")

    group.kill()
    # Now the operator is the manager of the whole list, with the verdict's Ready in it.
    listed = [*syncer.get()["status"]["conditions"], condition("Backup")]
    syncer.write_status({"conditions": listed}, manager="kopf")
    editor.order(verdict="down")
    syncer.order(verdict="down")
    failed.order(apply="")
    group.start_with_habits(habits)
    editor.await_condition("Handled", "False")
    assert conditions(editor.get())["Ready"]["reason"] == "PodsDown"
    syncer.reaches("Reconciling", "PodsLost")
    failed.await_calls("apply")


@pytest.mark.slow
def test_a_condition_that_comes_back_without_its_generation_is_still_ours(group):
    typed = {"style": "typed model", "resume": True}
    habits = {
        "editors": typed | {"writes": "Ready"},
        "syncers": typed | {"writes": "Synced"},
        "judges": typed | {"writes": "Synced", "verdict": True},
    }
    for plural in habits:
        group.install(plural, free_form_version())
    group.start_with_habits(habits)
    ours = {"editors": "Handled", "syncers": "Ready", "judges": "Ready"}
    things = {group.create(plural, size=1): type for plural, type in ours.items()}
    for thing, type in things.items():
        thing.await_condition(type, "True")

    def await_resume_and_repair():
        earlier = {thing: len(thing.calls("apply")) for thing in things}
        group.start_with_habits(habits)
        for thing in things:
            thing.await_calls("apply", earlier[thing] + 1)
        come_to_rest(*things)
        for thing, type in things.items():
            thing.await_condition(type, "True")

    await_resume_and_repair()

    # The same, if the operator is killed between its write and our repair.
    group.kill()
    for thing in things:
        listed = thing.get()["status"]["conditions"]
        for entry in listed:
            entry.pop("observedGeneration", None)
        thing.write_status({"conditions": listed}, manager="kopf")
    await_resume_and_repair()
