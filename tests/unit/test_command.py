"""Bad input to the command line: one line that says what to do, and a non-zero exit."""

import os
import socket
import subprocess
import sys

import pytest
import yaml

from foo_operator.cli import main
from tests.e2e.support.space import CRD_FILE

KUBECONFIG = """\
# No server listens here.
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: u, user: {token: secret}}]
"""


@pytest.fixture
def foo_operator(tmp_path):
    def run(*arguments, **env):
        clean = {name: value for name, value in os.environ.items() if "KUBE" not in name}
        return subprocess.run(
            [sys.executable, "-m", "foo_operator", *arguments],
            env=clean | {"HOME": str(tmp_path)} | env,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


def assert_one_line(run, text):
    assert run.returncode > 0
    [line] = run.stderr.splitlines()
    assert text in line
    assert line.isprintable()


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--nmespace=a"], "--namespace"),
        (["--namespace=a,b"], "Give one name"),
        (["--namespace=*"], "Give one name"),
        (["--namespace=../x\n\x1b[2J"], "Give one name"),
        (["--selector=a in b"], "Write key=value"),
        (["--selector=app.kubernetes.io/managed-by=Helm"], "Select by another label"),
        (["--log-format=xml"], "'text', 'json'"),
        (["--listen=8080"], "HOST:PORT"),
        (["--listen=:65536"], "HOST:PORT"),
        (["--lease-name=a"], "need --leader-elect"),
        (["--leader-elect", "--lease-name=A/b"], "no Lease name"),
    ],
)
def test_a_wrong_flag(monkeypatch, capsys, tmp_path, flags, says):
    monkeypatch.setattr(sys, "argv", ["foo-operator", "run", *flags])
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))  # In case it takes the flag.
    with pytest.raises(SystemExit) as ended:
        main()
    run = subprocess.CompletedProcess(sys.argv, ended.value.code, *capsys.readouterr())
    assert_one_line(run, says)


def test_no_kubeconfig(foo_operator):
    assert_one_line(foo_operator("run"), "Set KUBECONFIG")


@pytest.mark.parametrize(
    "content",
    [
        "",
        "a: [",
        "just text",
        KUBECONFIG.replace("current-context: c", "current-context: other"),
        KUBECONFIG.replace("server:", "certificate-authority: absent.pem, server:"),
    ],
    ids=["empty", "broken", "text", "no such context", "no such authority"],
)
def test_a_kubeconfig_that_cannot_be_used(foo_operator, tmp_path, content):
    (tmp_path / "config").write_text(content)
    assert_one_line(foo_operator("run", KUBECONFIG=str(tmp_path / "config")), "Set KUBECONFIG")


def test_a_port_that_is_taken(foo_operator, tmp_path):
    (tmp_path / "config").write_text(KUBECONFIG)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"--listen=127.0.0.1:{taken.getsockname()[1]}"
        run = foo_operator("run", listen, KUBECONFIG=str(tmp_path / "config"))
    assert_one_line(run, "Give --listen another address")


def test_a_folder_without_the_programs(foo_operator, tmp_path):
    assert_one_line(foo_operator("demo", SPECSTATUS_BINARIES=str(tmp_path)), "lacks etcd")


def test_crd_prints_the_file_in_which_every_field_is_described(foo_operator):
    def undescribed(schema, path):
        if "description" not in schema and path != ".metadata":  # The server forbids that one.
            yield path
        for name, below in schema.get("properties", {}).items():
            yield from undescribed(below, f"{path}.{name}")
        for below in filter(None, map(schema.get, ("items", "additionalProperties"))):
            yield from undescribed(below, f"{path}[]")

    printed = foo_operator("crd").stdout
    assert printed == CRD_FILE.read_text()
    [version] = yaml.safe_load(printed)["spec"]["versions"]
    assert list(undescribed(version["schema"]["openAPIV3Schema"], "")) == []
