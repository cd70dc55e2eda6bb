"""Run with pytest in this folder. The `sandbox` fixture is a real API server."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
pytest_plugins = ["specstatus.sandbox.fixtures"]


@pytest.fixture(scope="module", autouse=True)
def operator(sandbox, tmp_path_factory):
    command, folder = [sys.executable, HERE / "greeting_operator.py"], tmp_path_factory.mktemp("m")
    for word in ("crd", "rbac"):
        (folder / f"{word}.yaml").write_bytes(subprocess.check_output([*command, word]))
    sandbox.install(folder)
    kubeconfig = sandbox.kubeconfig_for("default", "greeting-operator")
    process = sandbox.spawn("greeting", command, {"KUBECONFIG": str(kubeconfig)})
    yield
    process.terminate()
    print(sandbox.output("greeting"))


def test_a_greeting_becomes_a_config_map(sandbox):
    sandbox.kubectl("apply", "-f", HERE / "sample.yaml")
    sandbox.kubectl("wait", "greeting/hello", "--for=condition=Ready", "--timeout=60s")
    config_map = sandbox.api.get("/api/v1/namespaces/default/configmaps/hello")
    assert config_map["data"] == {"greeting.txt": "Hello, Earth!\nHello, Mars!\n"}


def test_the_operator_keeps_the_conventions(sandbox):
    specstatus = Path(sys.executable).with_name("specstatus")
    change = '{"spec": {"salutation": "Hi"}}'
    probe = subprocess.run(
        [specstatus, "probe", HERE / "sample.yaml", "--change", change, "--rest=2"],
        env={"KUBECONFIG": str(sandbox.kubeconfig)},
    )
    assert probe.returncode == 0
