"""`probe --run`, and what the checkers need of their platform."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.check.probing import CHANGE, PROGRAMS, flawed, refusal_of, report_of

ROOT = Path(__file__).parents[2]
FOO = (ROOT / "examples/foo.yaml", "--install", ROOT / "deploy/crds", "--format=json")
MORE = '--change={"spec": {"replicas": 3}}'


def start(*arguments, without=(), **environment):
    """Runs specstatus where these modules, and the signal SIGHUP with them, do not exist."""
    hide = f"import sys, signal; sys.modules.update(dict.fromkeys({without})); del signal.SIGHUP"
    program = [sys.executable, "-c", f"{hide}; from specstatus.check.cli import main; main()"]
    return subprocess.Popen(
        [*(program if without else [PROGRAMS / "specstatus"]), *arguments],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
def test_one_command_probes_foo_and_leaves_nothing(tmp_path):
    bad = '--bad-change={"spec": {"image": "registry.invalid/none"}}'
    flags = ("-n", "new", "--timeout=20", "--settle=2", "--rest=1", "--run=foo-operator run")
    report = report_of(start("probe", *FOO, MORE, bad, *flags, TMPDIR=str(tmp_path)))
    assert (report["findings"], report["not_judged"]) == ([], [])
    assert {row["rolled_out"] for row in report["children"]} == {True, False}
    assert list(tmp_path.glob("specstatus-*")) == []


@pytest.mark.slow
def test_an_operator_that_exits_is_quoted_and_knew_no_other_cluster(tmp_path):
    command = r"env | grep ^KUBE; printf '\033[2Jbye\n'; exit 3"
    process = start(
        *("probe", *FOO, MORE, "--run", command),
        KUBECONFIG=str(tmp_path / "production"),
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT="1",
    )
    out, err = process.communicate()
    assert (process.returncode, out) == (2, "")
    assert err.endswith("  \\x1b[2Jbye\nError: The operator exited with code 3.\n")
    assert "KUBECONFIG=" in err
    assert "production" not in err
    assert "KUBERNETES_SERVICE" not in err


@pytest.mark.slow
def test_mistakes_with_run():
    causes = {
        "[sandbox]": start("probe", *FOO, MORE, "--run=true", without=("rattler", "trustme")),
        "--install needs --run": start("probe", *FOO, MORE),
        "--run needs a command": start("probe", *FOO, MORE, "--run="),
        "leave out --kubeconfig": start("probe", *FOO, MORE, "--run=true", "--context=production"),
    }
    for cause, process in causes.items():
        assert cause in refusal_of(process)


@pytest.mark.slow
def test_the_checkers_need_nothing_that_windows_lacks(sandbox, kinds, namespace, tmp_path):
    kind, sample = kinds["unscaled"], tmp_path / "sample.json"
    sample.write_text(json.dumps(flawed(kind, "none")))
    sandbox.api.create(kind.path(namespace), flawed(kind, "none") | {"spec": {"colour": "blue"}})
    (tmp_path / "odd.json").write_text(json.dumps({"kind": "\N{ROCKET}"}))
    place = ("-n", namespace, "--kubeconfig", sandbox.kubeconfig)
    missing = ("uvloop", "fcntl", "termios", "pwd", "grp", "resource", "specstatus.sandbox")
    processes = [
        start(*arguments, without=missing, PYTHONIOENCODING="cp1252")
        for arguments in (
            ("lint", ROOT / "deploy/crds"),
            ("probe", sample, "--change", CHANGE, "--settle=1", "--rest=1", *place),
            ("audit", kind.qualified, "--ignore=observed-generation-lags", *place),
            ("audit", "-f", tmp_path / "odd.json"),
        )
    ]
    for process in processes:
        out, err = process.communicate()
        assert process.returncode == 0, err
        assert " 0 errors, " in out
