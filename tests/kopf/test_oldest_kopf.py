"""The lower bound of kopf: the helper works on it, and a Controller says that it does not."""

import os
import re
import subprocess
import sys

import pytest

from tests.e2e.support.space import CRD_FILE, EXAMPLES, ROOT
from tests.kopf.support import PROGRAMS

pytestmark = pytest.mark.slow

# Those that lean most on kopf's behaviour. The others only add time.
CHOSEN = {
    "test_handlers.py": ["after_the_last_handler", "send_its_body_back", "failing_deletion"],
    "test_evidence.py": ["made_again", "takes_diff", "another_field"],
    "test_versions.py": ["the_version_that_the_handlers_serve"],
    "test_differential.py": ["every_verdict_is_true"],
    "test_guest.py": ["applies_every_spec", "own_ready_stays", "start_no_update", "no_line"],
    "test_restarts.py": ["(across_a_kill and prefix)"],
    "test_setup.py": ["no_client_library", "(after_a_401 and token)"],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs Python with the old versions first on its path, and on that of what it starts."""
    project = (ROOT / "pyproject.toml").read_text()
    oldest, aiohttp = (re.search(rf'"{name}>=([\d.]+)', project)[1] for name in ("kopf", "aiohttp"))
    folder = tmp_path_factory.mktemp("oldest")
    install = [PROGRAMS / "uv", "pip", "install", "--quiet"]
    install += [f"--python={sys.executable}", f"--target={folder}"]
    # Before 1.45, kopf cannot log in with a token through kubernetes 36.
    subprocess.run(
        [*install, f"kopf=={oldest}", f"aiohttp=={aiohttp}", "kubernetes<36"], check=True
    )

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": str(folder)}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    assert run("-m", "kopf", "--version").stdout.split()[-1].startswith(oldest)
    return run


@pytest.mark.timeout(900)
def test_the_helpers_tests_pass(run):
    files = [f"tests/kopf/{file}" for file in CHOSEN]
    names = " or ".join(name for names in CHOSEN.values() for name in names)
    done = run("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", names)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_controller_exits_with_one_line_and_still_prints_its_manifests(run, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    refused = run("-m", "foo_operator", "run")
    [line] = refused.stderr.splitlines()
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "needs kopf 1.45" in line
    assert run("-m", "foo_operator", "crd").stdout == CRD_FILE.read_text()
    assert "ServiceAccount" in run(EXAMPLES / "greeting/greeting_operator.py", "rbac").stdout
