"""The audit command on files. tests/check/test_audit.py has it on a server."""

import json
from datetime import UTC, datetime, timedelta

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from specstatus.check.cli import specstatus
from specstatus.conditions import timestamp
from tests.check.probing import found
from tests.check.widgets import condition, containers


def thing(*conditions, observed=2, **metadata):
    return {
        "apiVersion": "check.example/v1",
        "kind": "Thing",
        "metadata": {"name": "t", "namespace": "shop", "generation": 2, **metadata},
        "spec": {"password": "hunter2"},
        "status": {"observedGeneration": observed, "conditions": list(conditions)},
    }


def deleted(minutes, finalizers=("check.example/hold",)):
    stamp = timestamp(datetime.now(UTC) - timedelta(minutes=minutes))
    return thing(condition(), observed=1, deletionTimestamp=stamp, finalizers=finalizers)


def run(*arguments, objects=()):
    data = json.dumps({"kind": "List", "items": objects}, indent=1)
    result = CliRunner().invoke(
        specstatus, ["audit", *arguments], data, catch_exceptions=False, standalone_mode=False
    )
    return result.return_value, result.stdout


def report(*objects):
    code, out = run("-f-", "--format=json", objects=objects)
    assert "hunter2" not in out
    parsed = json.loads(out)
    assert code == any(rule.startswith("!") for rule in found(parsed))
    return parsed


AT_WORK = condition("Reconciling", observedGeneration=2)
NOT_READY = condition(status="False", observedGeneration=2)
HANDLING = condition("Handled", "False", observedGeneration=2)
HANDLED = condition("Handled", observedGeneration=2)
RETRYING = condition("Synced", "False", observedGeneration=2, reason="HandlerRetrying")
LAGS = {"observed-generation-lags"}


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        (thing(condition()), set()),
        (thing(condition(status="False"), condition("Stalled")), set()),
        (thing(condition(observedGeneration=1), AT_WORK, observed=1), set()),
        (thing(NOT_READY, observed=1), set()),
        (thing(NOT_READY, condition("Stalled", observedGeneration=2), observed=1), LAGS),
        (thing(condition(), HANDLING, observed=1), set()),
        (thing(condition(observedGeneration=2), HANDLING, observed=-1), set()),
        (thing(condition(), RETRYING, observed=1), set()),
        (thing(condition(observedGeneration=1), HANDLING), {"stale-ready"}),
        (
            thing(condition(), condition("Degraded", "False", observedGeneration=2), observed=1),
            LAGS,
        ),
        (thing(HANDLED, observed=-1), LAGS),
        (thing(HANDLED, observed=None), set()),
        (thing(HANDLED | {"observedGeneration": 1}, observed=None), LAGS),
        (thing(condition(), observed=1), {"observed-generation-lags"}),
        (thing(condition(observedGeneration=2), observed=-1), {"observed-generation-lags"}),
        (thing(observed=-1), {"observed-generation-lags"}),
        (thing(condition(observedGeneration=1)), {"stale-ready"}),
        (thing(condition(observedGeneration=3), observed=3), {"!observed-generation-ahead"}),
        (thing(condition(), observed=3, generation=None), set()),
        (thing(condition(), observed="a hash"), set()),
        (thing(condition(status=True), {"status": "True"}), {"!condition-malformed"}),
        (thing() | {"status": {}}, {"status-missing"}),
        (deleted(61), {"deletion-stuck"}),
        (deleted(50), set()),
        (deleted(61, finalizers=()), set()),
    ],
)
def test_one_object_beside_a_sound_one_of_the_same_name(body, rules):
    parsed = report(thing(condition()), body)
    assert (found(parsed), len(parsed["findings"]), parsed["objects"]) == (rules, len(rules), 2)
    for finding in parsed["findings"]:
        assert (finding["subject"], finding["file"]) == ("Thing/shop/t", "<stdin>")


@pytest.mark.parametrize("place", [None, "parents", "ancestors", "listeners"])
@pytest.mark.parametrize(
    ("numbers", "rules", "is_judged"),
    [
        ((1, 1), LAGS, True),
        ((1, 2), set(), True),
        ((None, 2), set(), True),
        ((None, 1), set(), False),
        ((2, 3), {"!observed-generation-ahead"}, True),
    ],
)
def test_with_no_number_in_the_status_the_conditions_tell(place, numbers, rules, is_judged):
    entries = [
        condition(type, observedGeneration=number)
        for type, number in zip(("Accepted", "Programmed"), numbers, strict=True)
    ]
    nested = {place: [{"conditions": [entry]} for entry in entries]}
    parsed = report(thing() | {"status": nested if place else {"conditions": entries}})
    assert (found(parsed), not parsed["not_judged"]) == (rules, is_judged)
    assert parsed["kinds"][0]["behind"] == (rules == LAGS)


@pytest.mark.parametrize(
    ("written", "named"),
    [("True", "the boolean true"), ("no", "the boolean false"), ("'true'", "the string 'true'")],
)
def test_a_wrong_status_of_a_condition_is_named_with_its_type(written, named, tmp_path):
    file = tmp_path / "thing.yaml"
    text = json.dumps(thing(condition())).replace('"True"', written)
    file.write_text(f"---\n{text}")
    (finding,) = json.loads(run("-f", str(file), "--format=json")[1])["findings"]
    assert f'Ready has {named} as its status, not the string "True"' in finding["message"]


def test_a_kind_that_never_has_a_status_draws_nothing():
    bare = thing() | {"status": None}
    assert found(report(bare, bare, thing() | {"apiVersion": "other.example/v1"})) == set()


def test_a_row_counts_each_object_once():
    objects = [thing(condition()), thing(condition(status="False")), thing(condition(), observed=1)]
    (row,) = report(*objects, thing())["kinds"]
    assert [row[key] for key in ("objects", "ready", "not_ready", "behind")] == [4, 1, 1, 1]


@pytest.mark.parametrize(
    ("body", "wait", "kstatus"),
    [
        (thing(condition(), observed=1), True, True),
        (thing(condition(observedGeneration=2), observed=None), True, False),
        (thing(condition(observedGeneration=1)), True, False),
        (thing(condition(), observed=None), False, False),
        (thing(condition(), observed=3), False, False),
        (thing(condition("Available")), False, False),
        (thing(condition()) | {"apiVersion": "apps/v1"}, True, None),
    ],
)
def test_whom_a_kind_can_mislead(body, wait, kstatus):
    (row,) = report(body)["kinds"]
    assert (row["wait_trusted"], row["kstatus_trusted"]) == (wait, kstatus)


def test_what_has_no_generations_is_listed_as_not_judged():
    entries = report(thing(condition(), observed=None), {"replicas": 1})["not_judged"]
    assert {entry["rule"] for entry in entries} >= {"all", "observed-generation-lags"}


def test_text_from_an_object_stays_text():
    odd = "\x1b[2J[/red]:smile:\x9b\n"
    body = thing(condition(odd, status=odd), name=odd) | {"kind": odd}
    out = run("-f-", objects=[body])[1]
    assert out.splitlines()[1].startswith(r"\x1b[2J[/red]:smile:\x9b\n.check.example ")
    assert all(line.isprintable() for line in out.split("\n"))


def test_strict_fails_on_a_warning():
    behind = [thing(observed=1)]
    assert (run("-f-", objects=behind)[0], run("-f-", "--strict", objects=behind)[0]) == (0, 1)


@pytest.mark.parametrize(
    ("cause", "flags"), [("holds no object", ()), ("leave out KIND", ("things",))]
)
def test_refusals(cause, flags):
    with pytest.raises(click.ClickException, match=cause) as refusal:
        run("-f-", *flags)
    assert refusal.value.exit_code == 2


@settings(max_examples=150)
@given(st.data())
def test_no_misplaced_value_crashes_it(data):
    is_deleted = data.draw(st.booleans())
    body = deleted(90, ["hold"]) if is_deleted else thing(condition(observedGeneration=1))
    junk = st.sampled_from(["null", "true", "-1", "1.5", '""', '"x"', "[]", "[[], {}]", '{"a": 1}'])
    for _ in range(3):
        spots = list(containers(body))
        parent, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        parent[key] = json.loads(data.draw(junk))
    assert report(body, thing())["objects"] in (1, 2)


def test_an_object_with_no_claim_is_no_finding_and_no_reader_can_be_trusted_on_it():
    parsed = report(thing(condition(observedGeneration=2)), thing())
    [row] = parsed["kinds"]
    assert parsed["findings"] == []
    assert (row["objects"], row["ready"], row["not_ready"], row["behind"]) == (2, 1, 0, 0)
    assert row["wait_reason"] == row["kstatus_reason"] == "some have no Ready"
