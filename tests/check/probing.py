"""Reads what a probe that runs as a process has said."""

import json
import sys
from pathlib import Path

from tests.check.widgets import widget

PROGRAMS = Path(sys.executable).parent
CHANGE = '{"spec": {"colour": "red"}}'
# For the flaws that show only when a wait runs out.
IMPATIENT = ("--timeout=10",)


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


def found(report):
    """The rules that were broken, with a ! before each error."""
    return {"!" * (one["severity"] == "error") + one["rule"] for one in report["findings"]}


def message(report, rule):
    (text,) = (one["message"] for one in report["findings"] if one["rule"] == rule)
    return text
