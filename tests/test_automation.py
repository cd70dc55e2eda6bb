"""The workflow, and how `make e2e-kind` fails before it has made a cluster."""

import subprocess
import sys

import pytest

from specstatus.sandbox.programs import fetch
from tests.e2e.support.space import ROOT


@pytest.mark.slow
def test_the_workflow_passes_actionlint():
    actionlint = fetch("actionlint", ["actionlint"]) / "actionlint"
    workflow = ROOT / ".github/workflows/ci.yaml"
    run = subprocess.run([actionlint, workflow], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "")


@pytest.mark.parametrize(
    ("docker", "says"),
    [(None, "not installed"), ("exit 1", "does not answer"), ('[ "$1" = info ]', "did not build")],
)
def test_kind_without_a_working_docker(tmp_path, docker, says):
    if docker:
        (tmp_path / "docker").write_text(f"#!/bin/sh\n{docker}\n")
        (tmp_path / "docker").chmod(0o755)
    command = [sys.executable, "-m", "tests.on_kind"]
    run = subprocess.run(
        command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    [line] = run.stderr.splitlines()
    assert run.returncode == 1
    assert says in line
