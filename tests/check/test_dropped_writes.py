"""`probe --run` on operators that write status to the main endpoint."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus import Kind
from tests.check.probing import CHANGE, PROGRAMS, flawed, found, message, report_of, rules
from tests.check.widgets import free_form_crd, version

pytestmark = pytest.mark.slow  # Each starts a sandbox of its own.


@pytest.fixture
def probe_with_run(tmp_path):
    def run(command, flaw, *flags, has_subresource=True):
        crd, sample = tmp_path / "crd.json", tmp_path / "sample.json"
        manifest = free_form_crd("run.check.example")
        if not has_subresource:
            del version(manifest)["subresources"]
        crd.write_text(json.dumps(manifest))
        kind = Kind("run.check.example/v1", "Widget", "widgets")
        sample.write_text(json.dumps(flawed(kind, flaw)))
        arguments = [sample, "--install", crd, "--change", CHANGE, "--format=json", *flags]
        command = f"GROUP=run.check.example {shlex.join(map(str, command))}"
        process = subprocess.Popen(
            [PROGRAMS / "specstatus", "probe", *arguments, "--run", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        return report_of(process)

    return run


KOPF = ["kopf", "run", "--standalone", "-A", Path(__file__).with_name("status_keeping_operator.py")]
QUICKLY = (
    "--ready=jsonpath={.status.child}",
    "--settle=0.5",
    "--rest=0.5",
    "--ignore=status-not-rebuilt",
    "--ignore=state-in-annotations",
)


def test_a_handler_that_writes_its_phase_to_the_main_endpoint_is_named(probe_with_run):
    report = probe_with_run(KOPF, "main-endpoint", *QUICKLY)
    assert found(report) == {"!status-write-dropped"}
    assert "python sent a change of status.phase " in message(report, "status-write-dropped")
    assert "patch_namespaced_custom_object_status" in report["findings"][0]["fix"]


def test_kopfs_own_patching_and_an_object_sent_back_draw_nothing(probe_with_run):
    report = probe_with_run(KOPF, "none", *QUICKLY)
    assert found(report) == set()
    assert "status-write-dropped" not in rules(report["not_judged"])


def test_before_the_subresource_is_added_a_warning_names_what_it_would_drop(probe_with_run):
    # With no subresource each status write raises the generation, so no wait can end early.
    flags = (*QUICKLY, "--timeout=15", "--ignore=observed-generation-lags")
    report = probe_with_run(KOPF, "main-endpoint", *flags, has_subresource=False)
    assert found(report) >= {"!status-subresource-missing", "status-write-dropped"}
    named = message(report, "status-write-dropped")
    assert "python sent a change of status.phase " in named
    assert "kopf/" not in named


ONLY_THE_MAIN_ENDPOINT = """
import time
from specstatus.access import load_credentials
from specstatus.client import Client

api = Client(load_credentials(), "painter/1.0")
widgets = "/apis/run.check.example/v1/namespaces/default/widgets"
while True:
    for widget in api.get(widgets)["items"]:
        api.merge(f"{widgets}/{widget['metadata']['name']}", {"status": {"phase": "Running"}})
        time.sleep(1000)
    time.sleep(0.2)
"""


def test_an_operator_whose_every_status_write_is_dropped_is_told_why(probe_with_run):
    report = probe_with_run([sys.executable, "-c", ONLY_THE_MAIN_ENDPOINT], "none", "--timeout=10")
    assert (found(report), rules(report["not_judged"])) == ({"!status-write-dropped"}, {"all"})
    assert report["left_behind"] is False
