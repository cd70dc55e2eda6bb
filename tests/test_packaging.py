"""The commands work when installed outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from specstatus.sandbox import Sandbox
from specstatus.sandbox.programs import control_plane_programs
from tests.e2e.support.space import CRD_FILE, DEPLOY, ROOT, manifest

pytestmark = pytest.mark.slow


@pytest.mark.timeout(900)
def test_a_wheel_works_without_extras_and_the_tour_with_one(tmp_path):
    def run(program, *arguments, check=True, **env):
        command = [tmp_path / "venv/bin" / program, *arguments]
        env = {"PATH": "/usr/bin:/bin", **env} if env else None
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    run("pip", "wheel", "--no-deps", ROOT)
    [wheel] = tmp_path.glob("*.whl")
    pinned = ("install", "--constraint", ROOT / "constraints/dev.txt")
    run("pip", *pinned, wheel)

    assert run("foo-operator", "crd").stdout == CRD_FILE.read_text()
    run("specstatus", "lint", CRD_FILE)
    assert "needs its extra" in run("foo-operator", "demo", check=False).stderr
    with Sandbox() as sandbox:
        sandbox.install(DEPLOY / "crds")
        sandbox.spawn("operator", [tmp_path / "venv/bin/foo-operator", "run"])
        (tmp_path / "foo.json").write_text(json.dumps(manifest()))
        sandbox.kubectl("apply", "-f", tmp_path / "foo.json")
        sandbox.kubectl("wait", "foo/a", "--for=condition=Ready", "--timeout=90s")
        change = '--change={"spec":{"replicas":2}}'
        run("specstatus", "probe", "foo.json", change, KUBECONFIG=str(sandbox.kubeconfig))

    run("pip", *pinned, f"{wheel}[sandbox]")
    tour = run("foo-operator", "demo", SPECSTATUS_BINARIES=str(control_plane_programs()))
    assert "Verb against endpoint" in tour.stdout
    shutil.rmtree(tmp_path / "venv")
