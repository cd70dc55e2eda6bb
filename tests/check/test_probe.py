"""The probe as a user runs it. Probes mostly wait, so those of one test run side by side."""

import json
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus import Kind
from specstatus.check.rules.catalog import PROBE_RULES
from specstatus.sandbox import wait_for
from tests.check import flawed_operator
from tests.check.widgets import install, schema, version, widget, widget_crd

PROGRAMS = Path(sys.executable).parent
CHANGE = '{"spec": {"colour": "red"}}'
# For the flaws that show only when a wait runs out.
IMPATIENT = ("--timeout=10",)

# flaw: the kind, the findings, and flags
FLAWS = {
    "none": ("right", set()),
    "never-ready": ("unscaled", set(), "--timeout=8"),
    "stalls": ("right", set()),
    "no-generation": ("right", {"observed-generation-absent", "stale-ready"}),
    "skips-a-change": ("right", {"observed-generation-lags"}, *IMPATIENT),
    "ahead": ("right", {"observed-generation-ahead", "stale-ready", "ready-withdrawn"}),
    "goes-back": ("right", {"observed-generation-went-back"}),
    "number-first": ("right", {"ready-withdrawn"}),
    "no-ready": ("right", {"ready-absent"}, *IMPATIENT),
    "restamps": ("right", {"transition-time-moved"}),
    "one-stamp": ("right", {"transition-time-stuck"}, "--settle=4"),
    "contradicts": ("right", {"conditions-contradict"}),
    "boolean": ("free-form", {"condition-malformed"}),
    "prose-reason": ("right", {"condition-incomplete"}),
    "erases": ("right", {"foreign-condition-erased"}),
    "ignores-forgery": ("right", {"status-not-rebuilt"}, *IMPATIENT),
    "ignores-wipe": ("right", {"status-not-rebuilt"}, *IMPATIENT),
    "heartbeat": ("right", {"writes-at-rest"}, "--rest=30"),
    "counts": ("right", {"writes-at-rest"}, "--rest=30", *IMPATIENT),
    "writes-spec": ("right", {"spec-written"}),
    "annotates": ("right", {"state-in-annotations"}),
    "bad-selector": ("right", {"selector-invalid"}),
    "no-selector": ("right", {"selector-missing"}),
    "careless-crd": ("careless", {"finished-before-observed", "replicas-no-default"}),
    "cluster-scoped": ("cluster-scoped", set()),
}
OF_THE_TUTORIAL = {
    "status-subresource-missing",
    "finished-before-observed",
    "observed-generation-absent",
    "ready-absent",
    "state-in-annotations",
    "status-not-rebuilt",
}


@pytest.fixture(scope="module")
def kinds(sandbox):
    names = ("right", "unscaled", "free-form", "careless", "cluster-scoped")
    crds = {name: widget_crd(f"{name}.{secrets.token_hex(4)}.check.example") for name in names}
    del version(crds["unscaled"])["subresources"]["scale"]
    del schema(crds["free-form"], "status")["properties"]
    schema(crds["free-form"], "status")["x-kubernetes-preserve-unknown-fields"] = True
    del schema(crds["careless"], "status")["default"]
    del schema(crds["careless"], "spec", "replicas")["default"]
    crds["cluster-scoped"]["spec"]["scope"] = "Cluster"
    installed = {name: install(sandbox, crd) for name, crd in crds.items()}
    with flawed_operator.running(sandbox.api, installed.values()):
        yield installed


@pytest.fixture
def namespace(sandbox):
    name = f"check-{secrets.token_hex(4)}"
    sandbox.api.create("/api/v1/namespaces", {"metadata": {"name": name}})
    return name


@pytest.fixture
def probe(sandbox, namespace, tmp_path):
    """Starts a probe. Later flags win over the defaults here."""
    started = []

    def start(sample, *flags):
        file = tmp_path / f"sample{len(started)}.yaml"
        file.write_bytes(sample if isinstance(sample, bytes) else json.dumps(sample).encode())
        defaults = ["--change", CHANGE, "-n", namespace, "--settle=1", "--rest=1", "--format=json"]
        started.append(
            subprocess.Popen(
                [PROGRAMS / "specstatus", "probe", file, *defaults, *flags],
                env={**os.environ, "KUBECONFIG": str(sandbox.kubeconfig)},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def flawed(kind, flaw):
    return widget(kind, metadata={"name": "w", "labels": {"flaw": flaw}})


def report_of(process):
    out, err = process.communicate()
    assert process.returncode in (0, 1), err
    report = json.loads(out)
    assert process.returncode == any(found["severity"] == "error" for found in report["findings"])
    return report


def rules(entries):
    return {entry["rule"] for entry in entries}


def refusal_of(process):
    out, err = process.communicate()
    assert (process.returncode, out) == (2, ""), err
    assert "Traceback" not in err
    return err.splitlines()[-1]


def names_in(sandbox, kind, namespace):
    return [item["metadata"]["name"] for item in sandbox.api.get(kind.path(namespace))["items"]]


def test_every_rule_has_an_operator_that_breaks_it():
    assert OF_THE_TUTORIAL.union(*(case[1] for case in FLAWS.values())) == set(PROBE_RULES)


def test_each_flaw_draws_its_findings_and_no_others(sandbox, kinds, namespace, probe):
    probes = {
        flaw: probe(flawed(kinds[kind], flaw), *flags) for flaw, (kind, _, *flags) in FLAWS.items()
    }
    reports = {flaw: report_of(process) for flaw, process in probes.items()}
    found = {flaw: rules(report["findings"]) for flaw, report in reports.items()}
    assert found == {flaw: case[1] for flaw, case in FLAWS.items()}

    unjudged = {flaw: rules(report["not_judged"]) for flaw, report in reports.items()}
    assert unjudged["none"] <= {"transition-time-stuck", "transition-time-moved"}
    assert unjudged["never-ready"] >= {"stale-ready", "ready-withdrawn", "selector-invalid"}
    assert "observed-generation-lags" in unjudged["no-generation"]

    stale = reports["no-generation"]
    (event,) = (one["event"] for one in stale["findings"] if one["rule"] == "stale-ready")
    assert stale["timeline"][event]["action"] == "change"
    assert {row["writer"] for row in stale["timeline"]} == {"specstatus-probe", "widget-operator"}
    assert names_in(sandbox, kinds["right"], namespace) == []


def test_text_has_each_finding_under_its_event_and_no_control_characters(kinds, namespace, probe):
    out, err = probe(flawed(kinds["right"], "prose-reason"), "--format=text").communicate()
    assert err.splitlines()[0].startswith("Context sandbox (")
    assert err.splitlines()[0].endswith(f"namespace {namespace}")
    lines = [line.split() for line in out.splitlines()]
    assert lines[0] == ["TIME", "GEN", "OBSERVED", "WRITER", "CONDITIONS"]
    assert lines[2][1:] == ["1", "1", "widget-operator", "Ready=False(all", r"\x1b[31m[/good])"]
    assert lines[3] == ["warning", "condition-incomplete"]
    assert "\x1b" not in out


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
        assert rules(report_of(probe(widget(kind), *IMPATIENT))["findings"]) == OF_THE_TUTORIAL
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


def test_bad_input_is_refused_with_its_cause_and_leaves_nothing(
    sandbox, kinds, namespace, probe, tmp_path
):
    kind = kinds["right"]
    good, config_map = widget(kind), {"apiVersion": "v1", "kind": "ConfigMap"}
    causes = {
        "Cannot use the kubeconfig": probe(good, f"--kubeconfig={tmp_path}/none"),
        "name elsewhere": probe(good, "--context=elsewhere"),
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
        "Is the operator running": probe(flawed(kind, "absent"), "--timeout=1"),
    }
    for cause, process in causes.items():
        assert cause in refusal_of(process)
    assert names_in(sandbox, kind, namespace) == []
    assert names_in(sandbox, Kind("v1", "ConfigMap", "configmaps"), namespace) == []


@pytest.mark.slow
def test_missing_rights_stop_the_probe_or_leave_rules_unjudged(sandbox, kinds, namespace, probe):
    kind = kinds["right"]

    def without(verb):
        name = f"no-{verb}"
        verbs = {"get", "list", "watch", "create", "patch", "delete"} - {verb}
        rule = {"apiGroups": [kind.group], "resources": ["widgets"], "verbs": sorted(verbs)}
        binding = {
            "roleRef": {"kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name}],
        }
        named = {"metadata": {"name": name}}
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
        sandbox.api.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", named)
        sandbox.api.create(f"{rbac}/roles", named | {"rules": [rule]})
        sandbox.api.create(f"{rbac}/rolebindings", named | binding)
        account = f"--as=system:serviceaccount:{namespace}:{name}"
        can_get = ("auth", "can-i", "get", kind.qualified, "-n", namespace, account)
        wait_for(lambda: sandbox.kubectl(*can_get, check=False).returncode == 0, "the binding")
        return probe(widget(kind), f"--kubeconfig={sandbox.kubeconfig_for(namespace, name)}")

    no_delete, no_watch, no_subresources = map(without, ("delete", "watch", "subresources"))
    assert "cannot delete" in refusal_of(no_delete)
    assert "cannot watch" in refusal_of(no_watch)
    report = report_of(no_subresources)
    assert report["findings"] == []
    forbidden = rules(entry for entry in report["not_judged"] if "forbidden" in entry["reason"])
    assert forbidden >= {"status-not-rebuilt", "foreign-condition-erased", "selector-invalid"}
    assert names_in(sandbox, kind, namespace) == []
