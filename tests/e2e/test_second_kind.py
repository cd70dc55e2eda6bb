"""The example operator for Greetings inherits what the Foo operator has."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from specstatus import Kind
from specstatus.sandbox import wait_for
from tests.e2e.support.space import EXAMPLES, is_in

pytestmark = pytest.mark.sandbox_only("it starts the example as a process")
EXAMPLE = EXAMPLES / "greeting"
GREETING = Kind("example.com/v1", "Greeting", "greetings")


def test_it_uses_only_offered_names_and_passes_lint():
    for node in ast.walk(ast.parse((EXAMPLE / "greeting_operator.py").read_text())):
        if isinstance(node, ast.ImportFrom):
            offered = importlib.import_module(node.module).__all__
            assert {alias.name for alias in node.names} <= set(offered)
    specstatus = Path(sys.executable).with_name("specstatus")
    run = subprocess.run([specstatus, "lint", "--format=json", EXAMPLE], capture_output=True)
    assert b'"findings": []' in run.stdout


def test_its_own_tests_pass_with_the_offered_fixture():
    pytest_there = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--rootdir=."]
    run = subprocess.run([*pytest_there, "."], cwd=EXAMPLE, capture_output=True, text=True)
    assert "2 passed" in run.stdout, run.stdout


def test_it_has_repair_health_and_fail_over(cluster, space, start_operator):
    def greeting():
        return space.api.get(GREETING.path(space.name, "hello"))

    cluster.install(EXAMPLE / "crd.yaml", EXAMPLE / "rbac.yaml")
    user = {"token": cluster.service_account_token("default", "greeting-operator")}
    flags = ("--leader-elect", f"--lease-namespace={space.name}")
    options = {"program": [EXAMPLE / "greeting_operator.py"], "user": user}
    leader = start_operator(*flags, **options)
    space.kubectl("apply", "-f", EXAMPLE / "sample.yaml")
    wait_for(lambda: leader.metric("greeting_operator_greetings", state="ready"), "Ready")

    start_operator(*flags, **options)
    leader.stop()
    space.kubectl("delete", "configmap", "hello")
    wait_for(lambda: space.api.find(f"{space.path}/configmaps/hello"), "the ConfigMap to be back")

    too_long = {"spec": {"salutation": "x" * 300_000, "names": list("abcd")}}
    space.api.merge(GREETING.path(space.name, "hello"), too_long)
    wait_for(lambda: is_in(greeting(), "Stalled", "ChildRejected"), "the refusal to be reported")
    assert greeting()["status"]["lines"] == 2
