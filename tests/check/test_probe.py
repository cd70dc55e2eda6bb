"""The probe as a user runs it. Probes mostly wait, so those of one test run side by side."""

import json
import os
import pty
import signal
from pathlib import Path

import pytest

from specstatus import Kind
from specstatus.check.rules.catalog import PROBE_RULES
from specstatus.sandbox import wait_for
from tests.check import flawed_operator
from tests.check.probing import (
    IMPATIENT,
    PROGRAMS,
    flawed,
    found,
    message,
    names_in,
    refusal_of,
    report_of,
    rules,
)
from tests.check.widgets import install, schema, version, widget, widget_crd

# flaw: the kind, the findings (! marks an error), and flags
FLAWS = {
    "none": ("right", set()),
    "stalls": ("right", {"never-ready"}),
    "no-generation": ("right", {"observed-generation-absent", "!stale-ready"}),
    "skips-a-change": ("right", {"!observed-generation-lags"}, *IMPATIENT),
    "ahead": ("right", {"!observed-generation-ahead", "!stale-ready", "!ready-withdrawn"}),
    "goes-back": ("right", {"!observed-generation-went-back"}),
    "number-first": ("right", {"!ready-withdrawn"}),
    "no-ready": ("right", {"ready-absent"}, *IMPATIENT),
    "restamps": ("right", {"transition-time-moved"}),
    "one-stamp": ("right", {"transition-time-stuck"}, "--settle=4"),
    "contradicts": ("right", {"!conditions-contradict"}),
    "boolean": ("free-form", {"!condition-malformed"}),
    "prose-reason": ("right", {"condition-incomplete"}),
    "erases": ("right", {"!foreign-condition-erased"}),
    "ignores-forgery": ("right", {"status-not-rebuilt"}, *IMPATIENT),
    "heartbeat": ("right", {"writes-at-rest"}, "--rest=30"),
    "overwrites-spec": ("right", {"!spec-written"}),
    "annotates": ("right", {"state-in-annotations"}),
    "bad-selector": ("right", {"!selector-invalid"}),
    "no-selector": ("right", {"selector-missing"}),
    "careless-crd": ("careless", {"finished-before-observed", "!replicas-no-default"}),
    "cluster-scoped": ("cluster-scoped", set()),
}
BAD = f'--bad-change={{"spec": {{"colour": "{flawed_operator.BAD_COLOUR}"}}}}'
NO_GENERATION = {"observed-generation-absent", "!stale-ready"}
BY_FIELD = "--ready=jsonpath={.status.note}=Running"
NO_REPAIR = "--ignore=status-not-rebuilt"
SLOW_FLAWS = {
    "never-ready": ("unscaled", {"never-ready"}, "--timeout=8"),
    "lost-after-scale": ("right", {"never-ready"}, "--timeout=8"),
    "ignores-wipe": ("right", {"status-not-rebuilt"}, *IMPATIENT),
    "needs-its-status": ("right", {"status-not-rebuilt"}, "--settle=5", *IMPATIENT),
    "forgets-generation": ("right", {"status-not-rebuilt"}, *IMPATIENT),
    "counts": ("right", {"writes-at-rest"}, "--rest=30", *IMPATIENT),
    "writes-spec": ("right", {"spec-written"}),
    "overwrites-a-default": ("right", {"spec-written"}),
    "flux": ("right", {"status-not-rebuilt"}, *IMPATIENT),
    "string-generation": ("free-form", {"observed-generation-type"}),
    "create-only": ("unscaled", {"!change-ignored", *NO_GENERATION}, NO_REPAIR, *IMPATIENT),
    "config-map": ("unscaled", NO_GENERATION, NO_REPAIR),
    "unowned-child": ("unscaled", NO_GENERATION, NO_REPAIR, *IMPATIENT),
    "retracts": ("right", {"!ready-withdrawn"}, "--timeout=15"),
    "phase": ("right", {"bad-change-unexplained"}, BY_FIELD, BAD, *IMPATIENT),
    "retries": ("unscaled", {"never-ready"}, *IMPATIENT),
    "retries-beside-ready": ("unscaled", {"never-ready"}, *IMPATIENT),
    "stalls-behind": ("unscaled", {"!observed-generation-lags"}, NO_REPAIR, *IMPATIENT),
    "fails-well": ("right", set(), BAD),
    "ready-anyway": ("right", {"!bad-change-ready"}, BAD),
    "unexplained": ("right", {"bad-change-unexplained"}, BAD, *IMPATIENT),
    "stays-stalled": ("right", {"!bad-change-not-recovered"}, BAD, *IMPATIENT),
    "blind-to-bad": ("right", {"!observed-generation-lags"}, BAD, *IMPATIENT),
}
PATIENT = ("--settle=10", "--ignore=writes-at-rest")  # The sandbox's pods start within that.
WORKLOAD_FLAWS = {
    "deployment": ("unscaled", set(), *PATIENT),
    "stateful-set": ("unscaled", set(), *PATIENT),
    "daemon-set": ("unscaled", set(), *PATIENT),
    "stuck-job": ("unscaled", set()),
    "stuck-deployment": ("unscaled", {"!ready-before-rollout"}),
    "stuck-stateful-set": ("unscaled", {"!ready-before-rollout"}),
}
OF_THE_TUTORIAL = {
    "!status-subresource-missing",
    "observed-generation-absent",
    "ready-absent",
    "state-in-annotations",
    "status-not-rebuilt",
}


def test_every_rule_has_an_operator_that_breaks_it():
    cases = (FLAWS | SLOW_FLAWS | WORKLOAD_FLAWS).values()
    drawn = OF_THE_TUTORIAL.union(*(case[1] for case in cases))
    drawn.add("status-write-dropped")  # It needs --run: see test_dropped_writes.py.
    assert {rule.lstrip("!") for rule in drawn} == set(PROBE_RULES)


def probe_each(flaws, kinds, probe):
    probes = {
        flaw: probe(flawed(kinds[kind], flaw), *flags) for flaw, (kind, _, *flags) in flaws.items()
    }
    reports = {flaw: report_of(process) for flaw, process in probes.items()}
    assert {flaw: found(reports[flaw]) for flaw in flaws} == {f: flaws[f][1] for f in flaws}
    return reports


@pytest.mark.slow
def test_each_flaw_draws_its_findings_and_no_others(sandbox, kinds, namespace, probe):
    reports = probe_each(FLAWS, kinds, probe)
    unjudged = {flaw: rules(report["not_judged"]) for flaw, report in reports.items()}
    assert unjudged["none"] >= {"ready-before-rollout", "status-write-dropped"}
    assert unjudged["none"] <= {
        "status-write-dropped",
        "ready-before-rollout",
        "transition-time-stuck",
        "transition-time-moved",
    }
    assert "observed-generation-lags" in unjudged["no-generation"]
    assert "The conditions are: Up." in message(reports["no-ready"], "ready-absent")
    assert "overwrote spec.colour" in message(reports["overwrites-spec"], "spec-written")
    assert "kopf" not in reports["annotates"]["findings"][0]["fix"]

    stale = reports["no-generation"]
    (event,) = (one["event"] for one in stale["findings"] if one["rule"] == "stale-ready")
    assert stale["timeline"][event]["action"] == "change"
    assert {row["writer"] for row in stale["timeline"]} == {"specstatus-probe", "widget-operator"}
    assert names_in(sandbox, kinds["right"], namespace) == []


@pytest.mark.slow
def test_the_flaws_that_take_time_to_show(kinds, probe):
    reports = probe_each(SLOW_FLAWS, kinds, probe)
    unjudged = rules(reports["never-ready"]["not_judged"])
    assert unjudged >= {"stale-ready", "ready-withdrawn", "selector-invalid"}
    assert "change-ignored" in rules(reports["unowned-child"]["not_judged"])
    for flaw in ("retries", "retries-beside-ready"):
        assert "observed-generation-lags" in rules(reports[flaw]["not_judged"])
    for flaw, rule, words in [
        ("retries-beside-ready", "never-ready", "but observedGeneration is behind"),
        ("ignores-wipe", "status-not-rebuilt", "is not back"),
        ("forgets-generation", "status-not-rebuilt", "is back without observedGeneration"),
        ("string-generation", "observed-generation-type", "is the string '1'"),
        ("writes-spec", "spec-written", "filled in spec.colour"),
    ]:
        assert words in message(reports[flaw], rule)

    def actions(flaw):
        return [row["action"] for row in reports[flaw]["timeline"] if row["action"]]

    assert actions("fails-well")[-4:] == [
        "bad change",
        "take it back",
        "forge Ready",
        "wipe status",
    ]
    assert actions("config-map")[-1] == "change a label"  # The ignored step is left out.
    assert {"note": "Running"} in [row["changed"] for row in reports["phase"]["timeline"]]
    reasons = [entry["reason"] for entry in reports["phase"]["not_judged"]]
    assert reasons.count("The operator wrote no conditions.") == 6


@pytest.mark.slow
def test_ready_is_held_against_the_workloads(kinds, probe):
    reports = probe_each(WORKLOAD_FLAWS, kinds, probe)
    for flaw, report in reports.items():
        kind, can_start = flawed_operator.WORKLOADS[flaw]
        last = report["children"][-1]
        assert last["child"] == f"{kind}/{report['name']}"
        assert last["rolled_out"] is (None if kind == "Job" else can_start)
        assert ("ready-before-rollout" in rules(report["not_judged"])) == (kind == "Job")
    assert "0 of 1 pods are available" in message(
        reports["stuck-deployment"], "ready-before-rollout"
    )


def test_text_marks_each_finding_under_its_event_and_has_no_control_characters(
    kinds, namespace, probe
):
    flags = ("--format=text", "--strict", "--ignore=writes-at-rest")
    process = probe(flawed(kinds["unscaled"], "prose-reason"), *flags)
    out, err = process.communicate()
    assert process.returncode == 1
    assert err.splitlines()[0].startswith("Context sandbox (")
    assert err.splitlines()[0].endswith(f"namespace {namespace}")
    lines = [line.split() for line in out.splitlines()]
    assert lines[0][:4] == ["TIME", "GEN", "OBSERVED", "WRITER"]
    assert lines[2][1:6] == ["1", "1", "widget-operator", "Ready=False(all", r"\x1b[31m[/good])"]
    assert lines[3] == ["^", "warning", "condition-incomplete"]
    assert "scale subresource.\n    replicas-no-default, selector-missing, selector-invalid" in out
    assert "\x1b" not in out


@pytest.mark.slow
def test_a_live_twin_is_named_first_and_a_terminal_is_asked(sandbox, kinds, namespace, probe):
    kind = kinds["cluster-scoped"]
    sample = flawed(kind, "none") | {"spec": {"colour": "twin"}}
    sandbox.api.create(kind.path(), sample | {"metadata": {"name": "live"}})
    keyboard, terminal = pty.openpty()
    try:
        asked = probe(sample, stdin=terminal, stderr=terminal)
        os.write(keyboard, b"n\n")
        assert asked.wait() == 2
        screen = os.read(keyboard, 10_000).decode()
        assert "Go on?" in screen
        assert "Creating" not in screen
        twin, other = probe(sample), probe(sample | {"spec": {"colour": "other"}})
        assert "has the sample's spec: live." in twin.communicate()[1].splitlines()[1]
        assert "Warning" not in other.communicate()[1]
        assert (twin.returncode, other.returncode) == (0, 0)
    finally:
        os.close(keyboard)
        os.close(terminal)
        sandbox.api.delete(kind.path(None, "live"))


@pytest.mark.slow
def test_a_live_object_as_the_sample_is_left_alone(sandbox, kinds, namespace, probe):
    kind = kinds["right"]
    live = sandbox.api.create(kind.path(namespace), flawed(kind, "absent"))
    live["metadata"] |= {"labels": {}, "finalizers": ["check.example/copied"]}
    report = report_of(probe(json.dumps(live, indent=2).encode("utf-16")))
    assert (report["findings"], report["left_behind"]) == ([], False)
    (left,) = sandbox.api.get(kind.path(namespace))["items"]
    assert left["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"]


def test_a_deployment_draws_only_its_revision_annotation(probe):
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [{"name": "web", "image": "registry.k8s.io/pause:3.10"}]},
    }
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    sample = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}
    report = report_of(probe(sample, "--ready=Available", '--change={"spec": {"replicas": 2}}'))
    (finding,) = report["findings"]
    assert finding["rule"] == "state-in-annotations"
    assert "deployment.kubernetes.io/revision" in finding["message"]
    assert "finished-before-observed" in rules(report["not_judged"])


@pytest.mark.slow
def test_an_operator_from_kopfs_tutorial_draws_several(sandbox, group, namespace, probe):
    crd = widget_crd(group)
    del version(crd)["subresources"]
    schema(crd)["properties"]["status"] = {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    kind = install(sandbox, crd)
    source = Path(__file__).with_name("tutorial_operator.py")
    command = [PROGRAMS / "kopf", "run", "--standalone", "--namespace", namespace, source]
    operator = sandbox.spawn("tutorial", command, {"GROUP": group})
    try:
        sandbox.api.create(kind.path(namespace), widget(kind))
        wait_for(lambda: "status" in sandbox.api.get(kind.path(namespace, "w")), "kopf to start")
        report = report_of(probe(widget(kind), *IMPATIENT))
        assert found(report) == OF_THE_TUTORIAL
        (fix,) = (one["fix"] for one in report["findings"] if one["rule"] == "state-in-annotations")
        assert "specstatus.kopf.report_status (docs/kopf.md)" in fix
    finally:
        operator.kill()


def test_a_signal_deletes_the_object(sandbox, kinds, namespace, probe):
    kind, signals = kinds["right"], (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    probes = {number: probe(flawed(kind, "absent")) for number in signals}
    wait_for(lambda: len(names_in(sandbox, kind, namespace)) == len(signals), "the objects")
    for number, process in probes.items():
        process.send_signal(number)
    for number, process in probes.items():
        assert process.communicate()[1].splitlines()[-1].startswith("Deleted ")
        assert process.returncode == 128 + number
    assert names_in(sandbox, kind, namespace) == []


@pytest.mark.slow
def test_a_finalizer_that_holds_the_object_is_named(kinds, probe):
    out, err = probe(flawed(kinds["right"], "holds")).communicate()
    assert "is held by: check.example/for-ever" in err
    assert json.loads(out)["left_behind"]


def test_an_object_that_somebody_deletes_ends_the_probe(sandbox, kinds, namespace, probe):
    kind = kinds["right"]
    process = probe(flawed(kind, "absent"))
    (name,) = wait_for(lambda: names_in(sandbox, kind, namespace), "the object")
    sandbox.api.delete(kind.path(namespace, name))
    assert "deleted" in refusal_of(process)


@pytest.mark.slow
def test_an_operator_that_writes_no_status_cannot_be_judged(kinds, probe):
    process = probe(flawed(kinds["right"], "silent"), "--timeout=5")
    assert "wrote no status" in refusal_of(process)


@pytest.mark.slow
def test_bad_input_is_refused_with_its_cause_and_leaves_nothing(
    sandbox, kinds, namespace, probe, tmp_path
):
    kind = kinds["right"]
    good, config_map = widget(kind), {"apiVersion": "v1", "kind": "ConfigMap"}
    causes = {
        "Cannot use the kubeconfig": probe(good, f"--kubeconfig={tmp_path}/none"),
        "no context named 'elsewhere'": probe(good, "--context=elsewhere"),
        "It is not JSON": probe(good, "--change={spec: {}}"),
        "is a JSON object": probe(good, "--change=[]"),
        ".yaml:2: It is not valid YAML": probe(b"kind: Widget\n  a: b\n"),
        "holds 2 objects": probe([good, good]),
        "is a CRD": probe(widget_crd()),
        "needs a kind, and an apiVersion": probe(good | {"apiVersion": "../../api/v1"}),
        "is not the name of a namespace": probe(good, "-n", "a/../b"),
        'namespaces "nowhere" not found': probe(good, "-n", "nowhere"),
        "no kind Gadget": probe(good | {"kind": "Gadget"}),
        'unknown field "spec.size"': probe(good | {"spec": {"size": 1}}),
        'unknown field "spec.color"': probe(good, '--change={"spec": {"color": "red"}}'),
        "greater than or equal to 0": probe(good, '--change={"spec": {"replicas": -1}}'),
        "leaves the sample's spec as it is": probe(good, '--change={"spec": {"replicas": 1}}'),
        "has no metadata.generation": probe(config_map),
        "server refuses the bad change": probe(good, '--bad-change={"spec": {"colour": 1}}'),
        "The bad change leaves": probe(good, '--bad-change={"spec": {"colour": "red"}}'),
        "Is the operator running": probe(flawed(kind, "absent"), "--timeout=1"),
    }
    for cause, process in causes.items():
        refusal = refusal_of(process)
        assert cause in refusal
        assert "managedFields" not in refusal  # The server quotes the whole object.
    assert names_in(sandbox, kind, namespace) == []
    assert names_in(sandbox, Kind("v1", "ConfigMap", "configmaps"), namespace) == []


@pytest.mark.slow
def test_missing_permissions_stop_the_probe_or_leave_rules_unjudged(
    sandbox, kinds, namespace, probe, account
):
    kind = kinds["right"]

    def without(verb):
        verbs = {"get", "list", "watch", "create", "patch", "delete"} - {verb}
        return probe(flawed(kind, "stuck-deployment"), f"--kubeconfig={account(verbs, kind)}")

    no_delete, no_watch, no_subresources = map(without, ("delete", "watch", "subresources"))
    assert "cannot delete" in refusal_of(no_delete)
    assert "cannot watch" in refusal_of(no_watch)
    report = report_of(no_subresources)
    assert report["findings"] == []
    forbidden = rules(entry for entry in report["not_judged"] if "forbidden" in entry["reason"])
    assert forbidden >= {"status-not-rebuilt", "foreign-condition-erased", "selector-invalid"}
    (hidden,) = (entry for entry in report["not_judged"] if "no permission" in entry["reason"])
    assert hidden["rule"] == "ready-before-rollout"
    assert names_in(sandbox, kind, namespace) == []
