"""The two readers of status, the rules for one status, and the page that lists the rules."""

import re
from pathlib import Path

import pytest

from specstatus.check.rules.catalog import RULES
from specstatus.check.rules.fields import kstatus_result, wait_accepts
from specstatus.check.rules.snapshot import faults_of_status
from specstatus.check.rules.workloads import unfinished_rollout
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
    assert kstatus_result(seen) == expected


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


@pytest.mark.parametrize(
    ("is_ready", "rules"), [(False, []), (True, ["observed-generation-absent"])]
)
def test_a_status_needs_its_generation_only_once_the_first_work_has_ended(is_ready, rules):
    seen = body(condition(status=str(is_ready), observedGeneration=2))
    assert [rule for rule, _ in faults_of_status(seen, "Ready")] == rules


def workload(status, generation=2, **spec):
    counts = {"replicas": 3, "updatedReplicas": 3, "availableReplicas": 3, "observedGeneration": 2}
    spec = {"replicas": 3, **spec}
    return {"metadata": {"generation": generation}, "spec": spec, "status": counts | status}


PARTITION = {"rollingUpdate": {"partition": 2}}
ON_NODES = {"desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": 2}


@pytest.mark.parametrize(
    ("kind", "seen", "lack"),
    [
        ("Deployment", workload({}), None),
        ("Deployment", workload({}, generation=3), "its generation 3 is not observed"),
        ("Deployment", workload({"updatedReplicas": 1}), "1 of 3 pods are updated"),
        ("Deployment", workload({"updatedReplicas": 1}, paused=True), None),
        ("Deployment", workload({"replicas": 4}), "old pods remain, so 4 exist for 3 wanted"),
        ("StatefulSet", workload({"updatedReplicas": 1}, updateStrategy=PARTITION), None),
        (
            "StatefulSet",
            workload({"updatedReplicas": 0}, updateStrategy={"type": "OnDelete"}),
            None,
        ),
        ("DaemonSet", workload(ON_NODES), "0 of 2 pods are available"),
        ("DaemonSet", workload(ON_NODES | {"numberAvailable": 2}), None),
    ],
)
def test_rollouts(kind, seen, lack):
    assert unfinished_rollout(kind, seen) == lack


def test_the_docs_list_each_rule_with_its_severity():
    page = (Path(__file__).parents[3] / "docs" / "rules.md").read_text()
    rows = re.findall(r"^\|`([a-z-]+)`\|(\w+)\|", page, re.M)
    assert sorted(rows) == sorted((name, rule.severity) for name, rule in RULES.items())
