from datetime import UTC, datetime, timedelta, timezone

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specstatus import Status, ready, reconciling, stalled, status_patch
from specstatus.conditions import timestamp, truncate

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
LATER = NOON + timedelta(hours=1)
OWN = ("Ready", "Reconciling", "Stalled")

states = st.builds(
    lambda make, reason, message: make(reason, message),
    st.sampled_from([ready, reconciling, stalled]),
    st.sampled_from(["One", "Two"]),
    st.text(max_size=5),
)
stored_conditions = st.lists(
    st.fixed_dictionaries(
        {
            "type": st.sampled_from([*OWN, "example.com/A", "B"]),
            "status": st.sampled_from(["True", "False", "Unknown"]),
            "lastTransitionTime": st.just("2020-01-01T00:00:00Z"),
            "unknownField": st.integers(),
        }
    ),
    unique_by=lambda entry: entry["type"],
)
statuses = st.builds(Status, st.integers(-1, 9), stored_conditions.map(tuple))


def body(status, generation=1):
    return {"metadata": {"generation": generation, "resourceVersion": "7"}, "status": status}


def next_status(stored, state, generation, now):
    patch = status_patch(body(msgspec.to_builtins(stored), generation), state, now=now)
    return msgspec.convert(patch["status"], Status) if patch else stored


def by_type(status):
    return {entry["type"]: entry for entry in status.conditions}


@given(statuses, states, st.integers(1, 9))
def test_whatever_was_stored_the_result_is_one_of_three_states(stored, state, generation):
    status = next_status(stored, state, generation, NOON)
    own = {type: entry for type, entry in by_type(status).items() if type in OWN}
    assert {type: entry["status"] for type, entry in own.items()} == {
        "Ready": {"Ready": "True"},
        "Reconciling": {"Ready": "False", "Reconciling": "True"},
        "Stalled": {"Ready": "False", "Stalled": "True"},
    }[state.type]
    assert {entry["observedGeneration"] for entry in own.values()} == {generation}
    assert status.observed_generation == generation


@given(statuses, states)
def test_other_conditions_survive_whole_and_in_order(stored, state):
    def foreign(status):
        return [entry for entry in status.conditions if entry["type"] not in OWN]

    assert foreign(next_status(stored, state, 1, NOON)) == foreign(stored)


@given(statuses, states, st.randoms())
def test_the_same_state_is_no_change_at_any_time_or_in_any_order(stored, state, random):
    written = list(next_status(stored, state, 1, NOON).conditions)
    random.shuffle(written)
    status = Status(1, tuple(written))
    assert status_patch(body(msgspec.to_builtins(status)), state, now=LATER) is None


@given(states, states)
def test_the_time_moves_exactly_when_the_status_flips(first, second):
    before = next_status(Status(), first, 1, NOON)
    for type, entry in by_type(next_status(before, second, 2, LATER)).items():
        flipped = by_type(before).get(type, {}).get("status") != entry["status"]
        assert entry["lastTransitionTime"] == timestamp(LATER if flipped else NOON)


def test_a_message_is_cut_by_bytes_and_between_characters():
    status = next_status(Status(), ready("Long", "€" * 20000), 1, NOON)
    assert status.condition("Ready").message == "€" * 10922
    assert truncate("a\ud800b", 9) == "a?b"


def test_times_are_in_utc():
    assert timestamp(NOON.astimezone(timezone(timedelta(hours=9)))) == "2026-01-01T12:00:00Z"


@pytest.mark.parametrize("reason", ["", "two words", "1st", "Trailing\n", "X" * 1025])
def test_a_reason_that_the_server_would_refuse_is_refused_here(reason):
    with pytest.raises(ValueError, match="CamelCase"):
        stalled(reason, "")


def test_a_malformed_condition_reads_as_absent():
    assert Status(1, ({"type": "Stalled", "status": True},)).condition("Stalled") is None


def merged(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    kept = {key: value for key, value in target.items() if key not in patch}
    return kept | {k: merged(target.get(k), v) for k, v in patch.items() if v is not None}


values = st.recursive(
    st.sampled_from([0, 2, "", "x", [], [2]]),
    lambda inner: st.dictionaries(st.sampled_from("ab"), inner),
)


@given(values, values | st.none())
def test_a_field_becomes_exactly_what_was_given_and_others_stay(before, after):
    stored = {"ours": before, "theirs": 1}
    patch = status_patch(body(stored), ready("A", ""), {"ours": after})
    assert patch["metadata"] == {"resourceVersion": "7"}
    status = merged(stored, patch["status"])
    assert (status.get("ours"), status["theirs"]) == (after, 1)
    assert status_patch(body(status), ready("A", ""), {"ours": after}) is None


def test_further_conditions_are_true_only_when_ready_and_none_removes_one():
    further = {"A": ready("Yes", ""), "B": stalled("No", ""), "C": reconciling("Soon", "")}
    status = status_patch(body({}), ready("R", ""), conditions=further)["status"]
    assert [c["status"] for c in status["conditions"]] == ["True", "True", "False", "False"]
    status = status_patch(body(status), ready("R", ""), conditions={"B": None})["status"]
    assert [c["type"] for c in status["conditions"]] == ["Ready", "A", "C"]


@pytest.mark.parametrize("junk", [None, "text", [1, None], [{"type": "Ready"}] * 2])
def test_junk_in_place_of_conditions_is_replaced(junk):
    status = status_patch(body({"conditions": junk}), ready("R", ""))["status"]
    assert [(c["type"], c["status"]) for c in status["conditions"]] == [("Ready", "True")]


@pytest.mark.parametrize("given", [{"fields": {"conditions": []}}, {"conditions": {"Ready": None}}])
def test_what_follows_from_the_state_cannot_be_given(given):
    with pytest.raises(ValueError, match="follows from the State"):
        status_patch(body({}), ready("R", ""), **given)
