"""condition=, observed_generation=, ignore_fields= and interval=."""

import kopf
import pytest

from specstatus.kopf import report_status
from specstatus.sandbox import wait_for
from tests.kopf.support import Group, come_to_rest, condition, conditions

TIMER = {"timer": True, "field": "spec.size"}
HABITS = {
    "singles": {"arguments": {"condition": "example.com/Applied"}},
    "silents": {"guard": True, "arguments": {"observed_generation": False}},
    "timers": TIMER,
    "ignorers": TIMER | {"arguments": {"ignore_fields": ["spec.ttl", "spec.limits.idle"]}},
    "wholes": {"field": "spec"},
    "parts": {"field": "spec.size"},
    "pollers": {"verdict": True, "arguments": {"interval": 0.2}},
}


@pytest.fixture(scope="module")
def host(sandbox, tmp_path_factory):
    group = Group(sandbox, tmp_path_factory.mktemp("script"))
    for plural in HABITS:
        group.install(plural)
    group.start_with_habits(HABITS)
    yield group
    group.close()


def test_one_condition_takes_the_place_of_the_three(host):
    single = host.create("singles", {"apply": "permanent"}, size=1)
    message = single.await_condition("example.com/Applied", "False", "HandlerFailed")
    assert message.startswith("create: No. kopf will not run create again")
    assert set(conditions(single.get())) == {"example.com/Applied"}
    single.write_status({"conditions": [condition("Ready")]})
    single.order(apply="")
    single.run_command_in(message)
    single.edit(size=2)
    single.await_condition("example.com/Applied", "True", "Handled")
    assert conditions(single.get())["Ready"] == condition("Ready")
    assert single.get()["status"]["observedGeneration"] == 2


@pytest.mark.parametrize(("plural", "state"), [("wholes", "Ready"), ("parts", "Stalled")])
def test_a_function_makes_up_for_its_failed_creation_if_it_gets_the_whole_spec(host, plural, state):
    thing = host.create(plural, {"apply": "permanent"}, size=1)
    thing.reaches("Stalled", "HandlerFailed")
    thing.order(apply="")
    thing.edit(size=2)
    thing.reaches(state)
    assert thing.values("apply") == [2]


def test_observed_generation_is_never_written(host):
    silent = host.create("silents", {"apply": "permanent"}, size=1)
    silent.await_condition("Stalled", "True")
    assert {body["status"]["observedGeneration"] for body in silent.history()} == {-1}

    # Now it is the operator's under any field manager, so its guard sees it.
    silent.write_status({"observedGeneration": 1}, manager="my-operator")
    silent.label(again="please")
    wait_for(lambda: "please" in str(silent.get()["metadata"]["annotations"]), "the update")
    assert silent.values("attempt") == [1]
    assert silent.get()["status"]["observedGeneration"] == 1


def test_a_field_that_a_timer_applies_is_a_stall_that_names_the_argument(host):
    timer = host.create("timers", size=1, ttl=1)
    timer.reaches("Ready")
    timer.edit(ttl=2)
    message = timer.reaches("Stalled", "SpecNotHandled")
    assert "ignore_fields=" in message


def test_ignored_fields_need_no_handler_and_hide_no_other_change(host):
    ignorer = host.create("ignorers", size=1, ttl=1)
    ignorer.reaches("Ready")
    ignorer.edit(ttl=2, limits={"idle": {"minutes": 5}})
    ignorer.reaches("Ready")
    assert "Stalled" not in ignorer.states(2)

    ignorer.edit(limits={"cpu": 1})
    ignorer.reaches("Stalled", "SpecNotHandled")
    ignorer.edit(ttl=3)
    ignorer.reaches("Stalled", "SpecNotHandled")
    ignorer.edit(limits=None)
    ignorer.reaches("Ready")
    assert ignorer.values("apply") == [1]


def test_with_an_interval_ready_is_withdrawn_and_the_same_answer_costs_no_write(host):
    poller = host.create("pollers", size=1)
    poller.reaches("Ready", "PodsUp")
    come_to_rest(poller)
    mark = host.sandbox.audit.mark()
    poller.await_calls("verdict", len(poller.calls("verdict")) + 3)
    assert [write for write in host.writes(mark) if write.name == poller.name] == []
    poller.order(verdict="down")
    poller.reaches("Reconciling", "PodsLost")
    poller.order(verdict="")
    poller.reaches("Ready", "PodsUp")


@pytest.mark.slow
def test_the_arguments_that_a_message_names_take_effect_at_the_next_start(group):
    group.install("timers")
    group.start_with_habits({"timers": TIMER})
    stalled, resting = (group.create("timers", size=1, ttl=1) for _ in range(2))
    stalled.reaches("Ready")
    resting.reaches("Ready")
    stalled.edit(ttl=2)
    stalled.reaches("Stalled")
    arguments = {"ignore_fields": ["spec.ttl"], "condition": "Handled"}
    group.start_with_habits({"timers": TIMER | {"arguments": arguments}})
    # The record has only a digest of the earlier spec, so it cannot tell which field changed.
    stalled.run_command_in(stalled.await_condition("Handled", "False", "SpecNotHandled"))
    resting.await_condition("Handled", "True")
    resting.edit(ttl=2)
    resting.await_condition("Handled", "True")
    assert set(conditions(resting.get())) == {"Handled"}
    wait_for(lambda: not conditions(stalled.get()), "the stall to go")
    assert stalled.values("apply") == resting.values("apply") == [1]


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("condition", True, TypeError),
        *[("condition", type, ValueError) for type in ("", "All done", "Ready", "Stalled", "A\n")],
        ("observed_generation", "False", TypeError),
        *[("ignore_fields", fields, TypeError) for fields in ("spec.ttl", [1], None)],
        *[
            ("ignore_fields", [field], ValueError)
            for field in ("", ".spec.ttl", "spec.ports[0]", "spec.*", "status.phase")
        ],
        *[("interval", seconds, TypeError) for seconds in ("30", True)],
        *[("interval", seconds, ValueError) for seconds in (0, -1, float("nan"), float("inf"))],
        ("login", "token", TypeError),
    ],
)
def test_a_wrong_value_is_an_error_that_names_the_argument(argument, value, error):
    arguments = {argument: value, "verdict": print, "registry": kopf.OperatorRegistry()}
    with pytest.raises(error, match=f"^{argument}= "):
        report_status("example.com", "v1", "accounts", **arguments)


def test_an_interval_needs_a_verdict():
    with pytest.raises(ValueError, match="give verdict="):
        report_status("example.com", "v1", "accounts", interval=30)
