"""The sandbox keeps to itself, and leaves nothing behind."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
import urllib3

from specstatus.sandbox import Sandbox, SandboxError, programs, wait_for
from tests.e2e.support.space import CRD_FILE

SCRIPT = """
from specstatus.sandbox import Sandbox
with Sandbox() as sandbox:
    print("up", flush=True)
    exec(input())
"""


@pytest.fixture
def home(tmp_path):
    """A user with a kubeconfig that would break anything that read it."""
    binaries = programs.control_plane_programs()
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text("a: [")
    (tmp_path / "tmp").mkdir()
    yield os.environ | {
        "HOME": str(tmp_path),
        "KUBECONFIG": str(tmp_path / ".kube/config"),
        "TMPDIR": str(tmp_path / "tmp"),
        "SPECSTATUS_BINARIES": str(binaries),
    }
    wait_for(lambda: not any((tmp_path / "tmp").iterdir()), "the sandbox's files to go")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["config"]
    assert (tmp_path / ".kube/config").read_text() == "a: ["


def assert_all_end(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(is_alive, processes)), "the sandbox's processes to end")


@pytest.mark.slow
@pytest.mark.parametrize("end", ["an error", "SIGINT", "SIGKILL", "SIGINT while starting"])
def test_nothing_is_left(home, end):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], env=home, **pipes) as user:
        family = psutil.Process(user.pid).children
        if end == "SIGINT while starting":
            wait_for(lambda: len(family()) >= 4, "etcd and the API server to start")
        else:
            assert user.stdout.readline() == b"up\n"
        started = family()
        if end == "an error":
            user.communicate(b"1 / 0\n")
        else:
            user.send_signal(getattr(signal, end.split()[0]))
        assert user.wait(60) != 0
    assert len(started) >= 4
    assert_all_end(started)


def test_it_listens_only_on_loopback_and_lets_no_stranger_in(sandbox):
    servers = [p for p in psutil.Process().children() if p.name().startswith(("etcd", "kube-"))]
    listening = [c.laddr for p in servers for c in p.net_connections() if c.status == "LISTEN"]
    assert {address.ip for address in listening} == {"127.0.0.1"}

    stranger = urllib3.PoolManager(ca_certs=sandbox.authority, retries=False)
    assert stranger.request("GET", f"{sandbox.server}/api/v1/secrets").status == 403
    for port in {address.port for address in listening} - {sandbox.port}:
        with pytest.raises(urllib3.exceptions.HTTPError):
            stranger.request("GET", f"https://127.0.0.1:{port}/version")


def test_a_program_that_fails_is_named_with_its_last_words(tmp_path, monkeypatch):
    for program in programs.control_plane_programs().glob("kube*"):
        (tmp_path / program.name).symlink_to(program)
    (tmp_path / "etcd").write_text("#!/bin/sh\necho disk full; exit 1\n")
    (tmp_path / "etcd").chmod(0o755)
    monkeypatch.setenv("SPECSTATUS_BINARIES", str(tmp_path))
    with pytest.raises(SandboxError, match="etcd exited: disk full"):
        Sandbox()


@pytest.mark.slow
def test_a_folder_from_setup_envtest_is_enough_without_controllers(tmp_path, monkeypatch):
    for name in ("etcd", "kube-apiserver", "kubectl"):
        (tmp_path / name).symlink_to(programs.control_plane_programs() / name)
    monkeypatch.setenv("SPECSTATUS_BINARIES", str(tmp_path))
    with pytest.raises(SandboxError, match=r"lacks kube-controller-manager.*controllers=False"):
        Sandbox()
    with Sandbox(controllers=False) as sandbox:
        sandbox.install(CRD_FILE)
        assert sandbox.api.get("/apis/try.com")["kind"] == "APIGroup"
    with pytest.raises(SandboxError, match=r"holds Kubernetes v1\.\d+\.\d+, not 1\.2\.3"):
        Sandbox(controllers=False, version="1.2.3")


def test_windows_is_told_what_works_there(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(SandboxError, match=r"WSL.*lint, probe and audit"):
            Sandbox()


@pytest.mark.slow
def test_the_tour_runs_in_a_pipe_and_stays_up_with_keep(home):
    command = [sys.executable, "-m", "foo_operator", "demo", "--keep"]
    with subprocess.Popen(command, env=home, stdout=subprocess.PIPE, text=True) as demo:
        try:
            shown = "".join(iter(lambda: _line_before(demo, "  kubectl get foos"), None))
            started = psutil.Process(demo.pid).children()
            exports = "".join(re.findall(r"^  export .*\n", shown, re.MULTILINE))
            own = ["sh", "-c", f'{exports}kubectl get foos --cache-dir="$KUBECONFIG.cache"']
            assert "my-foo" in subprocess.check_output(own, env=home, text=True)
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 130
    assert_all_end(started)
    assert re.findall(r"^(\d)\. ", shown, re.MULTILINE) == list("12345")
    assert re.search(r"edit +stored +dropped +stored +dropped +refused", shown)
    assert "\x1b" not in shown


def _line_before(process, last):
    line = process.stdout.readline()
    assert line, "the tour ended early"
    return None if line.rstrip() == last else line
