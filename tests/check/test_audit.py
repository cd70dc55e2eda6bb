"""The audit command on a real server."""

import json
import os
import secrets
import subprocess

import pytest

from specstatus.sandbox import wait_for
from tests.check.probing import PROGRAMS, refusal_of, report_of
from tests.check.widgets import condition, install, widget, widget_crd


@pytest.fixture(scope="module")
def kind(sandbox):
    crd = widget_crd(f"{secrets.token_hex(4)}.audit.check.example")
    crd["spec"]["names"]["shortNames"] = [f"w{secrets.token_hex(4)}"]
    return install(sandbox, crd)


@pytest.fixture
def audit(sandbox, namespace):
    def start(*arguments):
        return subprocess.Popen(
            [PROGRAMS / "specstatus", "audit", "-n", namespace, "--format=json", *arguments],
            env={**os.environ, "KUBECONFIG": str(sandbox.kubeconfig)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def make(sandbox, kind, namespace):
    """Makes a Widget at generation 1, with this status."""

    def make(name, *conditions, observed=1, labels=None):
        body = widget(kind, metadata={"name": name, "labels": labels}, spec={"colour": "secret"})
        sandbox.api.create(kind.path(namespace), body)
        status = {"observedGeneration": observed, "conditions": conditions}
        sandbox.api.merge(f"{kind.path(namespace, name)}/status", {"status": status})

    return make


def test_only_what_is_still_behind_is_an_error_and_reading_is_enough(
    sandbox, group, kind, namespace, audit, make, account
):
    forbidden = install(sandbox, widget_crd(group))
    make("ready", condition())
    make("failed", condition(status="False"))
    make("ahead", condition(), observed=5)
    make("stale", condition(observedGeneration=0))
    make("forgotten", observed=-1)
    make("slow", observed=-1)
    kubeconfig = account({"get", "list"}, kind)
    mark = sandbox.audit.mark()
    process = audit(f"--kubeconfig={kubeconfig}", "--wait=4")
    assert any(line.startswith("Looking again") for line in process.stderr)
    sandbox.api.merge(
        f"{kind.path(namespace, 'slow')}/status", {"status": {"observedGeneration": 1}}
    )
    make("new", observed=-1)
    report = report_of(process)

    assert {(one["subject"], one["severity"], one["rule"]) for one in report["findings"]} == {
        (f"Widget/{namespace}/ahead", "error", "observed-generation-ahead"),
        (f"Widget/{namespace}/stale", "error", "stale-ready"),
        (f"Widget/{namespace}/forgotten", "error", "observed-generation-lags"),
    }
    assert "secret" not in json.dumps(report["findings"])
    (row,) = report["kinds"]
    assert [row[key] for key in ("objects", "ready", "not_ready", "behind")] == [7, 2, 1, 3]
    assert f"Widget.{forbidden.group}" in [entry["subject"] for entry in report["not_judged"]]

    def requests():
        ours = [
            r for r in sandbox.audit.requests(mark) if r.user.endswith(kubeconfig.suffixes[0][1:])
        ]
        return ours if sum(kind.group in r.uri and r.verb == "list" for r in ours) == 2 else None

    assert {request.verb for request in wait_for(requests, "the audit log")} == {"get", "list"}


@pytest.mark.slow
def test_kinds_and_selectors_are_as_for_kubectl(sandbox, kind, namespace, audit, make):
    for number in range(25):  # More than the first page.
        make(f"w{number}", condition(), labels={"in": namespace, "odd": str(number % 2)})
    (short,) = sandbox.api.get(kind.api_path)["resources"][0]["shortNames"]
    counts = {
        audit(kind.qualified): 25,
        audit(f"Widget.v1.{kind.group},{short}", "-l", "odd in (1)"): 12,
        audit(short, "-n", "default", "-A", f"--selector=in={namespace}"): 25,
    }
    refusals = {
        "Did you mean widgets?": audit("widgetss"),
        "No object was found in the namespace default": audit(short, "-n", "default"),
        "unable to parse requirement": audit(short, "-l", "a b&watch=true"),
        "is not the name of a namespace": audit("-n", "a/../b"),
        "Cannot use the kubeconfig": audit("--kubeconfig", sandbox.folder / "none"),
    }
    for process, objects in counts.items():
        report = report_of(process)
        assert (report["objects"], report["findings"]) == (objects, [])
    for cause, process in refusals.items():
        assert cause in refusal_of(process)
