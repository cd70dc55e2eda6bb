"""The two readers of status, the rules for one status, and the page that lists the rules."""

import re
from pathlib import Path

import pytest

from specstatus.check.rules.catalog import RULES
from specstatus.check.rules.kstatus import verdict, wait_accepts
from specstatus.check.rules.snapshot import faults_of_status
from tests.check.widgets import condition


def body(*conditions, observed=None, **metadata):
    status = {"observedGeneration": observed, "conditions": list(conditions)}
    return {"metadata": {"generation": 2, **metadata}, "status": status}


@pytest.mark.parametrize(
    ("expected", "seen"),
    [
        ("Terminating", body(observed=1, deletionTimestamp="2020-01-01T00:00:00Z")),
        ("InProgress", body(condition("Stalled"), observed=1)),
        ("InProgress", body(condition(), observed=3)),
        ("InProgress", body(condition("Reconciling"), condition("Stalled"))),
        ("Failed", body(condition(), condition("Stalled"), condition("Reconciling"))),
        ("InProgress", body(condition(status="Unknown"), observed=2)),
        ("Current", body(condition(observedGeneration=1), condition("Stalled", "False"))),
        ("Current", {"metadata": {"generation": 1}}),
    ],
)
def test_kstatus(expected, seen):
    assert verdict(seen) == expected


@pytest.mark.parametrize(
    ("of_status", "of_condition", "returns"),
    [(None, None, True), (1, None, False), (2, 1, False), (1, 2, True), (99, 99, True)],
)
def test_kubectl_wait_prefers_the_conditions_generation(of_status, of_condition, returns):
    seen = body(condition(observedGeneration=of_condition), observed=of_status)
    assert wait_accepts(seen, "Ready") is returns


@pytest.mark.parametrize(
    "conditions",
    [{"Ready": "True"}, ["Ready"], [{"type": 1}], [condition(status="true")], [condition()] * 2],
)
def test_malformed_conditions(conditions):
    seen = body(observed=2)
    seen["status"]["conditions"] = conditions
    assert [rule for rule, _ in faults_of_status(seen, "Ready")] == ["condition-malformed"]


def test_the_docs_list_each_rule_as_the_code_has_it():
    page = (Path(__file__).parents[3] / "docs" / "rules.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (\w+) \| .+ \| (.+) \| (.+) \| .+ \|$", page, re.M)
    assert sorted(rows) == sorted(
        (name, rule.severity, rule.harm, rule.fix) for name, rule in RULES.items()
    )
