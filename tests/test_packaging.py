"""The package installs where its users are, and its commands work outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from specstatus.sandbox import Sandbox
from specstatus.sandbox.programs import control_plane_programs
from tests.e2e.support.space import CRD_FILE, DEPLOY, EXAMPLES, ROOT, manifest

pytestmark = pytest.mark.slow

PINS = ROOT / "constraints/dev.txt"
# A Controller needs these. tests/kopf/test_oldest_kopf.py tries the lower bounds themselves.
FOR_A_CONTROLLER = {"kopf": "kopf==1.45", "aiohttp": "aiohttp==3.14"}
GREETING = EXAMPLES / "greeting"
KOPF_OPERATOR = """
import kopf, specstatus.kopf

specstatus.kopf.report_status("example.com", "v1", "greetings")

@kopf.on.create("greetings")
def create(**_): ...
"""


def wheel_with_the_pins(folder, run):
    run("pip", "wheel", "--no-deps", ROOT)
    [wheel] = folder.glob("*.whl")
    return wheel.as_uri(), PINS


def git_url_with_the_lowest_bounds(folder, run):
    clone = folder / "clone"  # Of the working tree, which may not be committed yet.
    shutil.copytree(ROOT / "operator", clone / "operator")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=all"]):
        subprocess.run([*git, *command], cwd=clone, check=True, capture_output=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    bounds = [*project["dependencies"], *project["optional-dependencies"]["sandbox"]]
    bounds = [FOR_A_CONTROLLER.get(bound.partition(">")[0], bound) for bound in bounds]
    (folder / "lowest.txt").write_text("\n".join(bounds).replace(">=", "=="))
    return f"git+file://localhost{clone}", folder / "lowest.txt"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [wheel_with_the_pins, git_url_with_the_lowest_bounds])
def test_it_works_without_extras_and_the_tour_with_one(tmp_path, source):
    programs = tmp_path / "venv/bin"

    def run(program, *arguments, check=True, **env):
        command = [programs / program, *arguments]
        env = {"PATH": "/usr/bin:/bin", **env} if env else None
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def serve(sample, *command):
        operator = sandbox.spawn("operator", command)
        sandbox.kubectl("apply", "-f", sample)
        ready = ("wait", "-f", sample, "--for=condition=Ready", "--timeout=90s")
        assert sandbox.kubectl(*ready, check=False).returncode == 0, sandbox.output("operator")
        return operator

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    url, constraints = source(tmp_path, run)
    install = ("pip", "install", "--no-compile", "--constraint", constraints)
    run(*install, url)

    assert run("foo-operator", "crd").stdout == CRD_FILE.read_text()
    run("specstatus", "lint", CRD_FILE)
    assert "needs its extra" in run("foo-operator", "demo", check=False).stderr
    (tmp_path / "foo.json").write_text(json.dumps(manifest()))
    (tmp_path / "handlers.py").write_text(KOPF_OPERATOR)
    greetings = run("python", GREETING / "greeting_operator.py", "crd").stdout
    (tmp_path / "greetings.yaml").write_text(greetings)
    with Sandbox() as sandbox:
        sandbox.install(DEPLOY / "crds", tmp_path / "greetings.yaml")
        if source is wheel_with_the_pins:  # It needs a newer `kubernetes` than the lowest.
            plain_kopf = (programs / "kopf", "run", "--standalone", "-A")
            serve(tmp_path / "foo.json", *plain_kopf, "-m", "foo_operator.handlers").kill()
            sandbox.kubectl("delete", "-f", tmp_path / "foo.json")
        serve(tmp_path / "foo.json", programs / "foo-operator", "run", "--log-format=json")
        cluster = {"KUBECONFIG": str(sandbox.kubeconfig)}
        change = '--change={"spec":{"replicas":2}}'
        run("specstatus", "probe", "foo.json", change, "--rest=1", "--settle=1", **cluster)
        run("specstatus", "audit", "foos", **cluster)

        sample = GREETING / "sample.yaml"
        serve(sample, programs / "python", GREETING / "greeting_operator.py").kill()
        sandbox.kubectl("delete", "-f", sample)
        serve(sample, programs / "kopf", "run", "--standalone", "-A", tmp_path / "handlers.py")

    run(*install, f"foo-operator[sandbox] @ {url}")
    tour = run("foo-operator", "demo", SPECSTATUS_BINARIES=str(control_plane_programs()))
    assert "Verb against endpoint" in tour.stdout
    assert not tour.stderr
    # Only downloads use the other half of the extra.
    run(*install, "pytest")
    downloads = ROOT / "tests/access/test_programs.py"
    run("python", "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", downloads)
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.parametrize(
    "platform",
    [
        "x86_64-pc-windows-msvc",
        "aarch64-apple-darwin",
        "x86_64-apple-darwin",
        "aarch64-manylinux_2_28",
    ],
)
def test_every_dependency_has_a_wheel_for(platform):
    """pip cannot tell, since it judges a dependency's markers by the machine that it runs on."""
    command = [Path(sys.executable).with_name("uv"), "pip", "compile", ROOT / "pyproject.toml"]
    command += ["--extra=sandbox", f"--constraint={PINS}", "--only-binary=:all:"]
    command += [f"--python={sys.executable}", f"--python-platform={platform}"]
    resolved = subprocess.run(command, capture_output=True, text=True)
    assert resolved.returncode == 0, resolved.stderr
    assert ("uvloop==" in resolved.stdout) == ("windows" not in platform)


def test_the_checkers_use_nothing_that_windows_lacks(tmp_path):
    command = [sys.executable, "-m", "mypy", "--platform=win32", f"--cache-dir={tmp_path}"]
    checked = subprocess.run([*command, "-p", "specstatus.check"], cwd=ROOT, capture_output=True)
    assert checked.returncode == 0, checked.stdout.decode()
