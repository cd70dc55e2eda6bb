"""The code blocks of docs/kopf.md, run as they stand but for the group and the namespace."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

from specstatus.sandbox import wait_for
from tests.e2e.support.space import ROOT
from tests.kopf.support import CRDS, PAGE, PROGRAMS, block, condition, holding, tutorial_version

pytestmark = pytest.mark.slow


def save(group, text):
    source = group.folder / "accounts.py"
    text = text.replace("example.com", group.name).replace('"default"', f'"{group.namespace}"')
    source.write_text(text)
    return source


def without_the_call():
    return "".join(line for line in block("def provision(").splitlines(True) if "# new" not in line)


def probe(group, *flags):
    sample = group.folder / "account.json"
    account = {"apiVersion": f"{group.name}/v1", "kind": "Account", "spec": {"quota": 1}}
    sample.write_text(json.dumps(account | {"metadata": {"name": "a"}}))
    flags = ("-n", group.namespace, "--settle=1", "--rest=2", "--format=json", *flags)
    run = subprocess.run(
        [PROGRAMS / "specstatus", "probe", sample, "--change", '{"spec": {"quota": 2}}', *flags],
        env={"KUBECONFIG": str(group.sandbox.kubeconfig)},
        capture_output=True,
        text=True,
    )
    assert run.returncode in (0, 1), run.stderr
    return {(found["severity"], found["rule"]) for found in json.loads(run.stdout)["findings"]}


def kubectl_wait(account, seconds):
    target = f"accounts.{account.group.name}/{account.name}"
    flags = ("--for=condition=Ready", f"--timeout={seconds}s", "-n", account.namespace)
    return account.group.sandbox.kubectl("wait", target, *flags, check=False)


def test_before(group):
    group.install("accounts", tutorial_version())
    group.start(save(group, without_the_call()))
    account = group.create("accounts", quota=1)
    wait_for(lambda: "status" in account.get(), "the handler's result")
    assert "timed out" in kubectl_wait(account, 1).stderr
    assert ("error", "status-subresource-missing") in probe(group, "--timeout=4")


def test_after(group):
    group.install("accounts")
    account = group.create("accounts", quota=1)
    group.start(save(group, block("def provision(")))
    assert kubectl_wait(account, 60).returncode == 0
    assert account.get()["status"]["provision"] == {"quota": 1}

    account.edit(quota=500)
    assert "timed out" in kubectl_wait(account, 2).stderr
    assert account.reaches("Stalled") == "provision: The quota is at most 100."
    account.edit(quota=50)
    assert kubectl_wait(account, 60).returncode == 0
    assert account.get()["status"]["provision"] == {"quota": 50}
    assert probe(group) == {("warning", "state-in-annotations")}


def test_waiting_for_pods(group):
    group.install("accounts")
    handlers = block("def provision(").rsplit("specstatus.kopf.report_status", 1)[0]
    group.start(save(group, handlers + block("def rolled_out")))
    account = group.create("accounts", quota=1)
    message = account.reaches("Reconciling", "VerdictRetrying")
    assert message.endswith(f'404 Not Found: deployments.apps "{account.name}" not found')
    mark, written = group.sandbox.audit.mark(), account.get()

    def polls():
        requests = group.sandbox.audit.requests(mark)
        return [request for request in requests if f"deployments/{account.name}" in request.uri]

    wait_for(lambda: len(polls()) >= 2, "two more polls")
    assert account.get() == written

    def kubectl(*arguments):
        group.sandbox.kubectl("-n", group.namespace, *arguments)

    kubectl("create", "deployment", account.name, "--image=registry.invalid/nothing")
    account.reaches("Reconciling", "RollingOut")
    kubectl("set", "image", f"deployment/{account.name}", "*=nginx")
    assert account.reaches("Ready", "RolloutComplete") == "1 of 1 pods are available."


@pytest.mark.parametrize("field", [None, "spec"])
def test_the_verdict_that_reads_a_handlers_result(group, field):
    group.install("accounts")
    handlers = block("def provision(").rsplit("specstatus.kopf.report_status", 1)[0]
    handlers = re.sub("raise .*", 'return {"success": False, "error": "Too much."}', handlers)
    handlers = handlers.replace('{"quota": spec["quota"]}', '{"success": True}')
    update = '@kopf.on.update("example.com", "v1", "accounts"'
    handlers = handlers.replace(update, f"{update}, field={field!r}")
    group.start(save(group, handlers + block("def provisioned")))
    account = group.create("accounts", quota=500)
    assert account.reaches("Stalled", "ProvisionFailed") == "Too much."
    account.edit(quota=1)
    account.reaches("Ready", "Provisioned")
    account.edit(quota=500)
    account.reaches("Stalled", "ProvisionFailed")
    assert account.states(1) == account.states(3) == ["Stalled"]


def test_the_crd_lints_clean(group):
    group.install("accounts")
    (crd := group.folder / "crd.json").write_text(
        json.dumps(group.api.get(f"{CRDS}/accounts.{group.name}") | {"status": None})
    )
    lint = subprocess.run([PROGRAMS / "specstatus", "lint", "--strict", crd], capture_output=True)
    assert lint.returncode == 0, lint.stdout.decode()


def test_the_page_names_the_oldest_version_of_each_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name, floor in re.findall(r"([\w-]+)>=([\d.]+)", " ".join(project["dependencies"])):
        assert f"{name} {floor}" in " ".join(PAGE.read_text().split())


@pytest.mark.parametrize("client", ["patch_namespaced_custom_object_status", "import pykube"])
def test_the_pure_function_with_each_client(group, client):
    group.install("accounts")
    account = group.create("accounts", quota=1)
    audited = condition("example.com/Audited")
    account.write_status({"conditions": [audited], "theirs": 1})
    source = save(group, block(client).replace("alice", account.name))
    env = os.environ | {"KUBECONFIG": str(group.sandbox.kubeconfig)}

    def run():
        mark = group.sandbox.audit.mark()
        subprocess.run([sys.executable, source], env=env, check=True)
        requests = group.sandbox.audit.requests(mark)
        return [r.resource for r in requests if r.is_write and r.name == account.name]

    run()
    status = account.get()["status"]
    assert holding(account.get())["reason"] == "Provisioned"
    assert (status["used"], status["theirs"], status["conditions"][0]) == (3, 1, audited)
    assert run() == []
