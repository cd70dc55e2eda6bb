"""What probe and audit say of a handler that retries, under each way that report_status reports."""

import json
import subprocess
from pathlib import Path

import pytest

from specstatus.sandbox import wait_for
from tests.check.probing import IMPATIENT, PROGRAMS, found, report_of
from tests.check.widgets import free_form_crd, install, schema, widget

# The call's arguments, the summary condition, and what the probe finds beside never-ready.
WAYS = {
    "plain": ({}, "Ready", set()),
    "handled": ({"condition": "Handled"}, "Handled", set()),
    "no-generation": ({"observed_generation": False}, "Ready", {"observed-generation-absent"}),
}


@pytest.fixture
def reporting(sandbox, group, namespace):
    """The kind for each way, with the operator running."""
    kinds = {}
    for way in WAYS:
        crd = free_form_crd(f"{way}.{group}")
        if way == "no-generation":
            del schema(crd, "status")["default"]
        kinds[way] = install(sandbox, crd)
    source = Path(__file__).with_name("reporting_operator.py")
    command = [PROGRAMS / "kopf", "run", "--standalone", "--namespace", namespace, source]
    arguments = {kind.group: WAYS[way][0] for way, kind in kinds.items()}
    operator = sandbox.spawn("reporting", command, {"KINDS": json.dumps(arguments)})
    yield kinds
    operator.kill()


@pytest.mark.slow
def test_a_retrying_handler_is_no_error(sandbox, reporting, namespace, probe):
    for kind in reporting.values():
        sandbox.api.create(kind.path(namespace), widget(kind, spec={"colour": "red"}))
    paths = [kind.path(namespace, "w") for kind in reporting.values()]
    wait_for(lambda: all("HandlerRetrying" in str(sandbox.api.get(p)) for p in paths), "retries")

    flags = (*IMPATIENT, "--ignore=state-in-annotations")
    probes = {
        way: probe(widget(kind), f"--ready={WAYS[way][1]}", *flags)
        for way, kind in reporting.items()
    }
    for way, process in probes.items():
        assert found(report_of(process)) == {"never-ready", *WAYS[way][2]}, way

    names = [kind.qualified for kind in reporting.values()]
    place = ["--kubeconfig", sandbox.kubeconfig, "-n", namespace]
    command = [PROGRAMS / "specstatus", "audit", *names, *place, "--wait=0", "--format=json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (report["findings"], report["objects"]) == ([], len(WAYS))
